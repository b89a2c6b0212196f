package ansible_test

import (
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/ansible"
	"kedge/internal/node/engine/external/externaltest"
	"kedge/internal/protocol"
)

func scripted(t *testing.T, script string) (engine.Engine, engine.Input) {
	machine, state := externaltest.Machine(t, t.TempDir())
	return ansible.New(machine, state, externaltest.Script(t, script)), engine.Input{Host: "web-1", Dir: externaltest.Dir(t, map[string]string{"site.yml": ""})}
}

func TestSuccessNeedsAWholeReportAndStatusZero(t *testing.T) {
	const (
		task = `echo 'kedge-report {"task": "a", "module": "ping", "status": "ok"}'; `
		done = `echo 'kedge-report {"status": "done"}'; `
	)
	for script, want := range map[string]string{
		task:                             "ended without a report",
		task + done + "exit 4":           "status 4: it gave no reason",
		task + "echo 'kedge-report {'":   "cannot read the report",
		task + done + "kill -KILL $$":    "killed",
		task + "echo ERROR >&2; exit 1 ": "status 1: ERROR",
	} {
		subject, input := scripted(t, script)
		pass := externaltest.Pass(t, subject, input, engine.Options{})
		externaltest.Expect(t, pass, protocol.OutcomeFailed, "ping[a] none converged", "ansible-playbook none failed")
		if reason := pass.Resources[1].Reason; !strings.Contains(reason, want) {
			t.Errorf("got %q, want %q", reason, want)
		}
	}
}

func TestRefusesKeysThatAnsibleWouldInterpret(t *testing.T) {
	for _, values := range []string{`{"a": [{"{{ 7*7 }}": 1}]}`, `{"a": {"__ansible_vault": "x"}}`, `{"kedge_facts": {}}`} {
		subject, input := scripted(t, "")
		input.Values = externaltest.Values(t, values)
		if _, err := subject.Load(t.Context(), input); err == nil || !strings.Contains(err.Error(), "rename it") {
			t.Errorf("%s: got %v", values, err)
		}
	}
}
