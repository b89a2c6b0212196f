//go:build system

package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// DiskDir is the one directory of a machine that lies on a real disk, in TMPDIR. All else is in memory.
const DiskDir = "/mnt/disk"

// keeper runs one container, in a mount namespace and a cgroup of its own, until its standard input
// closes. That also happens when the test is killed, so nothing is ever left behind.
const keeper = `
lower=$1 scratch=$2 cgroup=$3
shift 3
trap '
	echo 1 >"$cgroup/cgroup.kill"
	until find "$cgroup" -depth -type d -delete 2>/dev/null; do sleep 0.05; done
	umount -l "$scratch/memory"; rm -rf --one-file-system "$scratch"' EXIT
trap '' PIPE
trap exit TERM
cd "$scratch"
mkdir "$cgroup" memory disk
mount -t tmpfs -o mode=755 tmpfs memory
mount -t tmpfs tmpfs /run
mkdir memory/upper memory/work memory/root
mount -t overlay overlay -o "lowerdir=$lower,upperdir=memory/upper,workdir=memory/work" memory/root
set +e
{
	sh -euc 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$cgroup" \
		unshare --cgroup --pid --fork --mount-proc sh -euc '` + onlyUnifiedCgroups + `; "$@"; exit' sh \
		systemd-nspawn --quiet --register=no --keep-unit --private-network --console=passive --link-journal=no \
		--resolv-conf=off --timezone=off --machine=testbed --directory=memory/root --bind="$scratch/disk:` + DiskDir + `" "$@"
	[ $? -gt 128 ] || kill $$
} &
read -r _
`

// onlyUnifiedCgroups hides the older hierarchies, in which containers would share their cgroups.
const onlyUnifiedCgroups = `umount -R /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup`

// boot starts a container, and waits until it can be entered.
func (m *Machine) boot(image *Image) error {
	lower, err := image.layers()
	if err != nil {
		return err
	}
	hierarchy, err := ownCgroup()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "kedge-testbed-")
	if err != nil {
		return err
	}
	cgroup := filepath.Join(hierarchy, filepath.Base(scratch))
	first, leaf, start := "sleep", "payload", []string{"--as-pid2", "sleep", "infinity"}
	if image.Systemd {
		first, leaf, start = "systemd", "payload/init.scope", []string{"--boot"}
	}
	cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-euc", keeper, "keeper", lower, scratch, cgroup}, start...)...)
	cmd.Env = append([]string{"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1"}, environment...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // outlives a signal to the test's process group
	var log bytes.Buffer
	cmd.Stderr = &log
	leash, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	running, ended := context.WithCancel(context.Background())
	go func() { _ = cmd.Wait(); ended() }() // the keeper's status is that of read
	stop := func() { leash.Close(); <-running.Done() }
	m.t.Cleanup(stop)

	m.cgroup = filepath.Join(cgroup, leaf)
	poll(func() bool { m.pid = processNamed(m.cgroup, first); return m.pid != 0 || running.Err() != nil })
	if m.pid == 0 {
		stop()
		return fmt.Errorf("it did not start: %s", &log)
	}
	return nil
}

// ownCgroup is the directory of this process in the unified hierarchy.
func ownCgroup() (string, error) {
	mounts, err := exec.Command("findmnt", "--noheadings", "--first-only", "--types=cgroup2", "--output=TARGET").Output()
	if err != nil {
		return "", errors.New("no cgroup2 file system is mounted")
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	_, path, _ := strings.Cut("\n"+string(memberships), "\n0::")
	return filepath.Join(strings.TrimSpace(string(mounts)), strings.TrimSpace(path)), err
}

// processNamed finds a member of a cgroup, or returns 0.
func processNamed(cgroup, name string) int {
	members, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs")) // the cgroup may not be there yet
	for member := range strings.FieldsSeq(string(members)) {
		if comm, _ := os.ReadFile("/proc/" + member + "/comm"); string(comm) == name+"\n" {
			pid, _ := strconv.Atoi(member)
			return pid
		}
	}
	return 0
}

// poll reports whether a condition came true within a time that even a loaded machine does not need.
func poll(condition func() bool) bool {
	deadline := time.Now().Add(90 * time.Second)
	for pause := 10 * time.Millisecond; !condition(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
