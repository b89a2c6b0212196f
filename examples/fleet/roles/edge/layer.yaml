datum: v1alpha1
type: Layer
name: role-edge
precedence: 30
match:
  labels:
    role: edge
values:
  sysctls:
    net.ipv4.ip_local_port_range: 10240 65000
