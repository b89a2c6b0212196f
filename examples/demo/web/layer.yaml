datum: v1alpha1
type: Layer
name: web
precedence: 10
match:
  labels: {kedge/ring: web}
values:
  workers: 2
---
datum: v1alpha1
type: File
name: site
desired:
  path: /etc/shop/sites-available/shop.conf
  template: shop.conf.tmpl
  owner: root
  mode: "0644"
---
datum: v1alpha1
type: Symlink
name: site
desired:
  path: /etc/shop/sites-enabled/shop.conf
  target: ../sites-available/shop.conf
