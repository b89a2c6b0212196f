package manifest

import (
	"time"

	"kedge/internal/schema"
)

// Script is a state that one command prints and another brings about. Commands are argument lists, as in Exec.
type Script struct {
	Absent bool     `json:"absent,omitempty"`
	Get    []string `json:"get"`
	// Want is what Get must print. When the resource is absent, that is nothing.
	Want   string   `json:"want,omitempty"`
	Set    []string `json:"set,omitempty"`
	Remove []string `json:"remove,omitempty"`
	// Input is the standard input of each command.
	Input []byte            `json:"input,omitempty"`
	User  string            `json:"user,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Timeout is zero for the default.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
}

var scriptDefinition = Definition{
	About: "A state that one command prints and another brings about.",
	Fields: []*schema.Field{
		{Name: "state", Kind: stateField.Kind, About: "absent runs remove, unless get prints nothing.", Flags: schema.Identity},
		{Name: "get", Kind: schema.Command, About: "Prints the present state, or nothing if the thing is not there. It must change nothing.", Flags: schema.Required | forRemoval},
		{Name: "want", Kind: schema.Text, About: "What get must print, apart from white space at either end.", Flags: schema.Required},
		{Name: "set", Kind: schema.Command, About: "Runs when get prints something else.", Flags: schema.Required},
		{Name: "remove", Kind: schema.Command, About: "Runs only for state: absent, and never by pruning or undo.", Flags: forRemoval},
		{Name: "input", Kind: schema.Text, About: "The standard input of each command, which unlike an argument other users cannot see.", Flags: forRemoval},
		{Name: "user", Kind: schema.Account, About: "Who runs the commands.", Flags: forRemoval},
		{Name: "env", Kind: environment, About: "Environment variables.", Flags: forRemoval},
		{Name: "timeout", Kind: schema.Duration, About: "How long each command may take, such as 5m.", Flags: forRemoval},
		{Name: "sensitive", Kind: schema.Boolean, About: "Keeps what the commands print out of all output.", Flags: schema.Identity},
	},
	check: checkScript,
	build: func(v schema.Values) Desired {
		return &Script{
			Absent: v.Absent(), Get: v.List("get"), Want: v.Text("want"), Set: v.List("set"), Remove: v.List("remove"), Input: input(v),
			User: v.Text("user"), Env: schema.Get[map[string]string](v, "env"), Timeout: schema.Get[time.Duration](v, "timeout"),
		}
	},
}

// Footprint implements Desired.
func (d *Script) Footprint() Footprint {
	return Footprint{Absent: d.Absent, Owners: Ownership{Owner: d.User}}
}

// Aspects implements Desired.
func (d *Script) Aspects() []string {
	return nil
}

func checkScript(v schema.Values) error {
	if v.Absent() && v["remove"] == nil {
		return schema.Incomplete("desired.remove, to be absent")
	}
	return nil
}
