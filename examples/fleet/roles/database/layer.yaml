datum: v1alpha1
type: Layer
name: role-database
precedence: 30
match:
  labels:
    role: database
values:
  postgresql:
    max_connections: 300
    shared_buffers: 2GB
    password_encryption: scram-sha-256
  sysctls:
    vm.overcommit_memory: 2
    vm.swappiness: 1
