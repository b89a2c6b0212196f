//go:build linux

package operator_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kedge/internal/sandbox/sandboxtest"
)

// atTerminal runs a command on a real terminal, types keys once it shows prompt, and returns the screen.
func atTerminal(f *sandboxtest.Fleet, line, prompt, keys string) (string, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	f.Check(err)
	defer master.Close()
	f.Check(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	f.Check(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	f.Check(err)
	cmd := exec.CommandContext(f.T.Context(), "kedge", strings.Fields(line)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = tty, tty, tty, append(os.Environ(), "TERM=xterm", "NO_COLOR=1")
	f.Check(cmd.Start())
	f.Check(tty.Close())

	var screen strings.Builder
	for !strings.Contains(screen.String(), prompt) {
		if _, err := io.CopyN(&screen, master, 1); err != nil {
			f.T.Fatalf("kedge %s ended without asking:\n%s", line, &screen)
		}
	}
	if strings.Contains(prompt, "not shown") {
		f.Await("the echo to stop", func() bool {
			mode, err := unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)
			return err == nil && mode.Lflag&unix.ECHO == 0
		})
	}
	_, err = master.WriteString(keys)
	f.Check(err)
	_, _ = io.Copy(&screen, master) // it ends with an error, when the command does
	return screen.String(), cmd.Wait()
}

func TestAtATerminal(t *testing.T) {
	f := sandboxtest.Standard(t)
	logIn(t, f, f.Login.Server)
	f.Check(os.WriteFile(f.Agent("web-1", "staging", "web").Path("/plain"), nil, 0o644)) // no file can be made below it
	f.Agent("web-2", "prod", "web")
	must(t, "account set --set word=one --set dir=/etc --wait")
	f.Tag("v1.0.0", sandboxtest.Native("type: File\nname: motd\ndesired: {path: /etc/motd, content: '{{ values.word }}'}",
		"type: File\nname: shop\ndesired: {path: '{{ values.dir }}/shop.conf', content: shop}"))
	for _, step := range []struct {
		line, prompt, keys, want string
		fails                    bool
	}{
		{"secret set db", "not shown", "hunter2\nmore\n", "only one line", true},
		{"secret set db", "not shown", "hunter2\n", "Created the secret db", false},
		{"secret delete db", "[y/N]", "\n", "not confirmed", true},
		{"secret delete db", "[y/N]", "y\n", "Deleted the secret db", false},
		{"deploy v1.0.0 --preview", "Roll out v1.0.0? [y/N]", "n\n", "not confirmed", true},
		{"deploy v1.0.0 --preview", "2 machines: File[motd] would be created", "yes\n", "v1.0.0 is complete", false},
		{"env set prod --set word=two --preview", "Make the edit? [y/N]", "n\n", "not confirmed", true},
		{"env set prod --set word=two --preview", "1 machine: File[motd] would change", "y\n", "is complete after", false},
		{"env set prod --set word=three --no-wait", "Started change", "", "follows it", false},
		{"env set staging --set dir=/plain", "Following change", "", "is halted", true},
		{"change undo", "(environment staging: dir)? [y/N]", "n\n", "not confirmed", true},
		{"change undo", "[y/N]", "y\n", "Undid change", false},
	} {
		screen, err := atTerminal(f, step.line, step.prompt, step.keys)
		if (err != nil) != step.fails || !strings.Contains(screen, step.want) || strings.Contains(screen, "hunter2") {
			t.Fatalf("kedge %s, then %q: %v\n%s", step.line, step.keys, err, screen)
		}
	}
}
