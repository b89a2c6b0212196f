package native_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"kedge/internal/node/engine"
)

// TestExec runs on the live machine, in a temporary directory that stands for DIR.
func TestExec(t *testing.T) {
	for name, test := range map[string]struct{ documents, report, disk string }{
		"creates": {
			`Exec[e] {command: 'echo $WORD $LC_ALL >> made', cwd: DIR, env: {WORD: hi}, creates: DIR/made}`,
			"Exec[e] update converged: DIR/made is missing", `made 0644 "hi C\n"`,
		},
		"unless": {
			`Exec[e] {command: 'echo >> DIR/made', unless: [test, -e, DIR/made]}`,
			"Exec[e] update converged: its unless fails", `made 0644 "\n"`,
		},
		"every guard must agree": {
			`Exec[e] {command: [touch, DIR/made], creates: DIR/made, onlyIf: "false"}`, "Exec[e] none converged", "",
		},
		"runOn fires once for two changes": {
			`File[a] {path: DIR/a}
			File[b] {path: DIR/b}
			Exec[e] {command: 'echo >> DIR/ran', runOn: ["File[*]"]}`,
			`File[a] create converged: DIR/a is missing
			File[b] create converged: DIR/b is missing
			Exec[e] update converged: what it runs on has changed`,
			`a 0644 ""
			b 0644 ""
			ran 0644 "\n"`,
		},
		"no effect": {
			`Exec[e] {command: "true", creates: DIR/made}`,
			"Exec[e] update failed: it still differs after the change: DIR/made is missing", "",
		},
		"failure": {
			`Exec[e] {command: "echo no luck >&2; exit 3", creates: DIR/made}`,
			"Exec[e] update failed: /bin/sh exited with status 3: no luck", "",
		},
		"timeout": {
			`Exec[e] {command: "sleep 600", creates: DIR/made, timeout: 50ms}`,
			"Exec[e] update failed: cannot run /bin/sh: it timed out after 50ms", "",
		},
		"a guard that is killed is no answer": {
			`Exec[e] {command: [touch, DIR/made], unless: "kill -KILL $$"}`,
			"Exec[e] none failed: cannot evaluate unless: cannot run /bin/sh: signal: killed", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, dir := machineAt(t, "/"), t.TempDir()
			program := m.program(strings.ReplaceAll(test.documents, "DIR", dir))
			expect(t, "the report", strings.ReplaceAll(report(m.run(program, engine.Options{})), dir, "DIR"), test.report)
			m.run(program, engine.Options{})
			expect(t, "the disk", list(t, dir), test.disk)
		})
	}
}

func TestPlanWithoutExecutionRunsNothing(t *testing.T) {
	m, dir := machineAt(t, "/"), t.TempDir()
	program := m.program(strings.ReplaceAll(`
		Exec[e] {command: "true", unless: [touch, DIR/guard]}
		Check[c] {command: [touch, DIR/check]}`, "DIR", dir))
	expect(t, "the report", report(m.run(program, engine.Options{Plan: true, NoExecution: true})), `
		Exec[e] skip skipped: its guard is a command, and this plan runs none
		Check[c] skip skipped: this plan runs no probe`)
	expect(t, "the disk", list(t, dir), "")
}

func TestCheckRetriesUntilItPasses(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case r.URL.Path == "/starting" && requests.Add(1) < 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, "all is well")
		}
	}))
	defer server.Close()
	m, address := machineAt(t, "/"), strings.NewReplacer("URL", server.URL, "ADDRESS", server.Listener.Addr().String())
	expect(t, "the report", report(m.apply(address.Replace(`
		Check[command] {command: "true"}
		Check[moved] {http: "URL/moved", status: 302}
		Check[starting] {http: "URL/starting", contains: well}
		Check[tcp] {tcp: "ADDRESS"}`))), `
		Check[command] none converged
		Check[moved] none converged
		Check[starting] none converged
		Check[tcp] none converged`)

	failing := m.program(address.Replace(`
		Check[body] {http: "URL/", contains: sick}
		Check[status] {http: "URL/", status: 204}`))
	expect(t, "the plan", report(m.run(failing, engine.Options{Plan: true})), address.Replace(`
		Check[body] none failed: the answer of URL/ lacks "sick"
		Check[status] none failed: URL/ answered 200, not 204`))
	if got := report(m.apply(`Check[never] {command: "false", timeout: 100ms}`)); !strings.Contains(got, "failed: it did not pass within 100ms") {
		t.Error(got)
	}
}

func TestPlanLeavesChecksUntilAfterTheChanges(t *testing.T) {
	m, dir := machineAt(t, "/"), t.TempDir()
	program := m.program(`File[f] {path: ` + dir + "/f}\n" + `Check[c] {command: [test, -e, ` + dir + `/f]}`)
	expect(t, "the reason", m.run(program, engine.Options{Plan: true}).Resources[1].Reason, "it runs after the changes")
}

func TestPlanExpectsAnOwnerThatAnEarlierStepMayMake(t *testing.T) {
	m, dir := machineAt(t, "/"), t.TempDir()
	const owned = `File[f] {path: DIR/f, owner: not-here-yet}`
	plan := func(documents string) string {
		pass := m.run(m.program(strings.ReplaceAll(documents, "DIR", dir)), engine.Options{Plan: true})
		return string(pass.Resources[len(pass.Resources)-1].State)
	}
	expect(t, "alone", plan(owned), "failed")
	expect(t, "after a command", plan(`Exec[e] {command: "false", creates: DIR/x}`+"\n"+owned+`, requires: ["Exec[e]"]`), "drifted")
}
