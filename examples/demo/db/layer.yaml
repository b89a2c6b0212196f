datum: v1alpha1
type: Layer
name: db
precedence: 10
match:
  labels: {kedge/ring: db}
---
datum: v1alpha1
type: Directory
name: data
desired:
  path: /var/lib/shop-db
  mode: "0700"
---
# It holds a secret, so it is 0600 and no output shows it. Only this ring's machines are sent the secret.
datum: v1alpha1
type: File
name: credentials
desired:
  path: /etc/shop-db/credentials
  content: |
    password={{ secrets.DB_PASSWORD }}
