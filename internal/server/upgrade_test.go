//go:build system

package server_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

func TestAnUpgradeFromTheLastReleaseInMidRollout(t *testing.T) {
	t.Parallel()
	released, current := buildReleased(t), buildPrograms(t, "../..")
	for name, database := range map[string]func(testing.TB) string{
		"sqlite":     func(testing.TB) string { return "" },
		"postgresql": func(t testing.TB) string { return postgrestest.For(t).Database(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := upgrade{installation: install(t, released, database(t))}
			u.rollOutHalfway(released)
			u.replaceServer(current)
			u.finishRollout()
			u.operator = current
			u.makeChanges()
		})
	}
}

// upgrade is an installation whose agents stay those of the last release.
type upgrade struct {
	*installation
	machines []*sandbox.Machine
}

// everyLayer writes a value of each kind to the motd, and a second file into the directory that a value names.
func everyLayer(version string) sandboxtest.Files {
	return sandboxtest.Native(
		"type: File\nname: motd\ndesired:\n  path: /etc/motd\n  mode: '0644'\n  content: '"+version+
			" {{ values.greeting }} {{ values.tier }} {{ values.ring }} {{ values.size }} {{ values.own }} {{ labels.rack }} {{ values.dsn }} {{ secrets.key }}'",
		"type: File\nname: shop\ndesired: {path: '{{ values.dir }}/shop.conf', mode: '0644', content: shop}",
	)
}

// rollOutHalfway leaves v1.1.0 in prod, with one machine settling, one queued behind it and one paused.
func (u *upgrade) rollOutHalfway(released programs) {
	u.run(`kedge account set --set greeting=hello --set size=0.50 --set own=none --set dir=/etc --set 'dsn={{ secrets.db }}@{{ vars.zone }}'
		kedge var set zone zürich
		echo first-password | kedge secret set db; echo second-password | kedge secret set db; echo first-key | kedge secret set key
		kedge env create staging --set tier=staging; kedge env create prod --set tier=prod
		kedge ring create web --ladder 0s:100 --set ring=web; kedge ring create db --ladder 0s:100 --set ring=db
		kedge role create cache --set size=12345678901234567890
		kedge token create reader; echo https://127.0.0.1:1/hook | kedge webhook create --events release.yanked`)
	for _, m := range [][3]string{{"web-0", "staging", "web"}, {"web-1", "prod", "web"}, {"web-2", "prod", "web"}, {"db-1", "prod", "db"}} {
		u.machines = append(u.machines, u.agent(released, m[0], m[1], m[2]))
		u.run("kedge machine set " + m[0] + " --label rack=r1")
	}
	u.Tag("v1.0.0", everyLayer("v1.0.0"))
	u.Tag("v1.1.0", everyLayer("v1.1.0"))
	u.run(`kedge machine set web-0 --roles cache --set own=mine
		kedge deploy v1.0.0 --preview --yes --timeout 1m
		kedge env set prod --requires-approval
		kedge machine pause db-1 --reason 'a new disk' --wait 1m
		kedge deploy v1.1.0 --no-wait`)
	u.Await("the gate", func() bool { return u.Status("v1.1.0").Summary.AwaitingApproval })
	u.run(`kedge ring set web --max-in-flight 1 --min-settle 1h; kedge rollout approve v1.1.0`)
	u.Await("one machine of prod to settle", func() bool {
		summary := u.Status("v1.1.0").Summary
		return summary.Applied == 2 && summary.Queued == 1 && summary.Paused == 1
	})
}

// traces says, for each machine, what a pass that it should not have made would alter.
func (u *upgrade) traces() string {
	var traces strings.Builder
	for _, m := range u.machines {
		fmt.Fprintf(&traces, "\n%s: %d passes, %q, written at %v", m.Hostname, len(results(u.fleet, m.Hostname)), motd(m), written(u.fleet, m))
	}
	return traces.String()
}

func (u *upgrade) replaceServer(current programs) {
	traces, before := u.traces(), answers(u.fleet)
	for _, m := range before[protocol.PathMachines].([]any) {
		delete(m.(body), "last_seen_at")
		delete(m.(body), "is_online")
	}
	u.server.Kill()
	u.API.Close()
	u.server.Program = current.path("kedge-server")
	u.Check(u.server.Start())
	holds(u.t, "after the upgrade", answers(u.fleet), before)
	equal(u.t, "changes after the upgrade", len(sandboxtest.Get[[]protocol.Change](u.fleet, protocol.PathChanges)), 0)

	// A preview comes in the same answer as work. The second round shows that each agent has dealt with the first.
	for range 2 {
		contains(u.t, "the preview", u.run(`kedge release preview v1.1.0 --timeout 1m`), "3 of 4 answered")
	}
	equal(u.t, "the machines after the upgrade", u.traces(), traces)
}

// finishRollout also shows that the upgrade caused no late pass, and that drift is still repaired and reported.
func (u *upgrade) finishRollout() {
	u.run(`kedge ring set web --max-in-flight 0 --min-settle 0s; kedge machine unpause db-1; kedge rollout watch --timeout 1m`)
	for _, m := range u.machines[:3] {
		equal(u.t, m.Hostname+"'s passes", len(results(u.fleet, m.Hostname)), 2)
	}
	const want = "v1.1.0 hello staging web 12345678901234567890 mine r1 second-password@zürich first-key"
	canary := u.machines[0]
	equal(u.t, "the motd", motd(canary), want)
	u.Await("the drift to be reported", func() bool {
		if motd(canary) == want { // again and again, since a watch is set a moment after the pass
			u.Check(os.WriteFile(canary.Path("/etc/motd"), []byte("by hand"), 0o644))
		}
		return len(sandboxtest.Get[[]protocol.Drift](u.fleet, protocol.PathDrift)) > 0
	})
	awaitMotd(u.fleet, canary, want)
}

func (u *upgrade) makeChanges() {
	u.run(`kedge env set prod --requires-approval=false
		kedge account set --set greeting=moin --preview --yes --timeout 1m
		kedge var set zone bern --timeout 1m
		echo third-password | kedge secret set db --now --timeout 1m
		echo prod-key | kedge secret set key --env prod --timeout 1m
		kedge machine set db-1 --roles cache --label rack=r2 --timeout 1m`)
	want := []string{
		"v1.1.0 moin staging web 12345678901234567890 mine r1 third-password@bern first-key",
		"v1.1.0 moin prod web 0.50 none r1 third-password@bern prod-key",
		"v1.1.0 moin prod web 0.50 none r1 third-password@bern prod-key",
		"v1.1.0 moin prod db 12345678901234567890 none r2 third-password@bern prod-key",
	}
	var before []syscall.Timespec
	for i, m := range u.machines {
		equal(u.t, m.Hostname+"'s motd", motd(m), want[i])
		before = append(before, written(u.fleet, m))
	}

	u.Check(os.WriteFile(u.machines[0].Path("/plain"), nil, 0o644)) // no file can be made below it
	printed, err := u.command(`kedge account set --set dir=/plain --set greeting=oops --timeout 1m`).CombinedOutput()
	if err == nil || !strings.Contains(string(printed), "is halted") {
		u.t.Fatalf("a bad value did not halt: %v\n%s", err, printed)
	}
	u.run(`kedge change undo`)
	u.Await("the canary to be healthy", func() bool { return machine(u.fleet, "web-0").HostState == protocol.HostConverged })
	for i, m := range u.machines {
		awaitMotd(u.fleet, m, want[i])
		equal(u.t, m.Hostname+" was written to", written(u.fleet, m) != before[i], i == 0)
	}
}

// written is when the motd was last replaced.
func written(f *fleet, m *sandbox.Machine) syscall.Timespec {
	var stat syscall.Stat_t
	f.Check(syscall.Stat(m.Path("/etc/motd"), &stat))
	return stat.Ctim
}
