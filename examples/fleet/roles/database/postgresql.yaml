datum: v1alpha1
type: Package
name: postgresql-server
---
datum: v1alpha1
type: Exec
name: initdb
requires:
  - Package[postgresql-server]
desired:
  command: [postgresql-setup, --initdb]
  creates: /var/lib/pgsql/data/PG_VERSION
---
datum: v1alpha1
type: Line
name: "postgresql-{{ item.key }}"
forEach: values.postgresql
requires:
  - Exec[initdb]
desired:
  path: /var/lib/pgsql/data/postgresql.conf
  match: ^#?{{ item.key }} =
  line: "{{ item.key }} = {{ item.value }}"
---
datum: v1alpha1
type: File
name: replication-password
requires:
  - Package[postgresql-server]
desired:
  path: /var/lib/pgsql/.pgpass
  content: |
    *:5432:replication:replicator:{{ secrets.replication-password }}
  owner: postgres
  group: postgres
  mode: "0600"
---
datum: v1alpha1
type: Service
name: postgresql
# Somebody may have stopped it on purpose, in a failover: report that, and leave it.
drift: report
restartOn:
  - Line[postgresql-*]
desired:
  state: running
  enabled: true
