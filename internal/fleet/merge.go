package fleet

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// maxRenderings bounds how many renderings of one resource are kept for other hosts.
const maxRenderings = 256

// merged is the declarations of one resource, lowest layer first.
type merged struct {
	declarations []*declaration
	fields       *manifest.Definition
	// within is the use that has it, as text, if it is a module's. doubt is that of the use.
	within string
	doubt  *template.Unknown

	// prepare sets the rest.
	prepare sync.Once
	// settings has the winner of each field, with state first, and all settings of a united one.
	settings []*setting
	// rivals pairs a winner with each setting that differs from it at the same precedence.
	rivals        [][2]*setting
	forEach, when *setting
	// nested has all settings of the nested fields, highest first.
	nested []*setting
	// inputs is all that a rendering can depend on, unless it is perHost.
	inputs  []template.Ref
	perHost bool
	// writesHost means that the host's name goes into the content, where it can cause no error.
	writesHost bool
	// fixed is the rendering if nothing can vary it.
	fixed      *rendering
	renderings memo[*rendering]

	membered sync.Once
	member   *merged
}

func (r *Repository) merge(declarations []*declaration) *merged {
	return r.merged.get(idsKey(declarations, func(d *declaration) int { return d.id }), func() *merged { return newMerged(declarations) })
}

func newMerged(declarations []*declaration) *merged {
	m := &merged{declarations: slices.Clone(declarations), fields: declarations[0].fields}
	m.renderings.limit = maxRenderings
	return m
}

// top is the declaration of the highest layer.
func (m *merged) top() *declaration { return m.declarations[len(m.declarations)-1] }

// winner returns the setting of a slot, or nil.
func (m *merged) winner(slot string) *setting {
	for _, s := range m.settings {
		if s.field.Slot() == slot {
			return s
		}
	}
	return nil
}

// prepared folds the declarations on first use.
func (m *merged) prepared(files *files) *merged {
	m.prepare.Do(func() {
		m.fold()
		m.findInputs(files)
		if len(m.inputs) == 0 && !m.perHost && !m.writesHost {
			m.fixed = m.render(files.anyHost, nil)
		}
	})
	return m
}

func (m *merged) fold() {
	m.settings = make([]*setting, 0, len(m.top().settings))
	for _, d := range slices.Backward(m.declarations) {
		for _, s := range d.settings {
			if s.nested != nil {
				m.nested = append(m.nested, s)
			}
			switch winner := m.winner(s.field.Slot()); {
			case winner == nil && s.field.Name == "state":
				m.settings = slices.Insert(m.settings, 0, s)
			case winner == nil || s.field.Is(schema.United):
				m.settings = append(m.settings, s)
			case s.nested == nil && winner.of.layer.precedence == d.layer.precedence && !winner.agreesWith(s):
				m.rivals = append(m.rivals, [2]*setting{winner, s})
			}
		}
	}
	m.forEach, m.when = m.winner("forEach"), m.winner("when")
}

func (s *setting) agreesWith(other *setting) bool {
	switch {
	case s.field != other.field:
		return false
	case s.isPath():
		return s.pathTo(s.items[0].raw) == other.pathTo(other.items[0].raw)
	case s.value == nil || other.value == nil:
		return reflect.DeepEqual(s.written(), other.written())
	}
	return reflect.DeepEqual(s.value, other.value)
}

// pathTo starts a path at the layer that set it.
func (s *setting) pathTo(relative string) string { return path.Join(s.of.layer.dir, relative) }

func (s *setting) forEachRef() template.Ref {
	place := strings.Split(s.value.(string), ".")
	return template.Ref{Root: place[0], Keys: place[1:]}
}

func (m *merged) findInputs(files *files) {
	seen := map[string]bool{}
	add := func(refs []template.Ref, inContent bool) {
		for _, ref := range refs {
			switch {
			case ref.Root == template.Item || ref.Root == template.Secrets:
			case ref.Root == template.Host && ref.OnlyWritten && inContent:
				m.writesHost = true
			case ref.Root == template.Host || ref.Root == template.Labels && (len(ref.Keys) == 0 || ref.Keys[0] == hostLabel):
				m.perHost = true
			default:
				if key := string(appendList([]byte(ref.Root), ref.Keys, appendText)); !seen[key] {
					seen[key], m.inputs = true, append(m.inputs, ref)
				}
			}
		}
	}
	add(m.top().name.refs(), false)
	if used := m.top().module; used != nil {
		add(used.inputs, false)
	}
	if m.forEach != nil {
		add([]template.Ref{m.forEach.forEachRef()}, false)
	}
	for _, s := range slices.Concat(m.settings, m.nested) {
		for _, item := range s.items {
			add(item.refs(), s.field.Name == "content" && s.nested == nil)
		}
		if s.field.Use != schema.TemplateFile {
			continue
		}
		if relative, literal := s.value.(string); !literal {
			m.perHost = true
		} else if file, err := files.template(s.pathTo(relative)); err == nil {
			add(file.Refs, true)
		}
	}
}

// readsHost reports whether a resource of a module can differ between two hosts that share its use.
func (m *merged) readsHost() bool {
	return m.perHost || m.writesHost || slices.ContainsFunc(m.inputs, func(ref template.Ref) bool { return ref.Root == template.Facts })
}

// renderFor renders the resource, unless another host has shown what would come out. The use is the one that
// has it, or nil.
func (m *merged) renderFor(h *host, within *use) *rendering {
	switch m.prepared(h.files); {
	case m.fixed != nil:
		return m.fixed
	case m.perHost || m.writesHost && h.mode&contentUnused == 0:
		return m.render(h, within)
	}
	return m.renderings.get(h.fingerprint(m.inputs, within), func() *rendering { return m.render(h, within) })
}
