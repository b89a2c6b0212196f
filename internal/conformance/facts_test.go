//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestFactsAgreeWithTheMachinesOwnTools(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	facts := declare("File[facts]", `path: /srv/facts, content: "{{ facts.fqdn }} {{ facts.kernel }} {{ facts.virtualization }} {{ facts.interfaces.lo.mtu }}"`)
	for _, line := range []string{"127.0.1.1 $(hostname)", "192.0.2.1 $(hostname).other.example\n127.0.1.1 $(hostname).example.com $(hostname) # own"} {
		n.sh(`printf "127.0.0.1 localhost\n` + line + `\n" >/etc/hosts`)
		n.apply(facts).succeeded()
		n.sh(`same "$(cat /srv/facts)" "$(hostname -f) $(uname -r) $(systemd-detect-virt) $(cat /sys/class/net/lo/mtu)"`)
	}
}
