package manifest

import (
	"time"

	"kedge/internal/schema"
)

// Check is a probe that must pass. Exactly one of HTTP, TCP and Command is set.
type Check struct {
	HTTP     string
	Status   int
	Contains string
	TCP      string
	Command  []string
	// Timeout is zero for the default.
	Timeout time.Duration
	// Every is how often the agent repeats it between passes, or zero.
	Every time.Duration
}

// minEvery keeps a probe from becoming a load.
const minEvery = 100 * time.Millisecond

var checkDefinition = Definition{
	About: "A probe that must pass.",
	Fields: []*schema.Field{
		dropStateField,
		{Name: "http", Kind: schema.TextOf(schema.URLWith("http", "https")), About: "A URL that must answer."},
		{Name: "status", Kind: schema.Integer(100, 599), About: "The HTTP status to expect."},
		{Name: "contains", Kind: schema.Text, About: "Text that the HTTP body must hold."},
		{Name: "tcp", Kind: schema.Address, About: "A host:port that must accept a connection."},
		{Name: "command", Kind: schema.Command, About: "A command that must succeed."},
		{Name: "timeout", Kind: schema.Duration, About: "How long to keep trying, such as 30s."},
		{Name: "every", Kind: schema.Duration, About: "How often the agent repeats it between passes. It fails after three misses."},
	},
	check: checkProbe,
	build: func(v schema.Values) Desired {
		return &Check{
			HTTP: v.Text("http"), Status: schema.Get[int](v, "status"), Contains: v.Text("contains"), TCP: v.Text("tcp"),
			Command: v.List("command"), Timeout: schema.Get[time.Duration](v, "timeout"), Every: schema.Get[time.Duration](v, "every"),
		}
	},
}

// Footprint implements Desired.
func (d *Check) Footprint() Footprint {
	return Footprint{}
}

// Aspects implements Desired.
func (d *Check) Aspects() []string {
	return nil
}

func checkProbe(v schema.Values) error {
	switch probes := v.Count("http", "tcp", "command"); {
	case v.Absent():
	case probes == 0:
		return schema.Incomplete("one of desired.http, tcp and command")
	case probes > 1:
		return schema.FieldError{Message: "has more than one of http, tcp and command"}
	case v["http"] == nil && v.Count("status", "contains") > 0:
		return schema.FieldError{Message: "has status or contains, which need http"}
	case schema.Get[time.Duration](v, "every") > 0 && schema.Get[time.Duration](v, "every") < minEvery:
		return schema.FieldError{Slot: "every", Message: "is repeated more often than every " + minEvery.String()}
	}
	return nil
}
