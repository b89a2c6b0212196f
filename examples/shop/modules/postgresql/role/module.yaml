type: Module
name: PostgresqlRole
description: A role that can log in to PostgreSQL. Pruning and undo leave it.
distributions: [debian 13]
params:
  password: {type: secret, default: "", description: "Its password. With none, the password is left as it is."}
  createDatabases: {type: bool, default: false}
  drop: {type: bool, default: false, description: "Drops the role. That fails while it owns anything."}
locals:
  checks: |-
    {{ if not (regexMatch `^\w[\w-]{0,62}$` name) }}{{ fail "the name must be up to 63 letters, digits, - and _" }}{{ end }}
    {{ if eq name "postgres" }}{{ fail "postgres is the superuser, and is not managed" }}{{ end }}
example: |
  type: PostgresqlRole
  name: shop
  desired: {password: db_password}
---
# This and the Service are the same as in Postgresql, so the role waits for its settings.
type: Package
name: postgresql-17
---
type: Service
name: cluster
requires: ["Package[postgresql-17]"]
desired: {name: postgresql@17-main, state: running}
---
type: Script
name: role
requires: ["Service[cluster]"]
desired:
  state: '{{ ternary "absent" "present" params.drop }}'
  user: postgres
  env: {PGCLUSTER: 17/main}
  get: [psql, -XAtc, "SELECT 'login ' || rolcanlogin || ', createdb ' || rolcreatedb FROM pg_roles WHERE rolname = '{{ name }}'"]
  want: login true, createdb {{ params.createDatabases }}
  set:
    - psql
    - -Xc
    - |
      DO $$ BEGIN CREATE ROLE "{{ name }}"; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
      ALTER ROLE "{{ name }}" LOGIN {{ if not params.createDatabases }}NO{{ end }}CREATEDB
  remove: [dropuser, "{{ name }}"]
---
# With no terminal, psql reads a password from its input. \password sends only a hash, and the options keep that out of the log.
type: Script
name: password
when: "{{ and params.password (not params.drop) }}"
requires: ["Script[role]"]
desired:
  user: postgres
  env: {PGCLUSTER: 17/main}
  input: |
    {{ if not (regexMatch `^[^\r\n]+$` (secret params.password)) }}{{ fail "the password must be one line, and not empty" }}{{ end -}}
    {{ secret params.password }}
    {{ secret params.password }}
  get: >-
    psql -XAtW -c "SELECT 'accepted'" 'host=127.0.0.1 dbname=postgres user={{ name }} require_auth=scram-sha-256' || echo refused
  want: accepted
  set:
    - env
    - >-
      PGOPTIONS=-c password_encryption=scram-sha-256 -c log_statement=none -c log_min_duration_statement=-1
      -c log_min_duration_sample=-1 -c log_transaction_sample_rate=0 -c log_min_error_statement=panic
    - psql
    - -Xc
    - \password "{{ name }}"
