datum: v1alpha1
type: Package
name: nginx
---
datum: v1alpha1
type: Directory
name: "www-{{ item.key }}"
forEach: values.vhosts
desired:
  path: /srv/www/{{ item.key }}
  mode: "0755"
---
datum: v1alpha1
type: File
name: "vhost-{{ item.key }}"
forEach: values.vhosts
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/conf.d/{{ item.key }}.conf
  template: files/vhost.conf.tmpl
  mode: "0644"
  validate: nginx
---
datum: v1alpha1
type: Directory
name: vhosts
# A virtual host that leaves values.vhosts loses its file.
requires:
  - Package[nginx]
desired:
  path: /etc/nginx/conf.d
  purge: true
---
datum: v1alpha1
type: Service
name: nginx
restartOn:
  - Package[nginx]
reloadOn:
  - Directory[vhosts]
  - File[vhost-*]
desired:
  state: running
  enabled: true
---
datum: v1alpha1
type: Check
name: "vhost-{{ item.key }}"
forEach: values.vhosts
requires:
  - Package[curl]
  - Service[nginx]
desired:
  command: [curl, -fsS, --noproxy, "*", -H, "Host: {{ item.key }}.{{ values.domain }}", "http://127.0.0.1/healthz"]
  timeout: 15s
