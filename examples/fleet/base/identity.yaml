datum: v1alpha1
type: File
name: motd
desired:
  path: /etc/motd
  content: |
    {{ host }}: {{ labels.role }} in {{ labels.site }}, {{ labels.environment }}.
    {{ values.notice }}
  mode: "0644"
---
datum: v1alpha1
type: File
name: issue
desired:
  path: /etc/issue.net
  content: |
    Authorised use only.
  mode: "0644"
