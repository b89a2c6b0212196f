//go:build system

package conformance_test

import (
	"cmp"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

// revertProgram is installed as `revert`.
const revertProgram = "./internal/conformance/testdata/revert"

// newKey is a script that makes an OpenPGP key for the name $1, and exports it to the fleet as $1.asc and $1.gpg.
const newKey = `mkdir -p ` + fleetDir + `; cd ` + fleetDir + `
gpg -q --batch --passphrase '' --quick-generate-key "$1" ed25519 sign never
gpg --export --armor "$1" >"$1.asc"; gpg --export "$1" >"$1.gpg"`

type pkg = testbed.Package

// expected is a resource, and what a pass should make of it.
type expected struct {
	ref, desired string
	// outcome is the action of a resource that converges, and otherwise its state. ": text" requires text in the reason.
	outcome string
}

// softwareStep is one pass. If it changes something and nothing fails, a second one must change nothing.
type softwareStep struct {
	name string
	// before prepares the machine, and after checks it. Both are scripts that must succeed.
	before, after string
	// command is "kedge apply" by default.
	command   string
	resources []expected
}

// runSteps takes the steps in order on one machine, up to the first that goes wrong.
func runSteps(t *testing.T, machine *testbed.Machine, steps []softwareStep) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(&node{Machine: machine.For(t), t: t}) }) {
			return
		}
	}
}

func (s softwareStep) run(n *node) {
	var documents []document
	for _, r := range s.resources {
		documents = append(documents, declare(r.ref, r.desired))
	}
	n.declare(documents...)
	n.sh(s.before)
	command := cmp.Or(s.command, "kedge apply")
	first := n.kedge(command)
	for _, r := range s.resources {
		unit := first.unit(r.ref)
		got := string(unit.State)
		if unit.State == protocol.UnitConverged {
			got = string(unit.Action)
		}
		if outcome, reason, _ := strings.Cut(r.outcome, ": "); got != outcome || !strings.Contains(unit.Reason, reason) {
			n.t.Fatalf("want %s %s:\n%s", r.ref, r.outcome, first)
		}
	}
	n.sh(s.after)
	if first.Outcome == protocol.OutcomeChanged {
		n.kedge(command).isSilent()
	}
}
