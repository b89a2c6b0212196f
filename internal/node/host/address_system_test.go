//go:build system

package host_test

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

// ip says which address the kernel would send from.
func TestTheAddressIsThatOfTheDefaultRoute(t *testing.T) {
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
			if want, facts := inOwnNetwork(t, script); facts["ipv4"] != want {
				t.Fatalf("got %v, want %s", facts["ipv4"], want)
			}
		})
	}
}

func TestTheIPv6AddressIsThatOfTheDefaultRoute(t *testing.T) {
	const source = `; ip -o route get 2001:db8:ffff::9 | sed 's/.* src \([^ ]*\).*/\1/'`
	const add = "ip -6 addr add nodad "
	// An address is tentative until its interface is ready.
	const route = "while ip addr show scope global | grep -q tentative; do sleep 0.02; done; ip route add default via fe80::1 dev up1"
	for name, script := range map[string]string{
		"the uplink":             add + "2001:db8::2/64 dev up0; " + add + "2001:db8:1::2/64 dev up1; " + route + source,
		"a named source":         add + "2001:db8::2/64 dev up0; " + add + "2001:db8:1::2/64 dev up1; " + route + " src 2001:db8::2" + source,
		"not a unique local one": add + "fd00::2/64 dev up1; " + add + "2001:db8:1::2/64 dev up1; " + route + source,
		"not a deprecated one":   add + "2001:db8::2/64 dev up1 preferred_lft 0; " + add + "2001:db8:1::2/64 dev up1; " + route + source,
		"not a temporary one": "echo 2 >/proc/sys/net/ipv6/conf/up1/use_tempaddr; " + add + "2001:db8:1:0:ffff:ffff:ffff:ffff/64 dev up1 mngtmpaddr; " + route +
			"; ip addr show up1 | grep -q temporary; echo 2001:db8:1:0:ffff:ffff:ffff:ffff",
		"none": "echo '<nil>'",
	} {
		t.Run(name, func(t *testing.T) {
			want, facts := inOwnNetwork(t, script)
			if got := fmt.Sprint(facts["ipv6"].(func() any)()); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		})
	}
}

func TestInterfaces(t *testing.T) {
	mac, facts := inOwnNetwork(t, `ip link set up0 mtu 1400; ip addr add 10.0.0.2/24 dev up0; ip addr add 10.0.0.3/24 dev up0
		ip addr add 10.5.0.1 peer 10.5.0.2 dev up0; ip -6 addr add nodad 2001:db8::2/64 dev up0; ip -br link show up0 | awk '{print $3}'`)
	all := facts["interfaces"].(func() any)().(map[string]any)
	want := map[string]any{
		"mac": mac, "mtu": 1400, "up": true, "ipv4": []any{"10.0.0.2", "10.5.0.1", "10.0.0.3"}, "ipv6": []any{"2001:db8::2"},
		"networks": []any{"10.0.0.0/24", "10.5.0.1/32", "2001:db8::/64"},
	}
	if diff := cmp.Diff(want, all["up0"]); diff != "" || all["port0"].(map[string]any)["up"] != false {
		t.Errorf("%s\nport0 is %v", diff, all["port0"])
	}
}

// inOwnNetwork moves the test to a network that leads nowhere, and returns what a script prints there.
func inOwnNetwork(t *testing.T, script string) (string, map[string]any) {
	t.Helper()
	const links = `ip link set lo up
		ip link add bridge0 type veth peer name port0; ip link set bridge0 up; ip addr add 172.17.0.1/16 dev bridge0
		for n in 0 1; do ip link add up$n type veth peer name far$n; ip link set up$n up; ip link set far$n up; done
		`
	runtime.LockOSThread() // the thread ends with the test, and its network with it
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatal(err)
	}
	printed, err := exec.CommandContext(t.Context(), "sh", "-ec", links+script).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	h, err := host.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	return strings.TrimSpace(string(printed)), h.Facts()
}
