//go:build system

package testbed

import (
	"log"
	"slices"
)

// Session is the T of a program that is not a test. After a fatal error its machines remove themselves.
type Session struct{ cleanups []func() }

// Helper does nothing.
func (*Session) Helper() {}

// Cleanup has Close call a function.
func (s *Session) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Fatalf ends the program.
func (*Session) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// Close removes the session's machines.
func (s *Session) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
