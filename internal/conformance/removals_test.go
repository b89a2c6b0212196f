//go:build system

package conformance_test

import "testing"

func TestARefusedRemovalNamesOnlyWhatIsNotDeclared(t *testing.T) {
	needs := func(name, other string) pkg { return pkg{Name: name, Fields: []string{"Depends: " + other}} }
	absent := func(name, outcome string) expected {
		return expected{"Package[" + name + "]", "state: absent", outcome}
	}
	m := withDebs(t, pkg{Name: "a-lib"}, needs("z-app", "a-lib"), needs("stranger", "a-lib"), pkg{Name: "b-lib"}, needs("y-app", "b-lib"))
	runSteps(t, m, []softwareStep{{
		name: "in a batch that is tried in halves", before: "apt-get -y install z-app y-app stranger",
		resources: []expected{
			absent("a-lib", "failed: would also remove stranger; declare"), absent("b-lib", "remove"), absent("y-app", "remove"), absent("z-app", "remove"),
		},
		after: "has stranger; not has b-lib; apt-get check",
	}})
	n := &node{Machine: m, t: t}
	n.apply(declare("Package[a-lib]", "state: absent"), declare("Package[stranger]", "state: absent", "requires: ['Exec[first]']"),
		declare("Exec[first]", "command: touch /first, creates: /first")).has("Package[a-lib]", "remove failed", "stranger; that is declared absent")
}
