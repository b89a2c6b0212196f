// Package ansible applies a release with the machine's ansible-playbook, over a local connection.
package ansible

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

// DefaultProgram is looked for on PATH.
const DefaultProgram = "ansible-playbook"

const factsVariable = "kedge_facts"

// reporter is a callback plugin, since ansible-core has none whose output a program can read.
//
//go:embed kedge_report.py
var reporter []byte

// New returns the Ansible engine. An empty program means DefaultProgram.
func New(machine *host.Host, state *host.State, program string) engine.Engine {
	return external.Tool{
		Name: protocol.EngineAnsible, Host: machine, State: state, Program: program, Default: DefaultProgram,
		Entry: release.AnsiblePlaybook, Apply: playbook,
		Check: func(values protocol.Values) error {
			_, err := extraVariables(values, nil)
			return err
		},
	}
}

func playbook(ctx context.Context, run *external.Run) ([]protocol.Unit, error) {
	scratch := func(name string) string { return filepath.Join(run.Scratch, name) }
	variables, err := extraVariables(run.Values, run.Facts)
	if err != nil {
		return nil, err
	}
	err = external.WriteFiles(map[string][]byte{
		scratch("values.json"): variables, scratch("inventory.json"): inventory(run.Input), scratch("callbacks/kedge_report.py"): reporter,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot configure Ansible: %w", err)
	}
	args := []string{"--inventory", scratch("inventory.json"), "--extra-vars", "@" + scratch("values.json"), "--diff"}
	if run.Plan {
		args = append(args, "--check")
	}
	// The environment wins over any ansible.cfg.
	output, err := run.Exec(ctx, []string{
		"ANSIBLE_STDOUT_CALLBACK=kedge_report", "ANSIBLE_CALLBACK_PLUGINS=" + scratch("callbacks"),
		"ANSIBLE_INVENTORY_ENABLED=yaml", "ANSIBLE_INVENTORY_UNPARSED_FAILED=1", "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS=ignore",
		"ANSIBLE_LOCAL_TEMP=" + scratch("local"), "ANSIBLE_REMOTE_TMP=" + scratch("remote"),
		"ANSIBLE_RETRY_FILES_ENABLED=0", "ANSIBLE_NOCOLOR=1", "ANSIBLE_FORCE_COLOR=0",
		"ANSIBLE_NO_TARGET_SYSLOG=1", // modules would log their arguments, secrets and all
		"ANSIBLE_FORCE_HANDLERS=1",   // or a later failure loses a restart for good
	}, append(args, release.AnsiblePlaybook)...)
	return readReport(run, output, err)
}

// inventory holds this machine alone, in a group for its ring and for each of its roles.
func inventory(input engine.Input) []byte {
	member := map[string]any{"hosts": map[string]any{input.Host: nil}}
	groups := map[string]any{}
	roles, _ := input.Facts["roles"].([]any)
	for _, group := range append([]any{input.Facts["ring"]}, roles...) {
		if name, _ := group.(string); name != "" {
			groups[name] = member
		}
	}
	// Set on the host, not for the run, so that a task delegated elsewhere does not run here.
	groups["all"] = map[string]any{"hosts": map[string]any{input.Host: map[string]string{
		"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}",
	}}}
	data, _ := json.Marshal(groups) // plain data always encodes
	return data
}

func extraVariables(values, facts protocol.Values) ([]byte, error) {
	variables := map[string]any{factsVariable: map[string]any{}}
	if facts != nil {
		variables[factsVariable] = map[string]any(facts)
	}
	for key, value := range values {
		if key == factsVariable {
			return nil, errors.New("the values have the key " + factsVariable + ", which is for the facts: rename it")
		}
		variables[key] = value
	}
	marked, err := literal(variables)
	if err != nil {
		return nil, err
	}
	return json.Marshal(marked)
}

// literal copies a value, marking each string that could be, or help to form, a template as never to be evaluated.
func literal(value any) (result any, err error) {
	switch typed := value.(type) {
	case string:
		if strings.ContainsAny(typed, "{[") || strings.HasPrefix(typed, "#jinja2") {
			return map[string]string{"__ansible_unsafe": typed}, nil
		}
	case []any:
		list := make([]any, len(typed))
		for i, item := range typed {
			if list[i], err = literal(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[string]any:
		object := make(map[string]any, len(typed))
		for key, member := range typed {
			if strings.HasPrefix(key, "__ansible_") || strings.Contains(key, "{{") || strings.Contains(key, "{%") { // a key cannot be marked
				return nil, fmt.Errorf("the values have the key %q, which Ansible would interpret: rename it", key)
			}
			if object[key], err = literal(member); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return value, nil
}
