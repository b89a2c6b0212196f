//go:build system

package conformance_test

import (
	"math/rand/v2"
	"testing"
)

const historyLength = 4

func TestAnyHistoryEndsInTheMachineOfItsLastManifest(t *testing.T) {
	forEachSeed(t, func(n *node, random *rand.Rand) {
		pristine := n.looseState()
		var last []document
		var applied pass
		for step := range historyLength {
			last = drawManifest(random, false)
			n.t.Logf("manifest %d:\n%s", step+1, describe(last))
			applied = n.apply(last...).succeeded()
		}
		n.apply().isSilent()

		fresh := furnished(n.t)
		fresh.apply(last...).succeeded()
		wantSameState(n.t, "the history shows, after\n"+applied.String(), fresh.looseState(), n.looseState())

		// The empty manifest is a last one too.
		n.declare()
		emptied := n.apply().succeeded()
		wantSameState(n.t, "something stays, after\n"+emptied.String(), pristine, n.looseState())
	})
}
