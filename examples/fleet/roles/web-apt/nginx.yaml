datum: v1alpha1
type: Package
name: nginx
desired:
  version: 1.24.0-2ubuntu7
  hold: true
