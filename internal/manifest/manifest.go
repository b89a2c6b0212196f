// Package manifest is the typed desired state of one host. It does no I/O.
package manifest

import "slices"

// Manifest is everything that one host should have.
type Manifest struct {
	Host string
	// Digest covers the resources and their content, and neither Host nor secret values.
	Digest    string
	Resources []*Resource
	// Secrets names every secret that the resources need, sorted.
	Secrets []string
	// Computed is text that templates have made from secrets, which output must hide as it does them.
	Computed []string
	// Retired are the uses of modules that are absent. What they declared is pruned, whatever the Policy says.
	Retired []Ref
	Policy
}

// Retires reports whether a resource lies in a use that is absent.
func (m *Manifest) Retires(ref Ref) bool {
	return slices.ContainsFunc(m.Retired, func(use Ref) bool { return use.Covers(ref) })
}

// Resource is one managed thing, fully merged and rendered. Hosts may share it: never modify one.
type Resource struct {
	Ref Ref
	// Aliases are the references that it has in other uses of modules, which declare the same.
	Aliases []Ref
	// Desired points to the struct named like Ref.Type.
	Desired Desired
	// Requires and the triggers name resources of the same manifest; patterns are already expanded.
	Requires  []Ref
	RestartOn []Ref
	ReloadOn  []Ref

	RebootRequired bool
	// ReportDrift applies the resource when its desired state changes, and otherwise only reports.
	ReportDrift bool
	Prune       Pruning
	// Sensitive means that no output may show the desired state or what it replaces.
	Sensitive bool
	// WritesSecret means that the content or the line is itself secret, and not only a field such as the owner.
	WritesSecret bool
	// Digest changes when the desired state does, secret values aside.
	Digest string
	// Err is why the resource cannot be applied, such as a missing secret. It fails only this resource.
	Err error
}

// Refs lists its reference and its aliases.
func (r *Resource) Refs() []Ref { return append([]Ref{r.Ref}, r.Aliases...) }
