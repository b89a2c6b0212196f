# A layer owns the resources in its directory and below. With no match, it applies to every host.
datum: v1alpha1
type: Layer
name: base
values:
  purpose: general use
