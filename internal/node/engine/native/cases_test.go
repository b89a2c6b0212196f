package native_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// TestCases applies the documents of each file in testdata to its disk "before", and expects its
// "report", its disk "after" (by default, the same) and what is "kept". For all of them, a plan must
// change nothing and foresee the pass, and a second pass must change nothing.
func TestCases(t *testing.T) {
	names, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	for _, name := range names {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(name)
			must(t, err)
			parts, files := map[string]string{}, map[string]string{}
			for _, file := range archive.Files {
				if parts[file.Name] = string(file.Data); strings.Contains(file.Name, "/") {
					files[file.Name] = string(file.Data)
				}
			}
			files["resources.yaml"] = documents(parts["documents"])
			m := newMachine(t)
			m.secrets["token"] = "hunter2-hunter2"
			m.put(parts["before"])
			program, before := m.load(writeRepository(t, files)), list(t, m.root)

			plan := m.run(program, engine.Options{Plan: true})
			expect(t, "the disk after a plan", list(t, m.root), before)
			expect(t, "the state after a plan", list(t, m.state), "")

			pass := m.run(program, engine.Options{})
			if want, ok := parts["report"]; ok || pass.Outcome == protocol.OutcomeFailed {
				expect(t, "the report", report(pass), want)
			}
			after, changes := parts["after"]
			if !changes {
				after = before
			}
			expect(t, "the disk", list(t, m.root), after)
			expect(t, "what is kept", m.kept(), parts["kept"])
			for i, unit := range pass.Resources {
				if planned := plan.Resources[i]; pass.Outcome != protocol.OutcomeFailed && (planned.Ref != unit.Ref || planned.Changed() != unit.Changed()) {
					t.Errorf("the plan had %s %s for %s %s", planned.Action, planned.Ref, unit.Action, unit.Ref)
				}
			}

			if again := m.run(program, engine.Options{}); again.Outcome != protocol.OutcomeConverged && pass.Outcome != protocol.OutcomeFailed {
				t.Errorf("the second pass is %s:\n%s", again.Outcome, report(again))
			}
			expect(t, "the disk after a second pass", list(t, m.root), after)
		})
	}
}

// kept lists the kept files of all passes, without their modes.
func (m *machine) kept() string {
	passes, err := filepath.Glob(filepath.Join(m.state, "kept", "*"))
	must(m.t, err)
	var out strings.Builder
	for _, pass := range passes {
		for line := range strings.Lines(list(m.t, pass)) {
			if fields := strings.SplitN(line, " ", 3); len(fields) == 3 {
				out.WriteString(fields[0] + " " + fields[2])
			}
		}
	}
	return out.String()
}
