package control

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/fleet"
	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/values"
)

// layers returns a machine's layers of values, lowest first.
func (s *state) layers(m *machine) []values.Layer {
	layers := []values.Layer{{Name: "account", Values: s.settings.get().ConfigValues}}
	if env := s.environments.names[m.Environment]; env != nil {
		layers = append(layers, values.Layer{Name: "environment " + env.Slug, Values: env.ConfigValues})
	}
	if ring := s.rings.names[m.Ring]; ring != nil {
		layers = append(layers, values.Layer{Name: "ring " + ring.Slug, Values: ring.ConfigValues})
	}
	var roles []*protocol.Role
	for _, name := range m.RoleNames {
		roles = append(roles, s.roles.names[name])
	}
	slices.SortFunc(roles, func(a, b *protocol.Role) int {
		return cmp.Or(cmp.Compare(a.MergePriority, b.MergePriority), strings.Compare(a.Name, b.Name))
	})
	for _, role := range roles {
		layers = append(layers, values.Layer{Name: "role " + role.Name, Values: role.ConfigValues})
	}
	return append(layers, values.Layer{Name: "machine", Values: m.ConfigValues})
}

func (s *state) listMerge() values.ListMerge {
	return values.ListMerge(s.settings.get().ConfigListMerge)
}

// composed is merged and expanded values. It is shared, and never changes.
type composed struct {
	values  protocol.Values
	secrets map[string]string
	places  values.Places
	hash    string
	err     error
}

func (s *state) compose(m *machine) *composed {
	result := &composed{secrets: map[string]string{}}
	merged := values.Merge(s.listMerge(), s.layers(m)...)
	result.places = values.SecretPlaces(merged)
	result.values, result.err = values.Expand(merged, func(ref values.Reference) (string, bool) {
		text, found := s.lookUp(ref)
		if found && ref.Kind == values.Secret {
			result.secrets[ref.Name] = text
		}
		return text, found
	})
	if result.err == nil {
		result.hash, result.err = s.hash(result.values)
	}
	return result
}

func (s *state) lookUp(ref values.Reference) (string, bool) {
	if ref.Kind == values.Secret {
		text, found := s.openSecrets().current[ref.Name]
		return text, found
	}
	if variable := s.variables.names[ref.Name]; variable != nil {
		return variable.Value, true
	}
	return "", false
}

// hash is keyed, since what it covers may be a guessable secret and agents report it back.
func (s *state) hash(parts ...any) (string, error) {
	text, err := json.Marshal(parts)
	return s.plane.config.Keys.Hash("values", text)[:32], err
}

// facts are what a machine cannot know about itself. Empty ones are left out.
func (s *state) facts(m *machine) protocol.Values {
	facts := protocol.Values{"machine_uuid": m.UUID, "is_gateway": m.IsGateway, "account": s.settings.get().Name}
	for name, value := range map[string]string{
		"ring": m.Ring, "region": m.Region, "datacenter": m.Datacenter, "mesh_network": m.MeshNetwork, "wg_ip": m.WgIP,
	} {
		if value != "" {
			facts[name] = value
		}
	}
	if len(m.RoleNames) > 0 {
		roles := make([]any, len(m.RoleNames))
		for i, name := range m.RoleNames {
			roles[i] = name
		}
		facts["roles"] = roles
	}
	return facts
}

func (m *machine) nativeLabels() map[string]string {
	labels := map[string]string{"kedge/ring": m.Ring}
	maps.Copy(labels, m.Labels)
	for _, role := range m.RoleNames {
		labels["kedge/role."+role] = "true"
	}
	return labels
}

// render returns a machine's work for a release, at generation 0, or why it can have none. Nothing that the
// machine says of itself goes into it, so it cannot talk its way to another's secrets.
func (s *state) render(m *machine, r *storedRelease) (protocol.Work, error) {
	own := s.composed(m)
	if own.err != nil {
		return protocol.Work{}, own.err
	}
	work := protocol.Work{Artifact: r.Artifact(), Hostname: m.Hostname, Values: own.values, Facts: s.facts(m), Secrets: own.secrets}
	work.ReleaseUUID, work.SecretValues = r.UUID, own.places
	if r.Engine == protocol.EngineNative {
		if err := s.renderNative(m, r, &work); err != nil {
			return protocol.Work{}, s.openSecrets().redactor.Error(err)
		}
	}
	var err error
	work.ValuesHash, err = s.hash(own.hash, work.Facts, work.Labels, work.Secrets)
	return work, err
}

// renderNative adds the labels, and the secrets that the machine's manifest names.
func (s *state) renderNative(m *machine, r *storedRelease, work *protocol.Work) error {
	repository, err := s.repository(r)
	if err != nil {
		return err
	}
	work.Labels = m.nativeLabels()
	declared, _ := repository.Labels(m.Hostname)
	if label := cmp.Or(m.Labels["environment"], declared["environment"]); label != m.Environment && s.environments.names[label] != nil {
		return fmt.Errorf("it is in the environment %s, but its label environment says %s", m.Environment, label)
	}
	names, err := repository.Secrets(fleet.Target{
		Host: m.Hostname, Enrolled: true, Labels: work.Labels, Values: work.Values, Facts: work.Facts, SecretValues: work.SecretValues,
	})
	if err != nil || len(names) == 0 {
		return err
	}
	work.Secrets = maps.Clone(work.Secrets)
	var missing []values.Reference
	for _, name := range names {
		ref := values.Reference{Kind: values.Secret, Name: name}
		text, found := s.lookUp(ref)
		if work.Secrets[name] = text; !found {
			missing = append(missing, ref)
		}
	}
	if missing != nil {
		return &values.UndefinedError{References: missing}
	}
	return nil
}

// valuesHash is render as the rollout rules ask for it, again and again.
func (s *state) valuesHash(of *rollout.Machine, releaseUUID string) (string, error) {
	m, r := s.machines.rows[of.UUID], s.releases.rows[releaseUUID]
	if r == nil {
		return "", fmt.Errorf("there is no release %s", releaseUUID)
	}
	return m.hashes.get(s.values.epoch, r.UUID, func() (string, error) {
		work, err := s.render(m, r)
		return work.ValuesHash, err
	})
}

// MergedValues returns a machine's values and the layer of each, with secrets masked.
func (s *Session) MergedValues(ctx context.Context, key string) (protocol.MergedValues, error) {
	return reading(ctx, s, func(s *state) (protocol.MergedValues, error) { return get(s.machines, key, s.mergedValues) })
}

func (s *state) mergedValues(m *machine) protocol.MergedValues {
	result := protocol.MergedValues{Values: protocol.Values{}, Sources: []protocol.ValueSource{}}
	if err := s.composed(m).err; err != nil {
		result.Error = err.Error()
	}
	layers := s.layers(m)
	for i, layer := range layers {
		masked, err := values.Expand(layer.Values, func(ref values.Reference) (string, bool) {
			text, found := s.lookUp(ref)
			switch {
			case !found:
				return "{{ " + ref.String() + " }}", true
			case ref.Kind == values.Secret:
				return values.Mask, true
			}
			return text, true
		})
		if err == nil {
			layers[i].Values = masked
		}
	}
	result.Values = values.Merge(s.listMerge(), layers...)
	for _, leaf := range values.Explain(s.listMerge(), layers...) {
		result.Sources = append(result.Sources, protocol.ValueSource{
			Path: strings.Join(leaf.Path, "."), Value: leaf.Value, Layer: strings.Join(leaf.Layers, " + "),
		})
	}
	return result
}
