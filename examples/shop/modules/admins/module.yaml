type: Module
name: Admins
description: People who log in with SSH keys and use sudo, and those who no longer may.
distributions: [debian 13]
params:
  users: {type: map, description: "By account name: `keys` (a list), `shell` (/bin/bash) and `sudo` (true: anything, with no password)."}
  former: {type: list, default: [], description: "Accounts to lock and log out, also if `users` has them. Their files stay."}
  group: {type: string, default: admins, description: "A group that all of them join, such as for sshd's AllowGroups."}
locals:
  checks: |-
    {{ if not (regexMatch `^[\w-]+$` name) }}{{ fail "the name must be letters, digits, - and _, or sudo would ignore its file" }}{{ end }}
    {{ range concat (keys params.users) params.former }}
      {{ if not (regexMatch `^[a-z_][a-z0-9_.-]*$` .) }}{{ fail (printf "%q is not the name of an account" .) }}{{ end }}
      {{ if eq . "root" }}{{ fail "root is not a person's account: declare it as a User" }}{{ end }}
    {{ end }}
    {{ range $name, $user := params.users }}
      {{ if not (and (kindIs "map" $user) (kindIs "slice" (get $user "keys"))) }}{{ fail (printf "users.%s needs keys, as a list" $name) }}{{ end }}
      {{ range keys $user }}
        {{ if not (eq . "keys" "shell" "sudo") }}{{ fail (printf "users.%s has %q, and may have keys, shell and sudo" $name .) }}{{ end }}
      {{ end }}
      {{ if not (eq (get $user "sudo") "" "true" "false" "yes" "no") }}{{ fail (printf "users.%s.sudo must be true or false" $name) }}{{ end }}
    {{ end }}
example: |
  type: Admins
  name: ops
  desired:
    users:
      ops: {keys: [ssh-ed25519 AAAA... ops@example.com]}
      audit: {keys: [ssh-ed25519 AAAA... audit@example.com], sudo: false}
    former: [contractor]
---
type: Package
name: sudo
---
type: Group
name: group
desired: {name: "{{ params.group }}"}
---
type: User
name: "{{ item.key }}"
forEach: params.users
when: "{{ not (has item.key params.former) }}"
desired:
  shell: '{{ get item.value.shell | default "/bin/bash" }}'
  memberOf: ["{{ params.group }}"]
  authorizedKeys: "{{ item.value.keys }}"
  locked: false
---
# sshd refuses an account whose shell is missing.
type: Exec
name: shell-of-{{ item.key }}
forEach: params.users
when: '{{ and (hasKey item.value "shell") (not (has item.key params.former)) }}'
desired:
  creates: "{{ item.value.shell }}"
  command: [sh, -c, 'echo "the shell $1 is not installed" >&2; exit 1', sh, "{{ item.value.shell }}"]
---
# The rules name people and not the group, so that whoever leaves `users` loses sudo even without pruning.
type: File
name: sudoers
requires: ["Package[sudo]"]
desired:
  path: /etc/sudoers.d/admins-{{ name }}
  owner: root
  mode: "0440"
  validate: sudoers
  content: |
    # Managed by Kedge.
    {{ range $name, $user := params.users -}}
    {{ if and (get $user "sudo" | default true) (not (has $name params.former)) -}}
    "{{ $name }}" ALL=(ALL:ALL) NOPASSWD: ALL
    {{ end -}}
    {{ end -}}
---
type: User
name: former-{{ item.value }}
forEach: params.former
desired: {name: "{{ item.value }}", locked: true, authorizedKeys: [], groups: []}
---
type: Package
name: procps
when: "{{ len params.former }}"
---
# A lock ends no session that is open already. pkill's status is 1 if there is none.
type: Exec
name: log-out-{{ item.value }}
forEach: params.former
requires: ["Package[procps]"]
desired:
  runOn: ["User[former-{{ item.value }}]"]
  command: [sh, -c, 'pkill -KILL -U "$1" || [ $? = 1 ]', sh, "{{ item.value }}"]
---
# The Sshd module installs this check, unless it is told not to.
type: Exec
name: lockout-check
desired:
  runOn: ["User[*]", "Group[group]"]
  command: [sh, -c, '[ ! -x "$1" ] || exec "$1"', sh, /usr/local/sbin/kedge-sshd-lockout-check]
  undo: ["true"]
