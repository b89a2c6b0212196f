// Package e2e holds the system tests that cross the whole product, from a git tag to a running service.
package e2e
