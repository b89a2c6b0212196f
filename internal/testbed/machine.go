//go:build system

// Package testbed gives a test a real machine of its own: a throwaway container on a cached image,
// with a private network. It needs root and scripts/system-deps.sh.
package testbed

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

var environment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LC_ALL=C"}

// T is the part of testing.TB that a Machine needs.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Machine is a running container with kedge on its PATH. Its methods fail the test on any error.
// Its /proc/sys is read-only except for net.*, which belongs to its own network.
type Machine struct {
	t      T
	pid    int // of a process in the container's namespaces
	cgroup string
}

// Debian boots DebianImage. nginx-light, cron, sudo, openssh-server, acl, attr, nftables and gpg can be installed offline.
func Debian(t T) *Machine { t.Helper(); return Start(t, DebianImage) }

// Library boots LibraryImage.
func Library(t T) *Machine { t.Helper(); return Start(t, LibraryImage) }

// RHEL boots RHELImage. Its repository is empty until AddRPMs fills it.
func RHEL(t T) *Machine { t.Helper(); return Start(t, RHELImage) }

// OpenRC starts OpenRCImage, in the runlevel "default" with no service running.
func OpenRC(t T) *Machine {
	t.Helper()
	m := Start(t, OpenRCImage)
	m.Run("mkdir -p /run/openrc && rm -f /etc/runlevels/*/* && printf default >/run/openrc/softlevel && openrc default")
	return m
}

// Start runs an image until the test ends.
func Start(t T, image *Image) *Machine {
	t.Helper()
	m := &Machine{t: t}
	if err := m.boot(image); err != nil {
		t.Fatalf("cannot start a %s machine: %v", image.Name, err)
	}
	m.Install("./cmd/kedge")
	if image.Systemd {
		m.Await("systemctl is-system-running --wait | grep -Ex 'running|degraded'")
	}
	return m
}

// For returns the same machine for use in a subtest, so that a failure is the subtest's.
func (m *Machine) For(t T) *Machine { return &Machine{t: t, pid: m.pid, cgroup: m.cgroup} }

// Command prepares a program to run inside the machine, as root, in /.
func (m *Machine) Command(name string, args ...string) *exec.Cmd {
	m.t.Helper()
	cgroup, err := os.Open(m.cgroup)
	m.check(err)
	m.t.Cleanup(func() { cgroup.Close() })
	cmd := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(m.pid), "--all", "--", name}, args...)...)
	cmd.Env = environment
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	return cmd
}

// Result is how a script ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Try runs a script with `sh -e`, and args as $1, $2 and so on. The script may fail. What it leaves
// in the background must have its output redirected.
func (m *Machine) Try(script string, args ...string) Result {
	m.t.Helper()
	return m.pipe(nil, script, args...)
}

// Run is Try for a script that must succeed. It returns the standard output, trimmed.
func (m *Machine) Run(script string, args ...string) string {
	m.t.Helper()
	return strings.TrimSpace(m.mustPipe(nil, script, args...))
}

// Await runs a script again and again until it succeeds.
func (m *Machine) Await(script string, args ...string) {
	m.t.Helper()
	var last Result
	if !poll(func() bool { last = m.Try(script, args...); return last.Code == 0 }) {
		m.t.Fatalf("never succeeded: %s\n%s", script, last)
	}
}

// Read returns a file's content.
func (m *Machine) Read(path string) string {
	m.t.Helper()
	return m.mustPipe(nil, `cat "$1"`, path)
}

// Write sets a file's content, making its parents. A script that starts with #! becomes executable.
func (m *Machine) Write(path, content string) {
	m.t.Helper()
	m.mustPipe(strings.NewReader(content), `mkdir -p "$(dirname "$1")"; cat >"$1"`, path)
	if strings.HasPrefix(content, "#!") {
		m.Run(`chmod 755 "$1"`, path)
	}
}

// Copy copies a tree, such as os.DirFS or fstest.MapFS, into a directory of the machine.
func (m *Machine) Copy(dir string, tree fs.FS) {
	m.t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	m.check(errors.Join(writer.AddFS(tree), writer.Close()))
	m.mustPipe(&archive, `mkdir -p "$1"; tar -xmo -C "$1"; chmod -R u+rwX,go+rX "$1"`, dir)
}

func (m *Machine) mustPipe(stdin io.Reader, script string, args ...string) string {
	m.t.Helper()
	result := m.pipe(stdin, script, args...)
	if result.Code != 0 {
		m.t.Fatalf("%s %q: %s", script, args, result)
	}
	return result.Stdout
}

func (m *Machine) pipe(stdin io.Reader, script string, args ...string) Result {
	m.t.Helper()
	var stdout, stderr strings.Builder
	cmd := m.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.check(err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

func (m *Machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("cannot use the machine: %v", err)
	}
}
