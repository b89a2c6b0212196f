//go:build system

package testbed

import (
	"io"
	"os"
	"os/exec"
	"strconv"
)

// LAN is a network that joins machines to each other, and to nothing else.
type LAN struct {
	pid string // of the process whose network namespace has the bridge
}

// NewLAN makes a network that lasts until the test ends or is killed.
func NewLAN(t T) *LAN {
	t.Helper()
	holder := exec.Command("unshare", "--net", "sh", "-ec", "ip link add lan up type bridge; echo; exec cat")
	holder.Env, holder.Stderr = environment, os.Stderr
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("cannot make a network: %v", err)
		}
	}
	leash, err := holder.StdinPipe()
	must(err)
	ready, err := holder.StdoutPipe()
	must(err)
	must(holder.Start())
	t.Cleanup(func() { leash.Close(); _ = holder.Wait() }) // a failure has been reported below
	_, err = io.ReadFull(ready, make([]byte, 1))
	must(err)
	return &LAN{pid: strconv.Itoa(holder.Process.Pid)}
}

// Join gives a machine the interface eth0, with an address such as 192.0.2.10/24 and the default route.
func (l *LAN) Join(m *Machine, address string) {
	m.t.Helper()
	cmd := exec.Command("sh", "-ec", `
		nsenter --target "$1" --net ip link add "port$2" up master lan type veth peer name eth0 netns "$2"
		nsenter --target "$2" --net sh -ec 'ip address add "$0" dev eth0; ip link set eth0 up; ip route add default dev eth0' "$3"`,
		"sh", l.pid, strconv.Itoa(m.pid), address)
	cmd.Env = environment
	if output, err := cmd.CombinedOutput(); err != nil {
		m.t.Fatalf("cannot join the network: %v\n%s", err, output)
	}
}
