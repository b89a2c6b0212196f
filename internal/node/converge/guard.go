package converge

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// ownPaths lists Kedge's own places within the root, as they are written and as links lead.
func ownPaths(h *host.Host, protected []string) []string {
	own := slices.Clone(manifest.OwnDirs)
	for _, outside := range protected {
		outside, err := filepath.Abs(outside)
		if err != nil {
			continue
		}
		resolved, _ := filepath.EvalSymlinks(outside)
		for _, name := range []string{outside, resolved} {
			if name != h.Root() && host.Within(name, h.Root()) {
				own = append(own, path.Join("/", strings.TrimPrefix(name, h.Root())))
			}
		}
	}
	for _, name := range own {
		if resolved, err := h.Resolve(name); err == nil {
			own = append(own, resolved)
		}
	}
	slices.Sort(own)
	return slices.Compact(own)
}

func asWritten(name string) string { return name }

// throughLinks is the entry that a write to name would reach.
func (m *Machine) throughLinks(name string) string {
	parent, err := m.host.Resolve(path.Dir(name))
	if err != nil {
		return name // the write will fail for the same reason
	}
	return path.Join(parent, path.Base(name))
}

// locate is throughLinks during the looks of one batch, between which nothing is changed.
func (p *pass) locate(name string) string {
	dir, base := path.Split(name)
	if parent, known := p.parents.Load(dir); known {
		return path.Join(parent.(string), base)
	}
	located := p.machine.throughLinks(name)
	p.parents.Store(dir, path.Dir(located))
	return located
}

// guard refuses a resource that would change Kedge's identity, trust or state. Whoever can push
// one bad release must not be able to cut the machine off from the next.
func (p *Program) guard(at *manifest.Footprint, locate func(string) string) error {
	if at.Path == "" {
		return nil
	}
	if at.Path == host.SettingsFile && at.Form == manifest.FormFile && p.CheckSettings != nil && !at.Absent {
		return p.checkSettings(at)
	}
	names := []string{locate(at.Path)}
	if at.Form == manifest.FormEdit {
		names = append(names, path.Dir(locate(at.Path+"/x")))
	}
	return at.Trespass(p.machine.own, names...)
}

// checkSettings lets the agent's settings be managed, if the agent would start with them.
func (p *Program) checkSettings(at *manifest.Footprint) error {
	if at.Content == nil {
		return nil
	}
	text, err := at.Content.Bytes()
	if err == nil {
		err = p.CheckSettings(text)
	}
	if err != nil {
		return fmt.Errorf("cannot validate %s, so it is unchanged: %w", at.Path, err)
	}
	return nil
}
