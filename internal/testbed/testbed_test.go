//go:build system

package testbed_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"kedge/internal/testbed"
)

func TestDebianRunsRealServicesOnItsOwnNetwork(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.AddDebs(testbed.Package{Name: "tiny", Files: map[string]string{"/etc/tiny.conf": "a\n"}})
	m.Run("apt-get install -y nginx-light tiny; systemctl is-active nginx; test -f /etc/tiny.conf; kedge --help")

	client := http.Client{Transport: &http.Transport{DialContext: m.DialContext}}
	response, err := client.Get("http://127.0.0.1/")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if server := response.Header.Get("Server"); !strings.HasPrefix(server, "nginx") {
		t.Errorf("the server is %q", server)
	}

	listener := m.Listen()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "outside") })) //nolint:errcheck // ends with the listener
	if got := m.Run(`curl -sS "$1"`, listener.Addr().String()); got != "outside" {
		t.Errorf("curl got %q", got)
	}
	if got := m.Run("ls /sys/class/net"); got != "lo" {
		t.Errorf("the interfaces are %q", got)
	}
	if m.Try("test -w /proc/sys/vm/swappiness").Code == 0 {
		t.Error("the kernel's shared parameters are writable")
	}
	if testbed.Debian(t).Try("test -e /etc/tiny.conf").Code == 0 {
		t.Error("a second machine sees the first one's change")
	}
}

func TestRHELInstallsWithDnf(t *testing.T) {
	t.Parallel()
	m := testbed.RHEL(t)
	m.AddRPMs(testbed.Package{Name: "tiny", Version: "2:1.5-3", Files: map[string]string{"/etc/tiny.conf": "a\n"}})
	if got := m.Run("dnf -qy install tiny >&2; cat /etc/tiny.conf; rpm -q --qf '%{evr}' tiny"); got != "a\n2:1.5-3" {
		t.Errorf("got %q", got)
	}
}

func TestOpenRCRunsServicesAndBusyBoxAddsUsers(t *testing.T) {
	t.Parallel()
	m := testbed.OpenRC(t)
	m.Write("/etc/init.d/nap", "#!/sbin/openrc-run\ncommand=/bin/sleep\ncommand_args=1000\ncommand_background=yes\npidfile=/run/nap.pid\n")
	m.Run("rc-service nap start; rc-service nap status; rc-update add nap default")
	m.Run("adduser -D ada; id ada; ! command -v useradd")
}

func TestKilledTestLeavesNothing(t *testing.T) {
	t.Parallel()
	if os.Getenv("TESTBED_VICTIM") != "" {
		testbed.Debian(t)
		fmt.Println("booted")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	scratch := t.TempDir()
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "TESTBED_VICTIM=1", "TMPDIR="+scratch)
	_, _ = victim.StdinPipe()
	output, _ := victim.StdoutPipe()
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	_, _ = victim.Process.Kill(), victim.Wait()
	if line != "booted\n" {
		t.Fatalf("the victim said %q", line)
	}
	// The scratch directory goes last, once the cgroup is empty and removed.
	for deadline := time.Now().Add(time.Minute); os.Remove(scratch) != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the container is still there")
		}
	}
}
