//go:build system

package conformance_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

func TestRolesConvergeInOnePassOrFailWithTheirCause(t *testing.T) {
	forEachSeedOn(t, func(t *testing.T) *node { return newNode(t, testbed.Debian) }, func(n *node, random *rand.Rand) {
		keys := withSSH(n)
		var roles []*role
		// The names decide the order within a type, and the uids are those that the tools would give next.
		for i, letter := range random.Perm(5) {
			roles = append(roles, drawRole(n, random, "app"+string(rune('a'+letter)), 1000+2*i, keys))
		}
		for _, setting := range []string{"first", "second"} {
			n.values = "{setting: " + setting + "}"
			var documents []document
			var judges []string
			var broken []*role
			for _, r := range roles {
				switch {
				case r.broken != "":
					documents, broken = append(documents, r.documents...), append(broken, r)
				case setting == "second" && random.IntN(2) == 0:
					documents, judges = append(documents, r.retirement...), append(judges, r.retired...)
				default:
					documents, judges = append(documents, r.documents...), append(judges, r.judges...)
				}
			}
			n.t.Logf("the %s manifest:\n%s", setting, describe(documents))
			n.declare(documents...)
			wantOnlyBrokenToFail(n.apply(), broken, true)
			n.sh(loginFunction + "setting=" + setting + "\nset -x; apt-get check\n" + strings.Join(judges, "\n"))
			if again := n.apply(); len(broken) == 0 {
				again.isSilent()
			} else {
				wantOnlyBrokenToFail(again, broken, false)
			}
		}
	})
}

// wantOnlyBrokenToFail checks that each broken role names its cause, and that it has harmed no other.
func wantOnlyBrokenToFail(p pass, broken []*role, mayChange bool) {
	p.t.Helper()
	for _, r := range broken {
		if u := p.unit(r.broken); u.State != protocol.UnitFailed || !strings.Contains(u.Reason, r.cause) || p.code != 1 {
			p.t.Fatalf("want %s to fail for %q:\n%s", r.broken, r.cause, p)
		}
	}
	for _, u := range p.Resources {
		sound := true
		for _, r := range broken {
			sound = sound && !strings.Contains(u.Ref, "["+r.name)
		}
		if sound && (u.State != protocol.UnitConverged || u.Changed() && !mayChange) {
			p.t.Fatalf("%s is of a sound role:\n%s", u.Ref, p)
		}
	}
}
