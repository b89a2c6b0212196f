package manifest

import (
	"strings"

	"kedge/internal/schema"
)

// Service is a service of the init system.
type Service struct {
	Name    string `json:"name"`
	Running *bool  `json:"running,omitempty"`
	Enabled *bool  `json:"enabled,omitempty"`
}

// The aspects of a Service.
const (
	AspectRunning = "running"
	AspectEnabled = "enabled"
)

var serviceDefinition = Definition{
	About: "A service of systemd or OpenRC.",
	Fields: []*schema.Field{
		{Name: "state", Kind: schema.Choice("running", "stopped"), About: "Whether it runs now.", Flags: schema.Identity},
		nameField(schema.NameOf("a service's name", `.-@:\`)),
		{Name: "enabled", Kind: schema.Boolean, About: "Whether it starts at boot."},
		{Name: "restartOn", Kind: references, About: "Restarts it when one of these changes.", Flags: schema.Outer | schema.United},
		{Name: "reloadOn", Kind: references, About: "Reloads it when one of these changes.", Flags: schema.Outer | schema.United},
	},
	build: func(v schema.Values) Desired {
		service := &Service{Name: v.Text("name"), Enabled: schema.Optional[bool](v, "enabled")}
		if state := v.Text("state"); state != "" {
			service.Running = new(state == "running")
		}
		return service
	},
}

// Footprint implements Desired.
func (d *Service) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeService, Name: strings.TrimSuffix(d.Name, ".service")}}
}

// Aspects implements Desired.
func (d *Service) Aspects() []string {
	return managed(map[string]bool{AspectRunning: d.Running != nil, AspectEnabled: d.Enabled != nil})
}
