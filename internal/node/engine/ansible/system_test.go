//go:build system

package ansible_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/ansible"
	"kedge/internal/node/engine/external/externaltest"
	"kedge/internal/protocol"
)

// realAnsible prepares a playbook that may change only the directory in the variable target.
func realAnsible(t *testing.T, playbook, values string) (engine.Engine, engine.Input, string) {
	t.Parallel()
	machine, state := externaltest.Machine(t, "/")
	input := engine.Input{
		Host: "db-001", Values: externaltest.Values(t, values), Facts: externaltest.Values(t, `{"ring": "db", "roles": ["pg-main"]}`),
		Dir: externaltest.Dir(t, map[string]string{
			"site.yml": playbook, "app.j2": "workers {{ workers }}\n", "values.j2": "{{ {'data': data, 'facts': kedge_facts} | to_json }}",
			"ansible.cfg": "[defaults]\nstdout_callback = minimal\ngathering = explicit\nforce_color = true\nhome = " + t.TempDir(),
		}),
	}
	target := t.TempDir()
	input.Values["target"] = target
	return ansible.New(machine, state, ""), input, target
}

func TestPlanApplyAndConverge(t *testing.T) {
	subject, input, target := realAnsible(t, `
- hosts: db:&pg-main
  tasks:
    - {name: config, template: {src: app.j2, dest: "{{ target }}/app.conf"}, notify: restart}
    - {name: elsewhere, command: "false", when: kedge_facts.ring == "web"}
  handlers:
    - {name: restart, command: "touch {{ target }}/restarted"}
`, `{"workers": 4}`)
	unwanted := "command[elsewhere] none converged"
	plan := externaltest.Pass(t, subject, input, engine.Options{Plan: true})
	externaltest.Expect(t, plan, protocol.OutcomeDrifted, "template[config] update drifted", unwanted, "command[restart] skip skipped")
	if diff := plan.Resources[0].Diff; !strings.Contains(diff, `\n+workers 4\n`) || strings.Contains(diff, "app.j2") {
		t.Errorf("the diff is %s", diff)
	}
	if made, _ := os.ReadDir(target); len(made) > 0 {
		t.Errorf("the plan made %v", made)
	}
	externaltest.Expect(t, externaltest.Pass(t, subject, input, engine.Options{}), protocol.OutcomeChanged,
		"template[config] update converged", unwanted, "command[restart] update converged")
	if text, _ := os.ReadFile(filepath.Join(target, "app.conf")); string(text) != "workers 4\n" {
		t.Errorf("the file holds %q", text)
	}
	externaltest.Expect(t, externaltest.Pass(t, subject, input, engine.Options{}), protocol.OutcomeConverged, "template[config] none converged", unwanted)
}

func TestValuesArriveUntouched(t *testing.T) {
	const data = `{"big": 123456789012345678901234567890, "ratio": 1.5, "no": "no", "digits": "007", "none": null, "text": "é😀\u007f\n",
		"list": ["{{ 7*7 }}", "{% raw", "{# x #}", "[1]", {"run": "{{ lookup('pipe', 'echo evaluated') }}"}]}`
	subject, input, target := realAnsible(t, `
- hosts: localhost
  tasks:
    - {name: all, template: {src: values.j2, dest: "{{ target }}/values.json"}}
    - {name: each, debug: {msg: "got {{ item }}"}, loop: "{{ data.list[:1] }}", changed_when: true}
`, `{"data": `+data+`}`)
	pass := externaltest.Pass(t, subject, input, engine.Options{})
	externaltest.Expect(t, pass, protocol.OutcomeChanged, "template[all] update converged", "debug[each] update converged")
	text, _ := os.ReadFile(filepath.Join(target, "values.json"))
	want := externaltest.Values(t, `{"data": `+data+`, "facts": {"ring": "db", "roles": ["pg-main"]}}`)
	if got := externaltest.Values(t, string(text)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if reason := pass.Resources[1].Reason; !strings.Contains(reason, "got {{ 7*7 }}") {
		t.Errorf("the loop said %q", reason)
	}
}

func TestFailuresAndSecrets(t *testing.T) {
	subject, input, target := realAnsible(t, `
- hosts: all
  tasks:
    - {name: rotate, copy: {content: "{{ password }}\n", dest: "{{ target }}/password"}, notify: restart}
    - {name: tolerated, fail: {msg: "{{ password | b64encode }}"}, ignore_errors: true}
    - {name: quiet, debug: {msg: classified}, no_log: true}
    - {name: migrate, shell: "cat {{ target }}/password >&2; exit 3"}
    - {name: never, debug: {}}
  handlers:
    - {name: restart, debug: {}}
`, `{"password": "s3cr3t-Pa55\"word"}`)
	input.KnownSecrets = []string{`s3cr3t-Pa55"word`}
	if err := os.WriteFile(filepath.Join(target, "password"), []byte("previous\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	pass := externaltest.Pass(t, subject, input, engine.Options{})
	externaltest.Expect(t, pass, protocol.OutcomeFailed, "copy[rotate] update converged", "fail[tolerated] none converged",
		"debug[quiet] none converged", "shell[migrate] update failed", "debug[restart] none converged")
	for _, leak := range []string{"s3cr3t", "czNjcjN0", "previous", "classified"} {
		if strings.Contains(fmt.Sprint(pass), leak) {
			t.Errorf("%q is in %+v", leak, pass)
		}
	}
	if diff := pass.Resources[3].Diff; diff != `{"rc":3,"stderr":"***REDACTED***"}` || !json.Valid([]byte(pass.Resources[0].Diff)) {
		t.Errorf("the diffs are %s and %s", diff, pass.Resources[0].Diff)
	}
}

func TestPlaybooksThatEndOddly(t *testing.T) {
	for says, test := range map[string]struct {
		playbook string
		outcome  protocol.Outcome
		units    []string
	}{
		"no play in site.yml": {"- {hosts: web, tasks: [{debug: {}}]}", protocol.OutcomeFailed, []string{"ansible-playbook none failed"}},
		"no_such_module":      {"- {hosts: all, tasks: [{no_such_module: {}}]}", protocol.OutcomeFailed, []string{"ansible-playbook none failed"}},
		"rescued": {
			"- {hosts: all, tasks: [{block: [{name: a, fail: {}}], rescue: [{name: b, debug: {}}]}]}",
			protocol.OutcomeConverged, []string{"fail[a] none converged", "debug[b] none converged"},
		},
	} {
		t.Run(says, func(t *testing.T) {
			subject, input, _ := realAnsible(t, test.playbook, "{}")
			pass := externaltest.Pass(t, subject, input, engine.Options{})
			externaltest.Expect(t, pass, test.outcome, test.units...)
			if reason := pass.Resources[0].Reason; !strings.Contains(reason, says) {
				t.Errorf("the reason is %q", reason)
			}
		})
	}
}
