package host_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

// raceAnEdit has one writer append to the file that an edit has just displaced, as if its open had been slow, while
// another has the new file open with these flags. It returns what became of the edit: nil if they came too late.
func raceAnEdit(t *testing.T, root string, flags int) error {
	h, name := open(t, root), filepath.Join(root, "f")
	must(t, os.WriteFile(name, []byte("old\n"), 0o644))
	old, err := os.OpenFile(name, unix.O_PATH, 0)
	must(t, err)
	defer old.Close()
	found, err := old.Stat()
	must(t, err)
	staged, err := h.Stage("/f", strings.NewReader("old\nedit\n"), host.Attrs{})
	must(t, err)
	staged.OnlyOver(host.Version{Exists: true, Data: []byte("old\n")})

	outcome := make(chan error, 1)
	go func() { outcome <- h.Commit(staged) }()
	for now := found; os.SameFile(now, found); runtime.Gosched() {
		if len(outcome) > 0 {
			must(t, <-outcome)
			return nil
		}
		now, err = os.Stat(name)
		must(t, err)
	}
	second, err := os.OpenFile(name, os.O_WRONLY|flags, 0)
	must(t, err)
	_, err = second.WriteString("second\n")
	must(t, errors.Join(err, second.Close()))
	first, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", old.Fd()), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = first.WriteString("first\n")
	must(t, errors.Join(err, first.Close()))
	return <-outcome
}

func TestTwoRivalWritersBothKeepTheirBytes(t *testing.T) {
	for _, c := range []struct {
		flags int
		cause string
		// lines are in the file, and aside is the version beside it.
		lines []string
		aside string
	}{
		{os.O_APPEND, host.ErrBusy.Error(), []string{"old\n", "first\n", "second\n"}, ""},
		{os.O_TRUNC, "two programs wrote it at once", []string{"old\n", "first\n"}, "second\n"},
	} {
		var root string
		var outcome error
		// The moment lasts some milliseconds, so a busy machine may need many tries to meet it.
		for deadline := time.Now().Add(5 * time.Minute); outcome == nil && time.Now().Before(deadline); {
			root = t.TempDir()
			outcome = raceAnEdit(t, root, c.flags)
		}
		if outcome == nil || !strings.Contains(outcome.Error(), c.cause) {
			t.Fatalf("the edit ends with %v, want %q", outcome, c.cause)
		}
		text, err := os.ReadFile(filepath.Join(root, "f"))
		must(t, err)
		for _, line := range c.lines {
			if strings.Count(string(text), line) != 1 || strings.Contains(string(text), "edit") {
				t.Errorf("the file has %q, want %q", text, c.lines)
			}
		}
		var aside []byte
		if rivals, _ := filepath.Glob(filepath.Join(root, ".kedge-*")); len(rivals) > 0 {
			aside, err = os.ReadFile(rivals[0])
			must(t, err)
		}
		if string(aside) != c.aside {
			t.Errorf("beside the file is %q, want %q", aside, c.aside)
		}
	}
}
