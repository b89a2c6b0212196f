//go:build system

// Package conformance_test runs the real kedge on real machines. Every resource type and provider
// passes one suite, whose cases are data; the other tests show how each behaves when things go wrong.
package conformance_test

import (
	"maps"
	"slices"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

// A suiteCase is one desired state on one provider. Its scripts run with `sh -e` and never use Kedge.
// There, `! command` cannot fail a script unless it comes last: write `not command`.
type suiteCase struct {
	name     string
	machine  func(testbed.T) *testbed.Machine
	provider string
	// prepare and then setup make the machine ready. Both are optional.
	prepare func(*testing.T, *testbed.Machine)
	setup   string
	// root makes every command use --root.
	root string
	// files lie in the layer, and secrets in the secrets directory.
	files, secrets map[string]string

	// present is the desired state, from declare. Its first resource is the one under test.
	present []document
	// holds fails before the first apply and after each drift, and succeeds after each apply.
	holds string
	// drifts each spoil the first resource in one way.
	drifts map[string]string
	// absent takes the place of present in the end, and gone succeeds only then. A type that cannot be undone has neither.
	absent []document
	gone   string
}

// conform runs each case on a machine of its own.
func conform(t *testing.T, cases ...suiteCase) {
	t.Parallel()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, c.machine)
			if c.prepare != nil {
				c.prepare(t, n.Machine)
			}
			c.run(n)
		})
	}
}

// run is the case on a machine that has been prepared.
func (c suiteCase) run(n *node) {
	n.sh(c.setup)
	n.root = c.root
	for name, content := range c.files {
		n.Write(fleetDir+"/"+name, content)
	}
	for name, content := range c.secrets {
		n.secret(name, content)
	}

	n.declare(c.present...)
	c.converge(n, "at first", c.present[0].ref, c.holds)
	for _, name := range slices.Sorted(maps.Keys(c.drifts)) {
		n.sh(c.drifts[name])
		c.converge(n, "after the drift "+name, c.present[0].ref, c.holds)
	}
	if c.absent != nil {
		n.declare(c.absent...)
		c.converge(n, "when absent", c.absent[0].ref, c.gone)
	}
}

// converge is the contract of every resource, from any state that is not the desired one.
func (c suiteCase) converge(n *node, when, ref, holds string) {
	t := n.t
	t.Helper()
	if n.Try(shellPrelude+holds).Code == 0 {
		t.Fatalf("%s: the case proves nothing, as its check passes before Kedge has run", when)
	}

	var plan pass
	n.unchangedBy(when+": the plan", func() { plan = n.plan() })
	planned := plan.unit(ref)
	if plan.code != 2 || planned.State != protocol.UnitDrifted || !planned.Changed() || planned.Reason == "" {
		t.Fatalf("%s: the plan does not show the difference:\n%s", when, plan)
	}

	applied := n.apply()
	done := applied.unit(ref)
	if applied.code != 0 || applied.Outcome != protocol.OutcomeChanged || applied.HostState != protocol.HostConverged {
		t.Fatalf("%s: the apply did not converge:\n%s", when, applied)
	}
	if done.Action != planned.Action || done.Provider != c.provider {
		t.Fatalf("%s: want the planned %s by %s:\n%s", when, planned.Action, c.provider, applied)
	}
	if result := n.Try(shellPrelude + "set -x\n" + holds); result.Code != 0 {
		t.Fatalf("%s: the apply claims too much:\n%s\n%s", when, applied, result)
	}

	n.unchangedBy(when+": the second apply", func() { n.apply().isSilent() })
}
