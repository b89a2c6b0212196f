# These addresses are reserved for documentation: put in the site's own.
datum: v1alpha1
type: File
name: resolver
desired:
  path: /etc/resolv.conf
  content: |
    search frankfurt.example.com
    nameserver 198.51.100.53
    nameserver 198.51.100.54
  mode: "0644"
