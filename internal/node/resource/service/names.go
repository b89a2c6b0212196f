package service

import (
	"cmp"
	"path"
	"slices"

	"kedge/internal/manifest"
)

// aliasFile, in the state directory, maps the aliases that went when Kedge disabled their units to those units.
const aliasFile = "native/aliases.json"

// resolved is a resource's desired state, under the service's own name if it is declared by an alias.
func (p *provider) resolved(r *manifest.Resource) *manifest.Service {
	want := *desired(r)
	own, exists := p.init.resolve(want.Name)
	if !exists {
		own = cmp.Or(p.formerAliases()[want.Name], own)
	}
	if own != manifest.UnitName(want.Name) {
		want.Name = own
	}
	return &want
}

func (p *provider) formerAliases() map[string]string {
	aliases := map[string]string{}
	_, _ = p.env.State.Read(aliasFile, &aliases) // without it, an alias that has gone names nothing
	return aliases
}

func (p *provider) rememberAlias(alias, own string) error {
	aliases := p.formerAliases()
	if alias == own || aliases[alias] == own {
		return nil
	}
	aliases[alias] = own
	return p.env.State.Write(aliasFile, aliases)
}

// declaration is what the manifest itself says of a unit that belongs to another. It is empty if nothing.
func (p *provider) declaration(unit string) *manifest.Service {
	for _, r := range p.env.Manifest.Resources {
		if r.Ref.Type == manifest.TypeService {
			if want := p.resolved(r); manifest.UnitName(want.Name) == unit {
				return want
			}
		}
	}
	return &manifest.Service{}
}

// isRetired reports whether the manifest removes a unit's file.
func (p *provider) isRetired(unit string) bool {
	return slices.ContainsFunc(p.env.Manifest.Resources, func(r *manifest.Resource) bool {
		f := r.Desired.Footprint()
		name := path.Base(f.Path)
		return f.Absent && manifest.DefinedService(f.Path) == name && (name == unit || name == manifest.UnitTemplate(unit))
	})
}
