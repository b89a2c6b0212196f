package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kedge/internal/fleet/suggest"
	"kedge/internal/fleet/template"
	"kedge/internal/values"
)

// Target is a machine, and the data that its manifest is made with.
type Target struct {
	Host string
	// Enrolled means that Host needs no Host document.
	Enrolled bool
	// Labels go over those of the Host document.
	Labels map[string]string
	// Values go over those of the layers.
	Values map[string]any
	// Facts are the control plane's and, for Resolve, the machine's own, which may be lazy: see template.Forced.
	Facts map[string]any
	// Secret finds a secret. Only Resolve calls it, and never twice at once.
	Secret func(name string) (string, error)
	// KnownSecrets are hidden in messages. They include those inside Values.
	KnownSecrets []string
	// SecretValues says which of Values hold a secret. A resource that any part of one flows into is sensitive.
	// If it is nil, each value that has the text of a known secret counts.
	SecretValues values.Places

	// HasSecret, unless it is nil, makes a validation fail each resource that names a secret which it denies.
	HasSecret func(name string) bool
	// Undefined are the references inside Values that stand for nothing. A validation fails each.
	Undefined []values.Reference
}

// machineFacts are known only on the machine.
var machineFacts = []string{
	"os_id", "os_version", "os_codename", "arch", "cpus", "memory_mb", "ipv4", "ipv6", "interfaces", "fqdn", "kernel", "virtualization",
}

// isMachineFact reports whether one machine may have what a reference names, and another not.
func isMachineFact(ref template.Ref) bool {
	return ref.Root == template.Facts && len(ref.Keys) > 0 && slices.Contains(machineFacts, ref.Keys[0]) && (len(ref.Keys) == 1 || ref.Keys[0] == "interfaces")
}

// mode says which data may exist although a Target lacks it, and what the result is for.
type mode byte

const (
	unknownMachineFacts mode = 1 << iota
	unknownFacts
	unknownValues
	unknownControlPlaneLabels
	unknownLabels
	// contentUnused lets hosts share a rendering whose content differs only in their names.
	contentUnused
)

// offline is what a command cannot know away from the machine and the control plane.
func (t Target) offline() mode {
	unknown := unknownMachineFacts | unknownControlPlaneLabels
	if t.Values == nil {
		unknown |= unknownValues
	}
	if t.Facts == nil {
		unknown |= unknownFacts
	}
	return unknown
}

// host is a Target joined with the repository. It is the data of templates.
type host struct {
	target Target
	files  *files
	labels map[string]string
	stack  *stack
	mode   mode
	// secretValues is sorted.
	secretValues values.Places

	labelRoot, valueRoot, factRoot lazyRoot
}

type lazyRoot struct {
	once sync.Once
	data map[string]any
}

func (l *lazyRoot) get(build func() map[string]any) map[string]any {
	l.once.Do(func() { l.data = build() })
	return l.data
}

func (r *Repository) host(target Target, mode mode) (*host, error) {
	labels := make(map[string]string, 8)
	if document := r.hosts[hostKey(target.Host)]; document != nil {
		target.Host = document.name
		maps.Copy(labels, document.labels)
	} else if len(r.hosts) > 0 && !target.Enrolled {
		return nil, fmt.Errorf("the fleet has no Host named %q%s", target.Host, suggest.Hint(target.Host, slices.Values(r.Hosts())))
	}
	if !isHostName(target.Host) {
		return nil, fmt.Errorf("%q is not a host name", target.Host)
	}
	maps.Copy(labels, target.Labels)
	labels[hostLabel] = target.Host
	secretValues := slices.SortedFunc(slices.Values(target.secretPlaces()), slices.Compare)
	return &host{target: target, files: r.files, labels: labels, stack: r.stack(labels), mode: mode, secretValues: secretValues}, nil
}

// Root implements template.Data.
func (h *host) Root(name string) any {
	switch name {
	case template.Labels:
		return h.labelRoot.get(h.mergeLabels)
	case template.Values:
		return h.valueRoot.get(h.mergeValues)
	case template.Facts:
		return h.factRoot.get(h.mergeFacts)
	}
	return h.target.Host
}

func (h *host) mergeLabels() map[string]any {
	labels, given := make(map[string]any, len(h.labels)), map[string]any{}
	for key, value := range h.labels {
		labels[key] = value
	}
	for key, value := range h.target.Labels {
		given[key] = value
	}
	template.Marker{Root: template.Labels}.Mark(labels, given, nil)
	return labels
}

// mergeValues copies only what the host's own values touch.
func (h *host) mergeValues() map[string]any {
	shared := h.stack.values.merged
	if len(h.target.Values) == 0 {
		return shared
	}
	touched := map[string]any{}
	for key := range h.target.Values {
		touched[key] = shared[key]
	}
	all := maps.Clone(shared)
	maps.Copy(all, values.Merge(values.Replace, values.Layer{Values: touched}, values.Layer{Values: h.target.Values}))
	template.Marker{Root: template.Values, Secret: h.isSecretValue}.Mark(all, h.target.Values, shared)
	return all
}

func (h *host) isSecretValue(keys []string) bool {
	_, found := slices.BinarySearchFunc(h.secretValues, keys, slices.Compare)
	return found
}

func (h *host) mergeFacts() map[string]any {
	facts := make(map[string]any, len(machineFacts)+len(h.target.Facts))
	if h.mode&unknownMachineFacts != 0 {
		for _, key := range machineFacts {
			facts[key] = template.Unknown{Key: "facts." + key}
		}
	}
	for key, fact := range h.target.Facts {
		facts[key] = values.Clone(fact)
	}
	template.Marker{Root: template.Facts}.Mark(facts, h.target.Facts, nil)
	return facts
}

// Secret implements template.Data with a stand-in, so that a rendering can be shared and shown.
func (h *host) Secret(name string) (string, error) { return template.StandIn(name), nil }

// MayExist implements template.Data.
func (h *host) MayExist(ref template.Ref) bool {
	switch ref.Root {
	case template.Labels:
		return h.mode&unknownLabels != 0 || h.mode&unknownControlPlaneLabels != 0 && isControlPlaneLabel(ref.Keys[0])
	case template.Facts:
		return h.mode&unknownFacts != 0
	}
	return h.mode&unknownValues != 0
}

// fingerprint is the same for two hosts only if they give the same for every input.
func (h *host) fingerprint(inputs []template.Ref, within *use) string {
	key := append(make([]byte, 0, 128), byte(h.mode))
	for _, ref := range inputs {
		switch ref.Root {
		case template.Labels:
			if value, set := h.labels[ref.Keys[0]]; set {
				key = appendText(append(key, '='), value)
			}
			if _, outside := h.target.Labels[ref.Keys[0]]; outside {
				key = append(key, '!')
			}
		case template.Values:
			key = appendPart(appendText(key, h.stack.values.key), h.target.Values, ref.Keys)
			for _, place := range h.secretValues {
				if shared := min(len(place), len(ref.Keys)); slices.Equal(place[:shared], ref.Keys[:shared]) {
					key = appendList(key, place, appendText)
				}
			}
		case template.Facts:
			key = appendPart(key, template.Forced(h.target.Facts, ref.Keys), ref.Keys)
		case template.Name, template.Params, template.Locals:
			if within != nil {
				key = within.appendInput(key, ref)
			}
		}
		key = append(key, ';')
	}
	if len(key) > 1<<10 {
		sum := sha256.Sum256(key)
		return string(sum[:])
	}
	return string(key)
}

func appendText(out []byte, text string) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// appendPart encodes what data has at keys, or on the way there.
func appendPart(out []byte, data map[string]any, keys []string) []byte {
	var part any = data
	for _, key := range keys {
		object, isMap := part.(map[string]any)
		if !isMap {
			break
		}
		var set bool
		if part, set = object[key]; !set {
			return out
		}
		out = append(out, '.')
	}
	encoded, _ := json.Marshal(part) // values have JSON's types
	return append(out, encoded...)
}
