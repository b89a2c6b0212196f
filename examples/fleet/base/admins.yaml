datum: v1alpha1
type: Group
name: admins
desired:
  gid: 2000
---
datum: v1alpha1
type: User
name: "{{ item.key }}"
forEach: values.admins
requires:
  - Package[bash]
desired:
  state: '{{ get item.value "state" | default "present" }}'
  uid: "{{ item.value.uid }}"
  home: /home/{{ item.key }}
  shell: /bin/bash
  memberOf: [admins]
  authorizedKeys: "{{ item.value.keys }}"
---
datum: v1alpha1
type: File
name: sudoers-admins
requires:
  - Package[sudo]
desired:
  path: /etc/sudoers.d/admins
  content: |
    %admins ALL=(ALL) NOPASSWD: ALL
  owner: root
  group: root
  mode: "0440"
  validate: sudoers
