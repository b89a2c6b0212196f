package manifest

import (
	"errors"
	"strings"
	"time"

	"kedge/internal/schema"
)

// Exec is a command that runs when its guards allow. Commands are argument lists; a string in the
// repository arrives as /bin/sh -c.
type Exec struct {
	Command []string `json:"command"`
	// Input is the standard input of Command.
	Input []byte `json:"input,omitempty"`
	// Undo takes a run back. It has the same user, directory, environment and timeout.
	Undo []string          `json:"undo,omitempty"`
	User string            `json:"user,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// Timeout is zero for the default.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	Creates string        `json:"creates,omitempty"`
	Unless  []string      `json:"unless,omitempty"`
	OnlyIf  []string      `json:"only_if,omitempty"`
	RunOn   []Ref         `json:"run_on,omitzero"`
}

var execDefinition = Definition{
	About: "A command that runs when its guards allow.",
	Fields: []*schema.Field{
		dropStateField,
		{Name: "command", Kind: schema.Command, About: "An argument list, or a string for /bin/sh.", Flags: schema.Required},
		{Name: "input", Kind: schema.Text, About: "The command's standard input, which unlike an argument other users cannot see."},
		{Name: "user", Kind: schema.Account, About: "Who runs it."},
		{Name: "cwd", Kind: schema.PathOf(schema.AbsolutePath), About: "Where it runs."},
		{Name: "env", Kind: environment, About: "Environment variables."},
		{Name: "timeout", Kind: schema.Duration, About: "How long it may take, such as 5m."},
		{Name: "creates", Kind: schema.PathOf(schema.AbsolutePath), About: "Runs only while this path is missing."},
		{Name: "unless", Kind: schema.Command, About: "Runs only if this fails."},
		{Name: "onlyIf", Kind: schema.Command, About: "Runs only if this succeeds."},
		{Name: "runOn", Kind: references, About: "Runs only when one of these changes."},
		{Name: "undo", Kind: schema.Command, About: "Takes a run back, when its work fails or it is pruned."},
	},
	check: checkExec,
	build: func(v schema.Values) Desired {
		return &Exec{
			Command: v.List("command"), Input: input(v), User: v.Text("user"), Cwd: v.Text("cwd"), Env: schema.Get[map[string]string](v, "env"),
			Timeout: schema.Get[time.Duration](v, "timeout"), Creates: v.Text("creates"), Unless: v.List("unless"), OnlyIf: v.List("onlyIf"),
			RunOn: schema.Get[[]Ref](v, "runOn"), Undo: v.List("undo"),
		}
	},
}

// Footprint implements Desired.
func (d *Exec) Footprint() Footprint {
	return Footprint{Uses: d.Creates, Owners: Ownership{Owner: d.User}}
}

// Aspects implements Desired.
func (d *Exec) Aspects() []string {
	return nil
}

func checkExec(v schema.Values) error {
	if !v.Absent() && v.Count("creates", "unless", "onlyIf", "runOn") == 0 {
		return schema.Incomplete("a guard, so that a second pass changes nothing: creates, unless, onlyIf or runOn")
	}
	return nil
}

// input is nil for a command that gets none.
func input(v schema.Values) []byte {
	return append([]byte(nil), v.Text("input")...)
}

var environment = &schema.Kind{Pairs: readEnvironment}

func readEnvironment(variables map[string]string) (any, error) {
	for name, value := range variables {
		if !schema.MadeOf(name, "") || strings.Contains(value, "\x00") {
			return nil, errors.New("must have names of letters, digits and _, and no NUL in a value")
		}
	}
	return variables, nil
}
