type: Module
name: PostgresqlDatabase
description: A database of PostgreSQL, in UTF-8. Pruning and undo leave it.
distributions: [debian 13]
params:
  owner: {type: string, default: postgres, description: "Its role. If that is a PostgresqlRole, name it in requires."}
  locale: {type: string, default: C.UTF-8, description: "How it sorts text. It counts only when the database is made."}
  drop: {type: bool, default: false, description: "Drops the database, with all its data."}
locals:
  checks: |-
    {{ if not (regexMatch `^\w[\w-]{0,62}$` name) }}{{ fail "the name must be up to 63 letters, digits, - and _" }}{{ end }}
    {{ if regexMatch `^(postgres|template[01])$` name }}{{ fail (print name " is the server's own database, and is not managed") }}{{ end }}
    {{ if not (regexMatch `^\w[\w-]{0,62}$` params.owner) }}{{ fail "owner must be up to 63 letters, digits, - and _" }}{{ end }}
    {{ if not (regexMatch `^[\w.@-]+$` params.locale) }}{{ fail "locale must be a name such as en_US.UTF-8" }}{{ end }}
example: |
  type: PostgresqlRole
  name: shop
  desired: {password: db_password}
  ---
  type: PostgresqlDatabase
  name: shop
  requires: ["PostgresqlRole[shop]"]
  desired: {owner: shop}
---
# This and the Service are the same as in Postgresql, so the database waits for its settings.
type: Package
name: postgresql-17
---
type: Service
name: cluster
requires: ["Package[postgresql-17]"]
desired: {name: postgresql@17-main, state: running}
---
type: Script
name: database
requires: ["Service[cluster]"]
desired:
  state: '{{ ternary "absent" "present" params.drop }}'
  user: postgres
  env: {PGCLUSTER: 17/main}
  get: [psql, -XAtc, "SELECT 'owner ' || pg_get_userbyid(datdba) FROM pg_database WHERE datname = '{{ name }}'"]
  want: owner {{ params.owner }}
  set: [psql, -X, -v, ON_ERROR_STOP=1]
  input: |
    SELECT $$CREATE DATABASE "{{ name }}" OWNER "{{ params.owner }}" TEMPLATE template0 ENCODING UTF8 LOCALE '{{ params.locale }}'$$
      WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{{ name }}') \gexec
    ALTER DATABASE "{{ name }}" OWNER TO "{{ params.owner }}";
  remove: [dropdb, "{{ name }}"]
