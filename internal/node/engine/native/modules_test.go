package native_test

import (
	"os"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// withSites is a program whose uses of Site share a file, which is only reported when it drifts.
func (m *machine) withSites(head, uses string) engine.Program {
	m.t.Helper()
	return m.load(writeRepository(m.t, map[string]string{
		"datum.yaml": head, "resources.yaml": documents(uses),
		"site/module.yaml": "{type: Module, name: Site}\n" + documents(`
			File[own] {path: "/{{ name }}"}
			File[data] {path: "/{{ name }}.data"}, prune: false
			File[shared] {path: /shared, content: declared}, drift: report`),
	}))
}

func changes(pass protocol.Pass) string {
	var changed protocol.Pass
	for _, unit := range pass.Resources {
		if unit.Changed() {
			changed.Resources = append(changed.Resources, protocol.Unit{Ref: unit.Ref, Action: unit.Action, State: unit.State})
		}
	}
	return report(changed)
}

func (m *machine) shared() string {
	m.t.Helper()
	data, err := os.ReadFile(m.root + "/shared")
	must(m.t, err)
	return string(data)
}

func TestASharedResourceOutlastsEachOfItsDeclarers(t *testing.T) {
	m := newMachine(t)
	m.put(`shared 0644 "original"`)
	m.run(m.withSites(pruningHead, "Site[b] {}"), byHand)
	m.put(`shared 0644 "edited"`)

	expect(t, "when one comes before it", changes(m.run(m.withSites(pruningHead, "Site[a] {}\nSite[b] {}\nSite[c] {}"), byHand)), `
		Site[a]/File[data] create converged
		Site[a]/File[own] create converged
		Site[c]/File[data] create converged
		Site[c]/File[own] create converged`)
	expect(t, "when two go", changes(m.run(m.withSites(pruningHead, "Site[c] {}"), byHand)), `
		Site[a]/File[own] remove converged
		Site[b]/File[own] remove converged`)
	expect(t, "the drift that is only reported", m.shared(), "edited")

	m.put(`shared 0644 "declared"`)
	m.run(m.withSites(pruningHead, "File[other] {path: /other}"), byHand)
	expect(t, "when the last has gone", m.shared(), "original")
}

func TestAPauseOutlastsTheReferenceOfASharedResource(t *testing.T) {
	m := newMachine(t)
	m.run(m.withSites(pruningHead, "Site[b] {}\nSite[c] {}"), byHand)
	paused := byHand
	paused.Leave = map[string]string{"Site[b]/File[shared]": "it is paused"}
	for _, uses := range []string{"Site[a] {}\nSite[b] {}\nSite[c] {}", "Site[c] {}", "Site[c] {}"} {
		var skipped []string
		for _, unit := range m.run(m.withSites(pruningHead, uses), paused).Resources {
			if unit.Reason == "it is paused" {
				skipped = append(skipped, unit.Ref)
			}
		}
		if want := uses[:len("Site[a]")] + "/File[shared]"; len(skipped) != 1 || skipped[0] != want {
			t.Errorf("want only %s paused, and got %v", want, skipped)
		}
	}
}

func TestAnAbsentUseIsPrunedThoughPruningIsOff(t *testing.T) {
	m := newMachine(t)
	off := head("prune: false", "")
	m.run(m.withSites(off, "Site[a] {}\nSite[b] {}\nSite[c] {}"), byHand)

	retired := m.withSites(off, "Site[a] {state: absent}\nSite[c] {}")
	expect(t, "a plan", changes(m.run(retired, engine.Options{Plan: true})), "Site[a]/File[own] remove drifted")
	expect(t, "the pass", changes(m.run(retired, byHand)), "Site[a]/File[own] remove converged")
	expect(t, "the next pass", changes(m.run(retired, byHand)), "")
	expect(t, "what was left before", changes(m.run(m.withSites(off, "Site[b] {state: absent}\nSite[c] {}"), byHand)), "Site[b]/File[own] remove converged")

	m.run(m.withSites(off, "Site[c] {state: absent}"), byHand)
	expect(t, "the disk", list(t, m.root), "a.data 0644 \"\"\nb.data 0644 \"\"\nc.data 0644 \"\"")
}
