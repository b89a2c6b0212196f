# These addresses are reserved for documentation: put in the site's own.
datum: v1alpha1
type: File
name: resolver
desired:
  path: /etc/resolv.conf
  content: |
    search london.example.com
    nameserver 192.0.2.53
    nameserver 192.0.2.54
  mode: "0644"
