package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestWithTheRealServerAWipedMachineRecoversAloneAndReportsOnce(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Agent("web-1", "staging", "web", func(config *agent.Config) { config.NoWatch = false })
	motdIs := func(want string) func() bool {
		return func() bool { got, _ := os.ReadFile(m.Path("/etc/motd")); return string(got) == want }
	}
	f.Deploy("v1.0.0", sandboxtest.Motd("hello"))
	f.Await("the release", func() bool { return f.Status("v1.0.0").Summary.Applied == 1 })

	f.Check(f.StopServer())
	store := state.In(must(host.OpenState(m.Config.StateDir)))
	for i := range 2 {
		f.Check(m.Stop())
		f.Check(os.RemoveAll(m.Path("/etc")))
		m.Start()
		f.Await("the file", motdIs("hello"))
		f.Await("its record", func() bool { return len(must(store.Drift())) > i })
	}
	f.Check(m.Stop())
	undelivered := t.TempDir()
	outbox := filepath.Join(m.Config.StateDir, "agent", "outbox")
	f.Check(os.CopyFS(undelivered, os.DirFS(outbox)))

	f.Check(f.StartServer(t.Context()))
	for range 2 { // the second time as if the agent had died before it could note the acknowledgement
		m.Start()
		f.Await("the delivery", func() bool { return must(store.Outbox()).Len() == 0 })
		f.Check(m.Stop())
		equal(t, "drift records", len(sandboxtest.Get[[]protocol.Drift](f, protocol.PathDrift)), 2)
		f.Check(os.RemoveAll(outbox))
		f.Check(os.CopyFS(outbox, os.DirFS(undelivered)))
	}
	m.Start()
}

func TestWithTheRealServerAPauseIsConfirmedAndADeletedMachineKeepsConverging(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Agent("web-1", "staging", "web", func(config *agent.Config) { config.NoWatch = false })
	f.Deploy("v1.0.0", sandboxtest.Motd("hello"))
	f.Await("the release", func() bool { return f.Status("v1.0.0").Summary.Applied == 1 })
	path := strings.TrimSuffix(protocol.PathMachines, "/") + "/" + m.UUID
	repaired := func() bool { _, err := os.Stat(m.Path("/etc/motd")); return err == nil }

	sandboxtest.Post[any](f, path+"/config-pause", nil)
	f.Await("the confirmation", func() bool { return sandboxtest.Get[protocol.Machine](f, path).PauseConfirmed })
	f.Check(os.Remove(m.Path("/etc/motd")))
	sandboxtest.Post[any](f, path+"/config-unpause", nil)
	f.Await("the repair", repaired)

	f.Delete(path)
	store := state.In(must(host.OpenState(m.Config.StateDir)))
	f.Await("the complaint", func() bool { return strings.Contains(must(store.Ledger()).SourceProblem, "enrol it again") })
	f.Check(os.Remove(m.Path("/etc/motd")))
	f.Await("the repair", repaired)
}

func TestTheRealServerAnswersAPingWithItsUptime(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Agent("web-1", "staging", "web")
	credentials := must(state.In(must(host.OpenState(m.Config.StateDir))).Credentials())
	old := must(client.NewLink(credentials, m.Config.Dial))
	defer old.Close()
	must(old.Ping(t.Context()))

	f.Check(f.StopServer())
	stopped := time.Now()
	f.Check(f.StartServer(t.Context()))
	if _, err := old.Ping(t.Context()); err == nil {
		t.Error("a link has outlived its connection")
	}
	fresh := must(client.NewLink(credentials, m.Config.Dial))
	defer fresh.Close()
	if uptime := must(fresh.Ping(t.Context())); uptime <= 0 || uptime > time.Since(stopped)+time.Millisecond {
		t.Errorf("the uptime is %v, %v after the stop", uptime, time.Since(stopped))
	}
}
