# The fleet that `kedge-server demo` rolls out. It manages only files, so it needs no privileges.
datum: v1alpha1
type: Fleet
name: demo
