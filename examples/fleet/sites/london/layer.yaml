datum: v1alpha1
type: Layer
name: site-london
precedence: 20
match:
  labels:
    site: london
values:
  ntp: [0.uk.pool.ntp.org, 1.uk.pool.ntp.org]
  origins: [192.0.2.10, 192.0.2.11]
