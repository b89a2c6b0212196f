{datum: v1alpha1, type: Layer, name: base}
---
{datum: v1alpha1, type: File, name: conf, desired: {path: /etc/app/conf, mode: '0644', content: "{{ values.id }} {{ facts.ring }} {{ secrets.key }}"}}
---
{datum: v1alpha1, type: File, name: motd, desired: {path: /etc/app/motd, mode: '0644', content: "hello\n"}}
---
{datum: v1alpha1, type: File, name: paused, desired: {path: /etc/app/paused, mode: '0644', content: "x"}}
