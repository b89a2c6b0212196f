datum: v1alpha1
type: Layer
name: environment-production
precedence: 10
match:
  labels:
    environment: production
values:
  notice: This is production. Change it through the fleet repository.
  domain: example.com
  sshd:
    maxAuthTries: 3
  sysctls:
    kernel.panic: 10
    net.core.somaxconn: 4096
    vm.swappiness: 10
