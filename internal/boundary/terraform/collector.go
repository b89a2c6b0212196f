// Package terraform reads what Terraform and OpenTofu provision, from a configuration, a state or a plan.
// It runs neither of them, and no provider.
package terraform

import (
	"slices"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/cloudinit"
	"kedge/internal/boundary/source"
)

// instance is one instance of a resource, whichever format it came from.
type instance struct {
	address string
	// name is the resource's own, and key the instance's in a for_each.
	name, key string
	at        boundary.Position
	// attributes are the scalars in it. Each Item is a path inside the instance, such as tags.Name.
	attributes []*boundary.Definition
}

// collector turns instances into a record.
type collector struct {
	record boundary.Record
	trace  func(text string) source.Locator
	// read spares the instances of a counted resource from each reading the same user-data.
	read map[userDataKey]boundary.Machine
	// assembled is the output of cloudinit_config, for a record that hands it to no resource of its own.
	assembled []instance
}

type userDataKey struct {
	data      string
	at        boundary.Position
	sensitive bool
}

func newCollector(trace func(string) source.Locator) *collector {
	return &collector{trace: trace, read: map[userDataKey]boundary.Machine{}}
}

func assemblesUserData(resourceType string) bool {
	return resourceType == "cloudinit_config" || resourceType == "template_cloudinit_config"
}

func (c *collector) unknown(at boundary.Position, text string) {
	c.record.Unknown = append(c.record.Unknown, boundary.Note{At: at, Text: text})
}

func (c *collector) add(in instance) error {
	for _, attribute := range in.attributes {
		if attribute.Item == "id" {
			continue
		}
		if isUserData(attribute.Item) {
			if err := c.addMachine(in, attribute); err != nil {
				return err
			}
			continue
		}
		d := *attribute
		d.Item = in.address + "." + d.Item
		d.Sensitive = d.Sensitive || boundary.NamedLikeSecret(attribute.Item)
		if source.HasHole(d.Value) {
			d.Value, d.Unknown = "", source.UntilApply
		}
		c.record.Definitions = append(c.record.Definitions, &d)
	}
	return nil
}

func (c *collector) finish() (boundary.Record, error) {
	if len(c.record.Machines) == 0 {
		for _, in := range c.assembled {
			if err := c.addMachine(in, in.attributes[0]); err != nil {
				return boundary.Record{}, err
			}
		}
	}
	return c.record, nil
}

// isUserData knows the attributes, and the keys of metadata, in which providers take user-data.
func isUserData(path string) bool {
	switch path[strings.LastIndexByte(path, '.')+1:] {
	case "user_data", "user_data_base64", "user-data", "userdata", "custom_data", "cloud_init", "cloud-init",
		"metadata_startup_script", "startup-script":
		return true
	}
	return false
}

func (c *collector) addMachine(in instance, userData *boundary.Definition) error {
	data := userData.Value
	switch {
	case data == "":
		return nil
	case len(data) == 40 && strings.Trim(data, "0123456789abcdef") == "":
		c.unknown(userData.At, "the provider keeps only a hash of the user-data of "+in.address+": audit the .tf files too")
		data = ""
	}
	key := userDataKey{data: unveil(data), at: userData.At, sensitive: userData.Sensitive}
	machine, done := c.read[key]
	if !done {
		var unknown []boundary.Note
		var err error
		machine, unknown, err = cloudinit.Read(cloudinit.UserData{Data: key.data, At: key.at, Sensitive: key.sensitive, Trace: c.trace})
		if err != nil {
			return err
		}
		c.read[key] = machine
		c.record.Unknown = append(c.record.Unknown, unknown...)
	}
	machine.Address, machine.At, machine.Names = in.address, in.at, in.names(machine.Names)
	c.record.Machines = append(c.record.Machines, machine)
	return nil
}

// names lists what a machine may be called: by its provider, by its user-data, and in the configuration.
func (in instance) names(hostnames []string) []string {
	var names []string
	for _, attribute := range in.attributes {
		switch strings.TrimPrefix(attribute.Item, "input.") {
		case "name", "hostname", "computer_name", "display_name", "label", "tags.Name":
			if !attribute.Sensitive {
				names = append(names, attribute.Value)
			}
		}
	}
	names = slices.Concat(names, hostnames, []string{in.key, in.name})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || source.HasHole(name) })
}

func join(path, step string) string {
	if path == "" {
		return step
	}
	return path + "." + step
}
