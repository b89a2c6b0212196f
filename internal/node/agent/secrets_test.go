package agent_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestWithTheRealServerOnlyWhatASecretFlowsIntoIsPrivateAndRefsStayKeys(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	sandboxtest.Post[any](f, protocol.PathSecrets, map[string]any{"name": "user", "value": "postgres"})
	f.Patch(protocol.PathAccount, map[string]any{"config_values": map[string]any{"user": "{{ secrets.user }}", "engine": "postgresql"}})
	m := f.Agent("db-1", "staging", "web", func(config *agent.Config) { config.NoWatch = false })
	f.Deploy("v1.0.0", sandboxtest.Native(
		"type: File\nname: part\ndesired: {path: /part, content: '{{ slice values.user 0 4 }}'}",
		"type: File\nname: postgresql-conf\ndesired: {path: /conf, content: '{{ values.engine }}'}",
	))
	f.Await("the release", func() bool { return f.Status("v1.0.0").Summary.Applied == 1 })
	equal(t, "the mode of a part of the secret", must(os.Stat(m.Path("/part"))).Mode(), fs.FileMode(0o600))
	equal(t, "the mode of its look-alike", must(os.Stat(m.Path("/conf"))).Mode(), fs.FileMode(0o644))

	f.Check(os.Remove(m.Path("/conf")))
	store := state.In(must(host.OpenState(m.Config.StateDir)))
	f.Await("the repair", func() bool { return len(must(store.Drift())) > 0 })
	record := must(store.Drift())[0]
	equal(t, "the ref", record.Ref, "File[postgresql-conf]")
	equal(t, "the diff shows the secret's text", strings.Contains(record.Diff, "postgres"), false)
}
