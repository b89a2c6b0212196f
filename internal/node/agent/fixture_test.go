package agent_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent"
)

// testdata/state-v1 is a state directory that an agent wrote. It must keep opening: never regenerate it.
func withOldState(t *testing.T) *machine {
	m := newMachine(t)
	check(t, os.CopyFS(m.config.StateDir, os.DirFS("testdata/state-v1")))
	m.config.Dial = unreachable
	return m
}

func unreachable(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("no network")
}

func TestAStateDirectoryOfFormat1StillOpens(t *testing.T) {
	m := withOldState(t)
	status := m.status()
	equal(t, "the hostname", status.Enrollment.Hostname, "web-1")
	equal(t, "the release", status.Release.Version, "v1")
	equal(t, "latched", status.Failing.Latched, true)
	equal(t, "paused by the server", status.Pauses.Server != nil, true)
	equal(t, "the last pass's resources", len(status.LastPass.Resources), 3)
	equal(t, "the drift", must(m.store.Drift())[0].Ref, "File[motd]")
	report, _, err := must(m.store.Outbox()).Next()
	check(t, err)
	equal(t, "queued results", len(report.Results), 3)
	equal(t, "queued drift", len(report.Drift), 1)

	check(t, m.store.SaveServerPause(nil))
	m.start()
	m.awaitFile("etc/app/conf", "12345678901234567890 db not-a-real-secret")
	await(t, "the pass", func() bool {
		return m.status().LastPass.StartedAt.Sub(status.LastPass.StartedAt).Abs() > time.Millisecond
	})
	equal(t, "the paused file", m.read("etc/app/paused"), "")
}

func TestAStateDirectoryThatCannotBeTrustedIsRefused(t *testing.T) {
	for file, test := range map[string]struct{ text, want string }{
		"format":                  {"2\n", "a newer Kedge"},
		"agent/work.json":         {`{"good":`, "work.json"},
		"agent/server-pause.json": {"", "server-pause.json"},
	} {
		m := withOldState(t)
		check(t, os.WriteFile(m.dir.Path(file), []byte(test.text), 0o600))
		if err := agent.Run(t.Context(), m.config); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with a bad %s: %v", file, err)
		}
	}
}
