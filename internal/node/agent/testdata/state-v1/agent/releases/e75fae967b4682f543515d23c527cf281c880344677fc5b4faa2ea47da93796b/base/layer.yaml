{datum: v1alpha1, type: Layer, name: base}
---
{datum: v1alpha1, type: File, name: motd, desired: {path: /etc/app/motd, mode: '0644', content: "{{ secrets.missing }}"}}
