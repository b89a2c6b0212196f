datum: v1alpha1
type: Package
name: strace
