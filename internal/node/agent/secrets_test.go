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

func TestAResetLeavesNoSecretInTheStateDirectory(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse"
	f := sandboxtest.Standard(t)
	sandboxtest.Post[any](f, protocol.PathSecrets, map[string]any{"name": "word", "value": secret})
	m := f.Agent("db-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Native(
		"type: Setting\nname: s\ndesired: {path: /settings, format: env, set: {WORD: '{{ secrets.word }}'}}",
		"type: Block\nname: b\ndesired: {path: /blocks, content: '{{ secrets.word }}'}",
		"type: File\nname: plain\ndesired: {path: /plain, content: text}",
	))
	f.Await("the release", func() bool { return f.Status("v1.0.0").Summary.Applied == 1 })
	f.Check(m.Stop())
	holding := func(text string) (names string) {
		dir := os.DirFS(m.Config.StateDir)
		check(t, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(string(must(fs.ReadFile(dir, name))), text) {
				names += name + " "
			}
			return err
		}))
		return names
	}
	equal(t, "the records have it at first", strings.Contains(holding(secret), "inventory"), true)

	check(t, agent.Reset(m.Config))
	equal(t, "the files with the secret", holding(secret), "")
	equal(t, "the other records stay", strings.Contains(holding("File[plain]"), "inventory"), true)
}
