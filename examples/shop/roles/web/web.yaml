type: Layer
name: web
match: {labels: {role: web}}
---
type: Package
name: python
desired: {names: [python3-psycopg2, python3-redis]}
---
type: File
name: app
desired: {path: /opt/shop/app.py, source: app.py}
---
type: Daemon
name: shop
requires: ["Package[python]"]
restartOn: ["File[app]"]
desired:
  command: [/usr/bin/python3, /opt/shop/app.py]
  environment:
    PGHOST: "{{ values.database }}"
    PGPASSWORD: "{{ secrets.db_password }}"
    CACHE_HOST: "{{ values.cache }}"
    CACHE_PASSWORD: "{{ secrets.cache_password }}"
  check: http://127.0.0.1:8000/healthz
---
type: NginxSite
name: shop
desired: {proxy: "http://127.0.0.1:8000", tls: shop_tls, redirect: false}
---
type: Logrotate
name: shop
desired: {paths: [/var/lib/shop/*.log]}
---
type: Firewall
name: main
desired:
  allow:
    http: {port: 80, from: ["{{ values.balancer }}"]}
    https: {port: 443, from: ["{{ values.balancer }}"]}
