datum: v1alpha1
type: File
name: motd
desired:
  path: /etc/motd
  mode: "0644"
  content: |
    {{ host }} is for {{ values.purpose }}. Kedge manages it, and undoes changes made by hand.
