# Each step's guard looks at the node, so a pass that is cut short is finished by the next one.
datum: v1alpha1
type: Exec
name: drain
desired:
  command: touch /var/lib/shop-drained && sleep {{ values.drain_seconds }}
  unless: test -e /var/lib/shop-drained || test "$(dpkg-query -W -f '${Version}' shop)" = '{{ values.shop_version }}'
---
datum: v1alpha1
type: Package
name: shop
requires: ["Exec[drain]"]
desired:
  version: "{{ values.shop_version }}"
---
datum: v1alpha1
type: Service
name: nginx
restartOn: ["Package[shop]"]
reloadOn: ["File[site]"]
desired:
  state: running
  enabled: true
---
datum: v1alpha1
type: Check
name: serves-the-new-version
requires: ["Service[nginx]"]
desired:
  http: http://127.0.0.1:8080/version
  contains: "{{ values.shop_version }}"
  timeout: "{{ values.health_timeout }}"
---
datum: v1alpha1
type: Exec
name: rejoin
requires: ["Check[serves-the-new-version]"]
desired:
  command: [rm, /var/lib/shop-drained]
  onlyIf: [test, -e, /var/lib/shop-drained]
