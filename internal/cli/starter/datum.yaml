# This document marks the root of the fleet. Kedge reads every .yaml file below it.
datum: v1alpha1
type: Fleet
name: fleet
# What you delete from the repository leaves the machines too.
prune: true

# A fleet with no Host documents applies to any machine. To give machines labels, add one for each:
#
# ---
# datum: v1alpha1
# type: Host
# name: web-001
# labels:
#   role: web
