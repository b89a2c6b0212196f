# Maps in values merge key by key, so any layer can add a parameter to values.sysctls.
datum: v1alpha1
type: Sysctl
name: "{{ item.key }}"
forEach: values.sysctls
desired:
  value: "{{ item.value }}"
