//go:build system

package conformance_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/manifest"
	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

const (
	fleetDir = "/tmp/fleet"
	// shellPrelude gives scripts a negation that `sh -e` heeds, and an equality that shows both sides.
	shellPrelude = `not() { if "$@"; then echo "succeeded: $*" >&2; exit 1; fi; }
same() { [ "$1" = "$2" ] || { echo "got '$1', want '$2'" >&2; exit 1; }; }
`
)

// document is one resource of a fleet.
type document struct{ ref, yaml string }

// declare makes a document from a reference, the fields of desired as a YAML flow mapping without its
// braces, and any further lines.
func declare(ref, desired string, more ...string) document {
	parsed, err := manifest.ParseRef(ref)
	if err != nil {
		panic(err)
	}
	return document{ref, fmt.Sprintf("datum: v1alpha1\ntype: %s\nname: %q\ndesired: {%s}\n%s\n", parsed.Type, parsed.Name, desired, strings.Join(more, "\n"))}
}

// node is a machine with a fleet of one layer.
type node struct {
	*testbed.Machine
	t    *testing.T
	root string
	// policy is more lines of the Fleet document.
	policy string
	// values are the layer's, as a YAML flow mapping.
	values string
	// secrets may show in no output.
	secrets []string
}

func newNode(t *testing.T, boot func(testbed.T) *testbed.Machine) *node {
	t.Helper()
	return &node{Machine: boot(t), t: t}
}

// scenarios share a machine, and take turns on it.
func scenarios(t *testing.T, boot func(testbed.T) *testbed.Machine, all map[string]func(*node)) {
	t.Parallel()
	machine := boot(t)
	for name, scenario := range all {
		t.Run(name, func(t *testing.T) { scenario(&node{Machine: machine.For(t), t: t}) })
	}
}

// sh runs a script that must succeed, with the prelude.
func (n *node) sh(script string) string {
	n.t.Helper()
	return n.Run(shellPrelude + script)
}

// declare replaces the desired state.
func (n *node) declare(documents ...document) {
	n.t.Helper()
	all := []string{"datum: v1alpha1\ntype: Fleet\nname: test\n" + n.policy + "\n", "datum: v1alpha1\ntype: Layer\nname: all\nvalues: " + cmp.Or(n.values, "{}") + "\n"}
	for _, d := range documents {
		all = append(all, d.yaml)
	}
	n.Write(fleetDir+"/datum.yaml", strings.Join(all, "---\n"))
}

func (n *node) secret(name, value string) {
	n.t.Helper()
	n.Run(`umask 077; mkdir -p /etc/kedge/secrets; printf %s "$2" >"/etc/kedge/secrets/$1"`, name, value)
	n.secrets = append(n.secrets, strings.TrimSpace(value))
}

func (n *node) plan() pass { n.t.Helper(); return n.kedge("kedge plan") }

// apply first replaces the desired state, if it is given one.
func (n *node) apply(documents ...document) pass {
	n.t.Helper()
	if len(documents) > 0 {
		n.declare(documents...)
	}
	return n.kedge("kedge apply")
}

func (n *node) kedge(command string) pass {
	n.t.Helper()
	command += " --json --repo " + fleetDir
	if n.root != "" {
		command += " --secrets /etc/kedge/secrets --root " + n.root
	}
	result := n.Try(command)
	p := pass{t: n.t, code: result.Code}
	if err := json.Unmarshal([]byte(result.Stdout), &p.Pass); err != nil {
		n.t.Fatalf("%s printed no pass: %s", command, result)
	}
	for _, secret := range n.secrets {
		if strings.Contains(result.String(), secret) {
			n.t.Fatalf("%s shows a secret: %s", command, result)
		}
	}
	return p
}

// snapshot lists all that Kedge could change. No file can be altered without its ctime or its inode moving.
// Kedge's own state is left out, and so are the logs and the side files that SQLite touches when rpm reads.
const snapshot = `
find / /run/openrc /run/kedge -xdev \( -path /opt/online -o -path /var/log -o -path '*/var/lib/kedge' -o -name 'rpmdb.sqlite-*' \) -prune -o \
	-type d -printf '%p %m %U:%G\n' -o -printf '%p %i %C@\n' 2>/dev/null || true
cat /proc/self/mounts
grep -rs '' /proc/sys/net/ipv4 /proc/sys/net/core/somaxconn || true
if [ -d /run/systemd/system ]; then
	systemctl show --property=Id,ActiveState,InvocationID --state=active,failed '*.service' | paste -sd' ' | sed 's/  /\n/g' | sort
fi`

// unchangedBy fails the test if the machine is not the same after an action.
func (n *node) unchangedBy(what string, action func()) {
	n.t.Helper()
	before := n.Run(snapshot)
	action()
	if after := n.Run(snapshot); after != before {
		n.t.Fatalf("%s changed the machine:\n%s", what, udiff.Unified("before", "after", before, after))
	}
}

// pass is what a command printed, and its exit status.
type pass struct {
	protocol.Pass
	code int
	t    *testing.T
}

func (p pass) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "exit status %d, %s, host %s\n", p.code, p.Outcome, p.HostState)
	for _, u := range p.Resources {
		fmt.Fprintf(&text, "  %s (%s) %s %s: %s\n", u.Ref, u.Provider, u.Action, u.State, u.Reason)
	}
	return text.String()
}

func (p pass) unit(ref string) protocol.Unit {
	p.t.Helper()
	for _, u := range p.Resources {
		if u.Ref == ref {
			return u
		}
	}
	p.t.Fatalf("%s is not in the pass:\n%s", ref, p)
	return protocol.Unit{}
}

// has checks a resource's "action state", and that its reason holds each of the words.
func (p pass) has(ref, result string, words ...string) pass {
	p.t.Helper()
	u := p.unit(ref)
	ok := string(u.Action)+" "+string(u.State) == result
	for _, word := range words {
		ok = ok && strings.Contains(u.Reason, word)
	}
	if !ok {
		p.t.Fatalf("want %s %s with %q:\n%s", ref, result, words, p)
	}
	return p
}

func (p pass) succeeded() pass {
	p.t.Helper()
	if p.code != 0 || p.HostState != protocol.HostConverged {
		p.t.Fatalf("want a converged host:\n%s", p)
	}
	return p
}

func (p pass) isSilent() {
	p.t.Helper()
	for _, u := range p.succeeded().Resources {
		p.has(u.Ref, "none converged")
	}
	if p.Outcome != protocol.OutcomeConverged {
		p.t.Fatalf("want a pass that changes nothing:\n%s", p)
	}
}
