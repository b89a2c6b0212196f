// Package externaltest sets up tests of the engines that drive another program.
package externaltest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// Machine opens a root, and a temporary state directory.
func Machine(t *testing.T, root string) (*host.Host, *host.State) {
	t.Helper()
	machine, err := host.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { machine.Close() })
	state, err := host.OpenState(filepath.Join(t.TempDir(), "state"))
	if err != nil {
		t.Fatal(err)
	}
	return machine, state
}

// Dir writes files into a temporary directory.
func Dir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Script writes a shell script that stands in for the program.
func Script(t *testing.T, text string) string {
	t.Helper()
	return filepath.Join(Dir(t, map[string]string{"program": "#!/bin/sh\n" + text}), "program")
}

// Values decodes a JSON object.
func Values(t *testing.T, text string) protocol.Values {
	t.Helper()
	var values protocol.Values
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	return values
}

// Pass loads a release and runs it once.
func Pass(t *testing.T, subject engine.Engine, input engine.Input, options engine.Options) protocol.Pass {
	t.Helper()
	program, err := subject.Load(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	pass, err := program.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return pass
}

// Expect checks a pass's outcome and its units, each as "ref action state".
func Expect(t *testing.T, pass protocol.Pass, outcome protocol.Outcome, units ...string) {
	t.Helper()
	var got []string
	for _, unit := range pass.Resources {
		got = append(got, fmt.Sprintf("%s %s %s", unit.Ref, unit.Action, unit.State))
	}
	if pass.Outcome != outcome || !slices.Equal(got, units) {
		t.Fatalf("got %s %q\nwant %s %q\n%+v", pass.Outcome, got, outcome, units, pass.Resources)
	}
}
