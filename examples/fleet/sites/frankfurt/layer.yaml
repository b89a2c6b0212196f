datum: v1alpha1
type: Layer
name: site-frankfurt
precedence: 20
match:
  labels:
    site: frankfurt
values:
  ntp: [0.de.pool.ntp.org, 1.de.pool.ntp.org]
  origins: [198.51.100.10, 198.51.100.11]
