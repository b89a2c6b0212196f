package host_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, root string) *host.Host {
	h, err := host.Open(root)
	must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func TestPathsStayInTheRoot(t *testing.T) {
	outside, h := t.TempDir(), open(t, t.TempDir())
	must(t, os.WriteFile(filepath.Join(outside, "secret"), nil, 0o644))
	must(t, h.Symlink("/absolute", outside, host.Attrs{}))
	must(t, h.Symlink("/relative", "../"+filepath.Base(outside), host.Attrs{}))
	for _, dir := range []string{"/absolute", "/relative", "/../" + filepath.Base(outside)} {
		if _, err := h.ReadFile(dir + "/secret"); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("reading through %s: %v", dir, err)
		}
		must(t, h.WriteFile(dir+"/new", nil, host.Attrs{}))
		must(t, h.RemoveAll(dir+"/secret"))
	}
	if names, _ := filepath.Glob(outside + "/*"); len(names) != 1 || filepath.Base(names[0]) != "secret" {
		t.Errorf("outside the root: %q", names)
	}
}

func TestDoubtfulPathsAreErrors(t *testing.T) {
	h := open(t, t.TempDir())
	must(t, h.Symlink("/loop", "loop", host.Attrs{}))
	must(t, h.Symlink("/open/link", "/", host.Attrs{}))
	must(t, os.Chmod(filepath.Join(h.Root(), "open"), 0o777))
	must(t, unix.Mkfifo(filepath.Join(h.Root(), "pipe"), 0o644))
	for name, cause := range map[string]string{"/loop": "too many levels", "/open/link/x": "anyone can replace /open/link", "/pipe": "not a regular file"} {
		if _, err := h.ReadFile(name); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEmptyRootIsNotTheWorkingDirectory(t *testing.T) {
	if h, err := host.Open(""); err == nil {
		t.Errorf("it opened %s", h.Root())
	}
}

func TestModesIgnoreTheUmask(t *testing.T) {
	h := open(t, t.TempDir())
	defer syscall.Umask(syscall.Umask(0o077))
	must(t, h.WriteFile("/parent/file", nil, host.Attrs{}))
	state, err := host.OpenState(filepath.Join(h.Root(), host.SystemStateDir))
	must(t, err)
	must(t, state.Create())
	for name, want := range map[string]string{"/parent": "0755", "/parent/file": "0644", "/var": "0755", host.SystemStateDir: "0700"} {
		if info, _ := h.Lstat(name); info.Mode.String() != want {
			t.Errorf("%s has mode %s", name, info.Mode)
		}
	}
}

func TestFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	h, name := open(t, t.TempDir()), "/"+strings.Repeat("n", 255)
	_, err := h.Stage(name, strings.NewReader("left by a killed pass"), host.Attrs{})
	must(t, err)
	must(t, h.WriteFile(name, []byte("old"), host.Attrs{}))
	if _, err := h.Stage(name, iotest.TimeoutReader(strings.NewReader("new")), host.Attrs{}); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("staging: %v", err)
	}
	names, _ := h.List("/")
	if data, _ := h.ReadFile(name); string(data) != "old" || len(names) != 1 {
		t.Errorf("%q among %q", data, names)
	}
}

func TestAccountsComeFromTheRoot(t *testing.T) {
	h := open(t, t.TempDir())
	if _, err := h.User(t.Context(), "daemon"); !errors.Is(err, host.ErrUnknownAccount) {
		t.Errorf("the machine's own user was found: %v", err)
	}
	must(t, h.WriteFile("/etc/passwd", []byte("# comment\n\n+::::::\ndaemon:x:77:78::/home/d:/bin/sh\r\ndaemon:x:1:1:::"), host.Attrs{}))
	h.Forget()
	for _, name := range []string{"daemon", "77"} {
		if user, err := h.User(t.Context(), name); user != (host.Account{Name: "daemon", ID: 77, GID: 78, Home: "/home/d"}) {
			t.Errorf("%s: %+v, %v", name, user, err)
		}
	}
}

func TestFactsComeFromTheRoot(t *testing.T) {
	h := open(t, t.TempDir())
	must(t, h.WriteFile("/usr/lib/os-release", []byte("#ID=no\r\nID='rocky'\r\nID_LIKE=\"rhel fedora\"\r\nVERSION_ID=9.4"), host.Attrs{}))
	must(t, h.Symlink("/etc/os-release", "../usr/lib/os-release", host.Attrs{}))
	if facts := h.Facts(); facts["os_id"] != "rocky" || facts["os_version"] != "9.4" || facts["os_codename"] != nil || len(h.OSRelease().Like) != 2 {
		t.Errorf("%v, %+v", facts, h.OSRelease())
	}
}

func TestSecretLosesOnlyTheLineEndingThatAnEditorAdds(t *testing.T) {
	dir := t.TempDir()
	for saved, want := range map[string]string{"a": "a", "a b \n": "a b ", "a\r\n": "a", "-key-\nabc\n": "-key-\nabc\n", "\xff\x01\n": "\xff\x01\n"} {
		must(t, os.WriteFile(filepath.Join(dir, "name"), []byte(saved), 0o600))
		if got, err := host.Secrets(dir)("name"); got != want {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
	if _, err := host.Secrets(filepath.Join(dir, "below"))("../name"); err == nil {
		t.Error("a name led out of the directory")
	}
}

func shell(script string) host.Command { return host.Command{Args: []string{"sh", "-c", script}} }

func TestCommandGetsAFixedWorld(t *testing.T) {
	t.Setenv("LANGUAGE", "en_GB")
	output, err := open(t, "/").Run(t.Context(), shell(`cat; echo "$LANGUAGE$LC_ALL $PWD"`))
	if string(output.Stdout) != "C /\n" {
		t.Errorf("%q, %v", output.Stdout, err)
	}
}

func TestMissingWorkingDirectoryIsNamed(t *testing.T) {
	command := shell("true")
	command.Dir = filepath.Join(t.TempDir(), "missing")
	if _, err := open(t, "/").Run(t.Context(), command); err == nil || !strings.Contains(err.Error(), command.Dir) {
		t.Errorf("got %v", err)
	}
}

func TestOutputIsCutAtALine(t *testing.T) {
	command := shell("echo one; echo secret")
	command.MaxOutput = 7
	if output, err := open(t, "/").Run(t.Context(), command); string(output.Stdout) != "one\n" || !output.Truncated {
		t.Errorf("%+v, %v", output, err)
	}
}

func TestBackgroundChildDoesNotHoldACommand(t *testing.T) {
	t.Parallel()
	output, err := open(t, "/").Run(t.Context(), shell("sleep 600 & echo $!"))
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(output.Stdout)))
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestCancellingKillsTheWholeGroupUnlessItMustFinish(t *testing.T) {
	for finish, want := range map[bool]string{false: "", true: "finished\n"} {
		pipe := filepath.Join(t.TempDir(), "pipe")
		must(t, unix.Mkfifo(pipe, 0o600))
		ctx, cancel := context.WithCancel(t.Context())
		command := shell("(sleep 600; :) > " + pipe + " & wait")
		if command.Finish = finish; finish {
			command.Args = shell("exec > " + pipe + "; sleep 0.1; echo finished").Args
		}
		var running sync.WaitGroup
		running.Go(func() {
			if _, err := open(t, "/").Run(ctx, command); (err == nil) != finish {
				t.Errorf("finish is %t: %v", finish, err)
			}
		})
		// Opening waits for the child to start, and the pipe ends when the last process that has it does.
		reader, err := os.Open(pipe)
		must(t, err)
		cancel()
		must(t, reader.SetDeadline(time.Now().Add(time.Minute)))
		if got, err := io.ReadAll(reader); err != nil || string(got) != want {
			t.Errorf("finish is %t: %q, %v", finish, got, err)
		}
		running.Wait()
		reader.Close()
	}
}

func TestStateOfARootDoesNotFollowALinkOutOfIt(t *testing.T) {
	h := open(t, t.TempDir())
	must(t, h.Symlink(host.SystemStateDir+"/kept", t.TempDir(), host.Attrs{}))
	if dir, err := h.DefaultStateDir(); err == nil {
		t.Errorf("the state is in %s", dir)
	}
}

func TestStateIsLockedVersionedAndMadeOnlyByAWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	state, err := host.OpenState(dir)
	must(t, err)
	if found, err := state.Read("x", new(int)); found || err != nil || open(t, "/").Exists(dir) {
		t.Errorf("reading found %t: %v", found, err)
	}
	for range 2 {
		unlock, err := state.Lock()
		must(t, err)
		if _, err := state.Lock(); !errors.Is(err, host.ErrLocked) {
			t.Errorf("a second lock: %v", err)
		}
		unlock()
	}
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := state.Write("a/b", i); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	must(t, state.Write("format", 2))
	if _, err := host.OpenState(dir); err == nil || !strings.Contains(err.Error(), "a newer Kedge") {
		t.Errorf("a newer format: %v", err)
	}
}
