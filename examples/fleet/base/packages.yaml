datum: v1alpha1
type: Package
name: "{{ item.value }}"
forEach: values.packages
---
datum: v1alpha1
type: Package
name: telnet
desired:
  state: absent
