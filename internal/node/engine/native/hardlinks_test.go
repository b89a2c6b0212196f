package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func TestAnEditNeverPartsAFileFromItsHardLinks(t *testing.T) {
	t.Parallel()
	for _, shared := range sharedFiles {
		m := newMachine(t)
		m.put(shared.file + ` 0644 "# mine\n"`)
		file, other := filepath.Join(m.root, shared.file), filepath.Join(m.root, "other")
		must(t, os.Link(file, other))
		program, before := m.program(shared.document), list(t, m.root)

		pass := m.run(program, engine.Options{})
		if unit := pass.Resources[0]; unit.State != protocol.UnitFailed || !strings.Contains(unit.Reason, "other hard links") {
			t.Error(report(pass))
		}
		expect(t, "the disk", list(t, m.root), before)

		must(t, os.Remove(other))
		if pass := m.run(program, engine.Options{}); pass.Outcome != protocol.OutcomeChanged {
			t.Errorf("with one name: %s", report(pass))
		}
		must(t, os.Link(file, other))
		if pass := m.run(program, engine.Options{}); pass.Outcome != protocol.OutcomeConverged {
			t.Errorf("with nothing to edit: %s", report(pass))
		}
	}
}

func TestTheLinkThatAKilledPassKeptStopsNoEdit(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`hosts 0644 "a\n"`)
	kept := filepath.Join(m.state, "kept", "20200101T000000.000000Z")
	must(t, os.MkdirAll(kept, 0o700))
	must(t, os.Link(filepath.Join(m.root, "hosts"), filepath.Join(kept, "hosts")))
	m.apply("Line[b] {path: /hosts, line: b}")
	expect(t, "the disk", list(t, m.root), `hosts 0644 "a\nb\n"`)
	expect(t, "the copy", list(t, kept), `hosts 0644 "a\n"`)
}
