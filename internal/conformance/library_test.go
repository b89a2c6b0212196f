//go:build system

package conformance_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

// A moduleCase takes a module of the standard library through its life. Its scripts run like those of a
// suiteCase, and ask the real program.
type moduleCase struct {
	name string
	// modules are the folders of the library that the fleet has. The default is the one called name.
	modules []string
	// functions are shell functions for all the other scripts.
	functions string
	// prepare and then setup make the machine ready. Both are optional.
	prepare func(*node)
	setup   string
	secrets map[string]string

	// present is the desired state. holds fails before the first apply and after each drift, and succeeds after each apply.
	present []document
	holds   string
	// drifts each spoil the machine in one way.
	drifts map[string]string
	// changed takes the place of present, and holdsChanged succeeds only then.
	changed      []document
	holdsChanged string
	// more is an optional scenario, which starts from the changed state.
	more func(*node)
	// gone succeeds once nothing is declared, and after a first use has been undone.
	gone string
}

// use is declare for a type that a module defines.
func use(ref, params string, more ...string) document {
	kind, name, _ := strings.Cut(strings.TrimSuffix(ref, "]"), "[")
	return document{ref, fmt.Sprintf("type: %s\nname: %q\ndesired: {%s}\n%s\n", kind, name, params, strings.Join(more, "\n"))}
}

// addModules makes these folders of the library the fleet's only modules.
func (n *node) addModules(names ...string) {
	n.t.Helper()
	n.Run(`rm -rf "$1/modules"`, fleetDir)
	for _, name := range names {
		n.Copy(fleetDir+"/modules/"+name, os.DirFS("../../modules/"+name))
	}
}

// conformModules runs the cases in turn on one machine. Each ends by pruning all that it declared.
func conformModules(t *testing.T, cases ...moduleCase) {
	t.Parallel()
	machine := testbed.Library(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(&node{Machine: machine.For(t), t: t, policy: pruneAll}) })
	}
}

func (c moduleCase) run(n *node) {
	if c.modules == nil {
		c.modules = []string{c.name}
	}
	n.addModules(c.modules...)
	if c.prepare != nil {
		c.prepare(n)
	}
	n.sh(c.functions + "\n" + c.setup)
	for name, content := range c.secrets {
		n.secret(name, content)
	}

	n.declare(c.present...)
	c.converge(n, "at first", c.holds)
	for _, name := range slices.Sorted(maps.Keys(c.drifts)) {
		n.sh(c.functions + "\n" + c.drifts[name])
		c.converge(n, "after the drift "+name, c.holds)
	}

	c.undo(n, "after a failed change", c.changed, c.holds)
	n.declare(c.changed...)
	c.converge(n, "after the change", c.holdsChanged)
	if c.more != nil {
		c.more(n)
	}

	n.declare()
	c.converge(n, "when pruned", c.gone)
	c.undo(n, "after a failed first use", c.present, c.gone)
}

// converge is the contract of a module, from any state that is not the desired one.
func (c moduleCase) converge(n *node, when, holds string) {
	t := n.t
	t.Helper()
	if n.Try(shellPrelude+c.functions+"\n"+holds).Code == 0 {
		t.Fatalf("%s: the case proves nothing, as its check passes before Kedge has run", when)
	}
	var plan pass
	n.unchangedBy(when+": the plan", func() { plan = n.plan() })
	if plan.code != 2 {
		t.Fatalf("%s: the plan does not show the difference:\n%s", when, plan)
	}
	applied := n.apply()
	if applied.code != 0 || applied.Outcome != protocol.OutcomeChanged || applied.HostState != protocol.HostConverged {
		t.Fatalf("%s: the apply did not converge:\n%s", when, applied)
	}
	c.ask(n, when, holds, applied)
	n.unchangedBy(when+": the second apply", func() { n.apply().isSilent() })
}

// undo applies the documents in a pass that fails after them.
func (c moduleCase) undo(n *node, when string, documents []document, holds string) {
	n.t.Helper()
	var refs []string
	for _, d := range documents {
		refs = append(refs, fmt.Sprintf("%q", d.ref))
	}
	failure := declare("Exec[fail]", "command: ['false'], creates: /nonexistent", "requires: ["+strings.Join(refs, ", ")+"]")
	n.declare(append(slices.Clone(documents), failure)...)
	failed := n.kedge("kedge apply --atomic").has(failure.ref, "update failed")
	if !failed.Undone {
		n.t.Fatalf("%s: the pass was not undone:\n%s", when, failed)
	}
	c.ask(n, when, holds, failed)
}

func (c moduleCase) ask(n *node, when, holds string, after pass) {
	n.t.Helper()
	if result := n.Try(shellPrelude + c.functions + "\nset -x\n" + holds); result.Code != 0 {
		n.t.Fatalf("%s: the real program disagrees:\n%s\n%s", when, after, result)
	}
}

// eventuallyFunction repeats a command until it succeeds, for as long as a loaded machine may need.
const eventuallyFunction = `eventually() { end=$(($(date +%s) + 90)); until "$@"; do [ "$(date +%s)" -lt $end ] || exit 1; sleep 0.1; done; }
`
