package revision

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"kedge/internal/protocol"
	"kedge/internal/values"
)

// Document is the part of an object that bears on machines. Every kind has the same form, a tree of JSON
// values, so that one set of functions can compare and edit them all. Its field names are a storage format.
type Document map[string]any

// UnmarshalJSON keeps the digits of numbers.
func (d *Document) UnmarshalJSON(data []byte) error { return (*protocol.Values)(d).UnmarshalJSON(data) }

const (
	fieldValues       = "config_values"
	fieldListMerge    = "config_list_merge"
	fieldPriority     = "merge_priority"
	fieldValue        = "value"
	fieldEnvironments = "environments"
	fieldRoles        = "role_names"
	fieldLabels       = "labels"
	fieldGateway      = "is_gateway"
)

// OfLayer describes an environment or a ring.
func OfLayer(layer protocol.Values) Document { return Document{}.with(fieldValues, layer) }

// OfAccount describes the account.
func OfAccount(layer protocol.Values, listMerge string) Document {
	return Document{fieldListMerge: listMerge}.with(fieldValues, layer)
}

// OfRole describes a role.
func OfRole(layer protocol.Values, priority int) Document {
	return Document{fieldPriority: json.Number(strconv.Itoa(priority))}.with(fieldValues, layer)
}

// OfVariable describes a variable.
func OfVariable(value string) Document { return Document{fieldValue: value} }

// OfSecret describes a secret by its encrypted values: one for each environment that has its own, and under "" the rest's.
func OfSecret(versions map[string][]byte) Document {
	d, own := Document{}, map[string]any{}
	for environment, version := range versions {
		if environment == "" {
			d[fieldValue] = encodeVersion(version)
		} else {
			own[environment] = encodeVersion(version)
		}
	}
	return d.with(fieldEnvironments, own)
}

// OfMachine describes a machine.
func OfMachine(profile protocol.MachineProfile) Document {
	d, roles, labels := Document{fieldGateway: profile.IsGateway}, map[string]any{}, map[string]any{}
	for name, text := range texts(&profile) {
		d[name] = *text
	}
	for _, role := range profile.RoleNames {
		roles[role] = true
	}
	for key, value := range profile.Labels {
		labels[key] = value
	}
	return d.with(fieldValues, profile.ConfigValues).with(fieldRoles, roles).with(fieldLabels, labels)
}

func texts(p *protocol.MachineProfile) map[string]*string {
	return map[string]*string{"region": &p.Region, "datacenter": &p.Datacenter, "mesh_network": &p.MeshNetwork, "wg_ip": &p.WgIP}
}

// with leaves out an empty map, which would count as a key of its own.
func (d Document) with(field string, object map[string]any) Document {
	if len(object) > 0 {
		d[field] = object
	}
	return d
}

func (d Document) object(field string) map[string]any {
	if object, ok := d[field].(map[string]any); ok {
		return object
	}
	return map[string]any{}
}

// Values is the object's layer of values. It is never nil.
func (d Document) Values() protocol.Values { return d.object(fieldValues) }

// ListMerge is the account's.
func (d Document) ListMerge() values.ListMerge {
	merge, _ := d[fieldListMerge].(string)
	return values.ListMerge(merge)
}

// Priority is a role's.
func (d Document) Priority() int {
	number, _ := d[fieldPriority].(json.Number)
	priority, _ := strconv.Atoi(string(number)) // OfRole wrote it
	return priority
}

// Value is a variable's.
func (d Document) Value() (text string, set bool) {
	text, set = d[fieldValue].(string)
	return text, set
}

// Versions reverses OfSecret.
func (d Document) Versions() map[string][]byte {
	versions := map[string][]byte{}
	if text, set := d.Value(); set {
		versions[""] = decodeVersion(text)
	}
	for environment, text := range d.object(fieldEnvironments) {
		versions[environment] = decodeVersion(text)
	}
	return versions
}

// Profile reverses OfMachine.
func (d Document) Profile() protocol.MachineProfile {
	profile := protocol.MachineProfile{
		RoleNames: slices.AppendSeq([]string{}, maps.Keys(d.object(fieldRoles))), Labels: map[string]string{},
		ConfigValues: d.Values(), IsGateway: d[fieldGateway] == true,
	}
	slices.Sort(profile.RoleNames)
	for name, text := range texts(&profile) {
		*text, _ = d[name].(string)
	}
	for key, value := range d.object(fieldLabels) {
		profile.Labels[key], _ = value.(string)
	}
	return profile
}

// A version is a scalar, so that a document treats it as one key.
func encodeVersion(sealed []byte) string { return base64.StdEncoding.EncodeToString(sealed) }

// decodeVersion turns damage into a version that cannot be decrypted.
func decodeVersion(value any) []byte {
	text, _ := value.(string)
	sealed, _ := base64.StdEncoding.DecodeString(text)
	return sealed
}
