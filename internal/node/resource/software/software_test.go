package software_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/software"
)

type files = map[string]string

// machine is a root that has the files, and no programs.
func machine(t testing.TB, osRelease string, contents files) *host.Host {
	t.Helper()
	h, err := host.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	write := func(path, content string) {
		if err := h.WriteFile(path, []byte(content), host.Attrs{}); err != nil {
			t.Fatal(err)
		}
	}
	write("/etc/os-release", osRelease)
	for path, content := range contents {
		write(path, content)
	}
	return h
}

type noHistory struct{ resource.Files }

func (noHistory) Keep(*manifest.Resource, ...string) error                                 { return nil }
func (noHistory) Diff(*manifest.Resource, string, *manifest.Content, *resource.Difference) {}

func look(t testing.TB, kind resource.Kind, h *host.Host, r *manifest.Resource) (resource.Difference, error) {
	provider, err := kind.Open(t.Context(), &resource.Env{Host: h, Manifest: &manifest.Manifest{}, Files: noHistory{}})
	if err != nil {
		return resource.Difference{}, err
	}
	return provider.Look(t.Context(), resource.Request{Resource: r})
}

// verdict puts a look in words. A root without programs skips what it would change, with the same reason.
func verdict(difference resource.Difference, err error) string {
	if err != nil {
		return err.Error()
	}
	return "converged " + difference.Reason
}

func stanza(name, arch, status, version string) string {
	return fmt.Sprintf("Package: %s\nStatus: %s\nArchitecture: %s\nVersion: %s\nDescription: text\n Package: decoy\n .\n Version: 0\n\n", name, status, arch, version)
}

func TestDpkgDatabase(t *testing.T) {
	h := machine(t, "ID=linuxmint\nID_LIKE=\"ubuntu debian\"\n", files{
		"/var/lib/dpkg/status": stanza("dpkg", "arm64", "install ok installed", "1.22") +
			stanza("epoch", "all", "hold ok installed", "2:1.0-1") +
			stanza("foreign", "armhf", "install ok installed", "1") +
			stanza("leftover", "arm64", "deinstall ok config-files", "1") +
			stanza("selected", "arm64", "deinstall ok installed", "1") +
			stanza("pending", "arm64", "install ok triggers-pending", "1") +
			stanza("automatic", "all", "install ok installed", "1") +
			stanza("interrupted", "arm64", "install ok installed", "1"),
		"/var/lib/dpkg/updates/0001":   stanza("interrupted", "arm64", "install reinstreq unpacked", "2"),
		"/var/lib/dpkg/updates/tmp.i":  stanza("dpkg", "arm64", "purge ok not-installed", ""),
		"/var/lib/apt/extended_states": "Package: automatic\nArchitecture: arm64\nAuto-Installed: 1\n\nPackage: epoch\nArchitecture: arm64\nAuto-Installed: 0\n",
	})
	for _, c := range []struct {
		want    manifest.Package
		verdict string
	}{
		{manifest.Package{Name: "dpkg:arm64", Version: "0:1.22"}, "converged"},
		{manifest.Package{Name: "dpkg", Version: "1.2"}, "version 1.22 → 1.2"},
		{manifest.Package{Name: "dpkg", Hold: new(true)}, "not held"},
		{manifest.Package{Name: "dpkg:armhf"}, "not installed"},
		{manifest.Package{Name: "decoy"}, "not installed"},
		{manifest.Package{Name: "epoch:all", Version: "1.0-1"}, "converged"},
		{manifest.Package{Name: "epoch", Version: "1:1.0-1"}, "cannot change epoch: it is held"},
		{manifest.Package{Name: "foreign"}, "not installed"},
		{manifest.Package{Name: "foreign:armhf"}, "converged"},
		{manifest.Package{Name: "leftover"}, "not installed"},
		{manifest.Package{Name: "leftover", Absent: true}, "converged"},
		{manifest.Package{Name: "selected"}, "converged"},
		{manifest.Package{Name: "pending"}, "triggers-pending"},
		{manifest.Package{Name: "automatic"}, "not marked as requested"},
		{manifest.Package{Name: "interrupted"}, "half-installed"},
		{manifest.Package{Name: "--purge"}, `"--purge" is not a valid package name`},
		{manifest.Package{Name: "lib*", Absent: true}, `"lib*" is not a valid package name`},
		{manifest.Package{Name: "dpkg", Version: ">= 1"}, `">= 1" is not a valid version`},
	} {
		if got := verdict(look(t, software.Packages(), h, &manifest.Resource{Desired: &c.want})); !strings.HasPrefix(got, c.verdict) {
			t.Errorf("%+v: got %q, want %q", c.want, got, c.verdict)
		}
	}
}

func TestMachinesWithoutAManagerSkip(t *testing.T) {
	for osRelease, want := range map[string]resource.Skip{
		"ID=void":                   "no Package provider supports ID=void",
		"ID=debian":                 "there is no dpkg database",
		"ID=alma\nID_LIKE=\"rhel\"": "rpm cannot be run here",
		"ID=alpine":                 "there is no apk database",
	} {
		_, err := look(t, software.Packages(), machine(t, osRelease, nil), &manifest.Resource{Desired: &manifest.Package{Name: "a"}})
		if got, _ := errors.AsType[resource.Skip](err); got != want {
			t.Errorf("%s: got %v, want %q", osRelease, err, want)
		}
	}
}

func TestBusyFollowsTheLock(t *testing.T) {
	// An open file description's lock conflicts with dpkg's and rpm's kind, also within one process.
	record := func(fd uintptr) error {
		return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	whole := func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX) }
	for _, c := range []struct {
		id, path, manager string
		lock              func(fd uintptr) error
	}{
		{"debian", "/var/lib/dpkg/lock-frontend", "apt", record},
		{"fedora", "/usr/lib/sysimage/rpm/.rpm.lock", "dnf", record},
		{"alpine", "/lib/apk/db/lock", "apk", whole},
	} {
		h := machine(t, "ID="+c.id, files{c.path: ""})
		if got := software.Busy(h); got != "" {
			t.Errorf("%s: a lock file that nobody holds gives %q", c.id, got)
		}
		file, err := os.OpenFile(filepath.Join(h.Root(), c.path), os.O_RDWR, 0)
		if err := errors.Join(err, c.lock(file.Fd())); err != nil {
			t.Fatal(err)
		}
		if got := software.Busy(h); got != c.manager {
			t.Errorf("%s: a held lock gives %q", c.id, got)
		}
		file.Close()
	}
}

// BenchmarkQuietLook is what packages cost a pass on a Debian server: 600 are installed, and 20 declared.
func BenchmarkQuietLook(b *testing.B) {
	status := stanza("dpkg", "amd64", "install ok installed", "1")
	for i := range 600 {
		status += strings.TrimSuffix(stanza(fmt.Sprint("p", i), "amd64", "install ok installed", "1"), "\n") + strings.Repeat(" "+strings.Repeat("x", 60)+"\n", 14) + "\n"
	}
	h := machine(b, "ID=debian", files{"/var/lib/dpkg/status": status})
	for b.Loop() {
		provider, _ := software.Packages().Open(b.Context(), &resource.Env{Host: h})
		for i := range 20 {
			request := resource.Request{Resource: &manifest.Resource{Desired: &manifest.Package{Name: fmt.Sprint("p", i*30)}}}
			if got := verdict(provider.Look(b.Context(), request)); got != "converged " {
				b.Fatal(got)
			}
		}
	}
}
