package manifest

import (
	"path"
	"strings"

	"kedge/internal/schema"
)

// Service is a service of the init system.
type Service struct {
	Name    string `json:"name"`
	Running *bool  `json:"running,omitempty"`
	Enabled *bool  `json:"enabled,omitempty"`
	Masked  *bool  `json:"masked,omitempty"`
}

// The aspects of a Service.
const (
	AspectRunning = "running"
	AspectEnabled = "enabled"
	AspectMasked  = "masked"
)

var serviceDefinition = Definition{
	About: "A service of systemd or OpenRC.",
	Fields: []*schema.Field{
		{Name: "state", Kind: schema.Choice("running", "stopped"), About: "Whether it runs now.", Flags: schema.Identity},
		nameField(schema.NameOf("a service's name", `.-@:\`)),
		{Name: "enabled", Kind: schema.Boolean, About: "Whether it starts at boot."},
		{Name: "masked", Kind: schema.Boolean, About: "Whether systemd refuses to start it, whoever asks."},
		{Name: "restartOn", Kind: references, About: "Restarts it when one of these changes.", Flags: schema.Outer | schema.United},
		{Name: "reloadOn", Kind: references, About: "Reloads it when one of these changes.", Flags: schema.Outer | schema.United},
	},
	check: func(v schema.Values) error {
		if v["masked"] == true && (v["state"] == "running" || v["enabled"] == true) {
			return schema.FieldError{Slot: "masked", Message: "is masked, so it can be neither running nor enabled; set state: stopped and enabled: false"}
		}
		return nil
	},
	build: func(v schema.Values) Desired {
		service := &Service{Name: v.Text("name"), Enabled: schema.Optional[bool](v, "enabled"), Masked: schema.Optional[bool](v, "masked")}
		if state := v.Text("state"); state != "" {
			service.Running = new(state == "running")
		}
		return service
	},
}

// Footprint implements Desired.
func (d *Service) Footprint() Footprint {
	f := Footprint{Target: Target{Type: TypeService, Name: strings.TrimSuffix(d.Name, ".service")}}
	if d.Running != nil && !*d.Running {
		// A timer or a socket takes the service of its name along, if that is retired too.
		unit := UnitName(d.Name)
		service := strings.TrimSuffix(unit, path.Ext(unit)) + ".service"
		f.Definitions = []string{d.Name, unit, UnitTemplate(unit), service, UnitTemplate(service)}
	}
	return f
}

// UnitName completes a service's name as systemctl does.
func UnitName(service string) string {
	switch path.Ext(service) {
	case ".service", ".socket", ".timer", ".path", ".target", ".mount", ".automount", ".swap", ".slice":
		return service
	}
	return service + ".service"
}

// UnitTemplate is the template of an instance, and any other unit itself.
func UnitTemplate(unit string) string {
	if prefix, _, is := strings.Cut(unit, "@"); is {
		return prefix + "@" + path.Ext(unit)
	}
	return unit
}

// DefinedService is the unit or script that the file at a path defines or extends, if it lies where those do.
func DefinedService(file string) string {
	if dir, dropIn := strings.CutSuffix(path.Dir(file), ".d"); dropIn && path.Base(dir) != "init" && path.Base(dir) != "conf" {
		file = dir
	}
	if dir := path.Dir(file); strings.HasSuffix(dir, "/systemd/system") {
		return strings.TrimSuffix(path.Base(file), ".d")
	} else if dir == "/etc/init.d" || dir == "/etc/conf.d" {
		return path.Base(file)
	}
	return ""
}

// Aspects implements Desired.
func (d *Service) Aspects() []string {
	return managed(map[string]bool{AspectRunning: d.Running != nil, AspectEnabled: d.Enabled != nil, AspectMasked: d.Masked != nil})
}
