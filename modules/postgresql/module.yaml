type: Module
name: Postgresql
description: PostgreSQL 17, with its settings and who may connect. Pruning and undo leave its data.
distributions: [debian 13]
params:
  listen: {type: list, default: [127.0.0.1], description: "Its IP addresses. They must cover 127.0.0.1, where roles' passwords are checked."}
  port: {type: int, default: 5432}
  settings: {type: map, default: {}, description: "Settings of postgresql.conf. It is restarted only for those that need it."}
  access:
    type: map
    default: {}
    description: >-
      Who may log in from other machines, with a password and over TLS. By name, each with database, role and from
      (a list or map of addresses and networks).
locals:
  # The settings that only a restart changes: those whose context in pg_settings is postmaster, and all of extensions.
  # Those of TLS are here too: a reload ignores a bad certificate, and the server would then fail at its next start.
  atStart: >-
    archive_mode autovacuum_freeze_max_age autovacuum_max_workers autovacuum_multixact_freeze_max_age bonjour bonjour_name
    cluster_name commit_timestamp_buffers data_sync_retry debug_io_direct dynamic_shared_memory_type event_source hot_standby
    huge_page_size huge_pages ignore_invalid_pages jit_provider logging_collector max_connections max_files_per_process
    max_locks_per_transaction max_logical_replication_workers max_notify_queue_pages max_pred_locks_per_transaction
    max_prepared_transactions max_replication_slots max_wal_senders max_worker_processes min_dynamic_shared_memory
    multixact_member_buffers multixact_offset_buffers notify_buffers recovery_target.* reserved_connections serializable_buffers
    shared_buffers shared_memory_type shared_preload_libraries subtransaction_buffers superuser_reserved_connections
    trace_connection_negotiation track_activity_query_size track_commit_timestamp transaction_buffers unix_socket_group
    unix_socket_permissions wal_buffers wal_decode_buffer_size wal_level wal_log_hints ssl.* .+[.].+
  needsRestart: '^({{ replace " " "|" locals.atStart }})$'
  checks: |-
    {{ if not (or (has "127.0.0.1" params.listen) (has "0.0.0.0" params.listen)) }}{{ fail "listen must have 127.0.0.1 or 0.0.0.0" }}{{ end }}
    {{ range params.listen }}
      {{ if not (regexMatch `^[\da-fA-F.:]+$` .) }}{{ fail (printf "listen: %q is not an IP address" .) }}{{ end }}
    {{ end }}
    {{ range $key, $value := params.settings }}
      {{ if not (and (regexMatch `^[a-z][a-z0-9_.]*$` $key) (regexMatch `^[^\r\n]*$` $value)) }}
        {{ fail (printf "settings: %q must be one setting in small letters, on one line" $key) }}
      {{ else if regexMatch `^(listen_addresses|port|include.*|data_directory|unix_socket_directories|(config|hba|ident|external_pid)_file)$` $key }}
        {{ fail (printf "settings: %s is set by listen, by port or by Debian's layout" $key) }}
      {{ end }}
    {{ end }}
    {{ range $name, $rule := params.access }}
      {{ if ne (join " " (keys $rule)) "database from role" }}{{ fail (printf "access.%s must have just database, role and from" $name) }}{{ end }}
      {{ if not (regexMatch `^[\w-]+ [\w-]+$` (print $rule.database " " $rule.role)) }}
        {{ fail (printf "access.%s: database and role must be letters, digits, - and _" $name) }}
      {{ end }}
      {{ range $rule.from }}
        {{ if not (regexMatch `^[\da-fA-F]*[.:][\da-fA-F.:]+(/\d+)?$` .) }}{{ fail (printf "access.%s: %q is not an address or a network" $name .) }}{{ end }}
      {{ end }}
    {{ end }}
example: |
  type: Postgresql
  name: main
  desired:
    listen: [127.0.0.1, 192.0.2.20]
    settings: {shared_buffers: 2GB, log_min_duration_statement: 500ms}
    access:
      web: {database: shop, role: shop, from: [192.0.2.0/24]}
---
type: Package
name: postgresql-17
---
type: File
name: start-settings
requires: ["Package[postgresql-17]"]
desired:
  path: /etc/postgresql/17/main/conf.d/kedge-start.conf
  content: |
    listen_addresses = '{{ join "," params.listen }}'
    port = {{ params.port }}
    {{- range $key, $value := params.settings }}{{ if regexMatch locals.needsRestart $key }}
    {{ $key }} = '{{ $value | replace `\` `\\` | replace `'` `''` }}'
    {{- end }}{{ end }}
  validate: &postgres [/usr/lib/postgresql/17/bin/postgres, -C, port, -D, /var/lib/postgresql/17/main, --config-file=%s]
---
type: File
name: settings
requires: ["Package[postgresql-17]"]
desired:
  path: /etc/postgresql/17/main/conf.d/kedge.conf
  owner: postgres
  mode: "0640"
  content: |
    {{ range $key, $value := params.settings }}{{ if not (regexMatch locals.needsRestart $key) -}}
    {{ $key }} = '{{ $value | replace `\` `\\` | replace `'` `''` }}'
    {{ end }}{{ end -}}
  validate: *postgres
---
type: File
name: access
requires: ["Package[postgresql-17]"]
desired:
  path: /etc/postgresql/17/main/pg_hba.conf
  content: |
    local all,replication all peer
    host all all 127.0.0.1/32 scram-sha-256
    host all all ::1/128 scram-sha-256
    {{- range $rule := params.access }}{{ range $rule.from }}
    hostssl {{ $rule.database }} {{ $rule.role }} {{ . }}{{ if contains "/" . }}{{ else if contains ":" . }}/128{{ else }}/32{{ end }} scram-sha-256
    {{- end }}{{ end }}
---
# It would start without an address that is not up yet, and never listen there.
type: File
name: after-network
desired:
  path: /etc/systemd/system/postgresql@17-main.service.d/kedge.conf
  content: |
    [Unit]
    Wants=network-online.target
    After=network-online.target
---
type: Service
name: cluster
requires: ["Package[postgresql-17]", "File[after-network]"]
restartOn: ["File[start-settings]"]
reloadOn: ["File[settings]", "File[access]"]
desired: {name: postgresql@17-main, state: running}
---
# Only a running server can judge pg_hba.conf. It would ignore a bad one now, and fail at its next start.
# It also knows whether ALTER SYSTEM or a later file overrides a setting. The command runs only to show the error.
type: Exec
name: judge
requires: ["Service[cluster]"]
desired:
  user: postgres
  unless: &judge
    - psql
    - --cluster
    - 17/main
    - -Xc
    - |
      DO $$ DECLARE bad record; BEGIN
        FOR bad IN SELECT * FROM pg_hba_file_rules WHERE error IS NOT NULL LOOP
          RAISE 'line % of pg_hba.conf: %', bad.line_number, bad.error;
        END LOOP;
        FOR bad IN SELECT other.* FROM pg_file_settings own JOIN pg_file_settings other ON lower(other.name) = own.name
          WHERE own.sourcefile LIKE '%/conf.d/kedge%' AND other.seqno > own.seqno AND other.setting <> own.setting LOOP
          RAISE '% overrides %: take it out there or with ALTER SYSTEM RESET, and reload the server', bad.sourcefile, bad.name;
        END LOOP;
      END $$
  command: *judge
---
type: Check
name: listens-{{ item.key }}
forEach: params.listen
requires: ["Service[cluster]"]
desired: {tcp: "[{{ item.value }}]:{{ params.port }}"}
