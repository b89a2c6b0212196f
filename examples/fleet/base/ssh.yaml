datum: v1alpha1
type: Package
name: openssh-server
---
datum: v1alpha1
type: Check
name: "key-of-{{ item.key }}"
forEach: values.admins
requires:
  - Package[openssh-server]
  - User[{{ item.key }}]
desired:
  state: '{{ get item.value "state" | default "present" }}'
  command: [ssh-keygen, -l, -f, "/home/{{ item.key }}/.ssh/authorized_keys"]
  timeout: 1s
---
datum: v1alpha1
type: File
name: sshd-config
# Nobody is shut out until each administrator has a real key.
requires:
  - Package[openssh-server]
  - Check[key-of-*]
desired:
  path: /etc/ssh/sshd_config.d/10-fleet.conf
  template: files/sshd.conf.tmpl
  owner: root
  group: root
  mode: "0600"
  validate: sshd
---
datum: v1alpha1
type: Service
name: ssh
reloadOn:
  - File[sshd-config]
desired:
  state: running
  enabled: true
