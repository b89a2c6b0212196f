# An apt version means nothing to dnf or apk, so the pin has a layer of its own.
datum: v1alpha1
type: Layer
name: role-web-apt
precedence: 35
match:
  labels:
    role: web
  oneOf:
    os: [debian, ubuntu]
