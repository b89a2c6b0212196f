//go:build system

package host_test

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

// Each case has a network of its own, which leads nowhere. ip says which address the kernel would send from.
func TestTheAddressIsThatOfTheDefaultRoute(t *testing.T) {
	const links = `ip link set lo up
		ip link add bridge0 type veth peer name port0; ip link set bridge0 up; ip addr add 172.17.0.1/16 dev bridge0
		for n in 0 1; do ip link add up$n type veth peer name far$n; ip link set up$n up; ip link set far$n up; done
		`
	const source = `; ip -o route get 203.0.113.9 | sed 's/.* src \([^ ]*\).*/\1/'`
	const both = "ip addr add 10.0.0.2/24 dev up0; ip addr add 10.1.0.2/24 dev up1; "
	for name, script := range map[string]string{
		"an unnumbered uplink": "ip addr add 192.0.2.7/32 dev lo; ip route add default dev up0 src 192.0.2.7" + source,
		"a named source":       both + "ip route add default via 10.0.0.1 src 10.1.0.2" + source,
		"the gateway's subnet": "ip addr add 10.0.0.2/24 dev up0; ip addr add 10.9.0.2/24 dev up0; ip route add default via 10.9.0.1" + source,
		"the lowest metric":    both + "ip route add default via 10.0.0.1 metric 200; ip route add default via 10.1.0.1 metric 100" + source,
		"another table":        both + "ip route add default via 10.0.0.1 table 7; ip route add default via 10.1.0.1 metric 5" + source,
		"several hops":         both + "ip route add default nexthop via 10.1.0.1 nexthop via 10.1.0.3" + source,
		"no route": `ip addr add 10.1.0.2/24 dev up1; until ip link show up1 | grep -q 'state UP' && ip link show bridge0 | grep -q NO-CARRIER; do sleep 0.02; done
			echo 10.1.0.2`,
	} {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread() // the thread ends with the test, and its network with it
			if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
				t.Fatal(err)
			}
			want, err := exec.CommandContext(t.Context(), "sh", "-ec", links+script).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, want)
			}
			h, err := host.Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			defer h.Close()
			if got := h.Facts()["ipv4"]; got != strings.TrimSpace(string(want)) {
				t.Fatalf("got %v, want %s", got, want)
			}
		})
	}
}
