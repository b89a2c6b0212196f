type: Layer
name: db
match: {labels: {role: db}}
---
type: Postgresql
name: main
desired:
  listen: [127.0.0.1, "{{ labels.address }}"]
  access:
    web: {database: shop, role: shop, from: "{{ values.web }}"}
---
type: PostgresqlRole
name: shop
desired: {password: db_password}
---
type: PostgresqlDatabase
name: shop
requires: ["PostgresqlRole[shop]"]
desired: {owner: shop}
---
type: Firewall
name: main
desired: {allow: {postgresql: 5432}}
