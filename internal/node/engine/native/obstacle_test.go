package native_test

import (
	"os"
	"strings"
	"testing"

	"kedge/internal/node/engine"
)

func TestAPlanForeseesAPathBelowAFile(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`file 0644 ""` + "\nlink -> file")
	program := m.program(`Directory[d] {path: /file/d}
		File[f] {path: /link/deep/f, content: x}
		Symlink[s] {path: /file/s, target: x}`)
	for _, plan := range []bool{true, false} {
		expect(t, "the report", report(m.run(program, engine.Options{Plan: plan})), `
			Directory[d] none failed: cannot make /file/d: /file is a file, and not a directory
			File[f] none failed: cannot make /link/deep/f: /link is a file, and not a directory
			Symlink[s] none failed: cannot make /file/s: /file is a file, and not a directory`)
	}
}

func TestAPlanExpectsThatAScriptMayClearThePath(t *testing.T) {
	s := newScripted(t)
	program := s.program(s.in(`Script[s] {get: [ls, DIR], want: "", set: [rm, DIR/knob]}
		Directory[d] {path: DIR/knob/d}, requires: ["Script[s]"]`))
	if got := s.report(s.run(program, engine.Options{Plan: true})); strings.Contains(got, "failed") || !strings.Contains(got, "Directory[d] create") {
		t.Errorf("the plan does not foresee the directory:\n%s", got)
	}
}

func TestAPlanExpectsThatAScriptMayRemoveAnOverride(t *testing.T) {
	s := newScripted(t)
	s.turn("X11Forwarding yes")
	must(t, os.WriteFile(s.in("DIR/conf"), []byte(s.in("Include DIR/knob\nX11Forwarding no\n")), 0o644))
	program := s.program(s.in(`Script[s] {get: [cat, DIR/knob], want: "", set: 'echo >DIR/knob'}
		Setting[x] {path: DIR/conf, format: sshd, set: {X11Forwarding: "no"}}, requires: ["Script[s]"]`))
	if got := s.report(s.run(program, engine.Options{Plan: true})); !strings.Contains(got, "Setting[x] none converged") {
		t.Errorf("the plan fails a key that the Script frees:\n%s", got)
	}
}
