// Package converge makes a machine match a manifest: it orders the resources, looks at each,
// changes those that differ, and looks again.
package converge

import (
	"fmt"
	"path"
	"slices"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
)

// Machine is a host, with what Kedge remembers of it and the kinds that can change it.
type Machine struct {
	host  *host.Host
	state *host.State
	kinds map[manifest.Type]resource.Kind
	// own holds the paths, within the root, that no resource may change.
	own []string

	// mu allows one pass at a time, and guards the rest, and what Programs remember of their passes.
	mu      sync.Mutex
	kept    keptIndex
	written written
	// unsaved is the ledger of the last pass, if the disk had no room for it.
	unsaved *ledger
}

// New changes nothing. Kedge's usual directories and state cannot be targets, nor can the real paths in protected.
func New(h *host.Host, state *host.State, kinds map[manifest.Type]resource.Kind, protected ...string) *Machine {
	return &Machine{host: h, state: state, kinds: kinds, own: ownPaths(h, append(protected, state.Path()))}
}

// Program is a manifest in the order in which it is applied.
type Program struct {
	machine  *Machine
	manifest *manifest.Manifest
	// nodes has the resources in the order of the manifest, and steps has them in the order of a pass.
	nodes []node
	steps [][]int
	index map[manifest.Ref]int
	// shared are the resources that have aliases.
	shared []*manifest.Resource
	// sensitive holds the paths that have secrets in them.
	sensitive []string
	// id is identity, worked out once.
	id func() string

	// These may be set before the first pass.
	Data Data
	// CheckSettings judges the text of the agent's settings file. While it is nil, no resource may manage that.
	CheckSettings func(text []byte) error
}

// node is a resource and its place among the others, which are known by their indexes.
type node struct {
	*manifest.Resource
	footprint manifest.Footprint
	step      int
	needs     []int
	// early means that it goes before the users and the packages, which do not need it.
	early bool
	// container is the Directory, Mount or Symlink that the target lies in, or -1.
	container int
	triggers  []trigger
	// orphans are the triggers of a pruned resource whose services have left the manifest too.
	orphans []undo.Trigger
	// broken means that the last pass to reach the resource left it failed or blocked.
	broken bool
}

type trigger struct {
	target int
	kind   resource.Trigger
}

// Load orders a manifest.
func (m *Machine) Load(desired *manifest.Manifest) (*Program, error) {
	p := &Program{
		machine: m, manifest: desired,
		nodes: make([]node, len(desired.Resources)), index: make(map[manifest.Ref]int, len(desired.Resources)),
	}
	for i, r := range desired.Resources {
		p.nodes[i], p.index[r.Ref] = node{Resource: r, footprint: r.Desired.Footprint(), container: -1}, i
		for _, alias := range r.Aliases {
			p.index[alias] = i
		}
		if r.Aliases != nil {
			p.shared = append(p.shared, r)
		}
		if r.Sensitive {
			p.sensitive = append(p.sensitive, p.pathsOf(&p.nodes[i])...)
		}
	}
	p.id = sync.OnceValue(p.identity)
	if err := p.order(); err != nil {
		return nil, fmt.Errorf("cannot order the resources: %w", err)
	}
	return p, nil
}

// maxWatched bounds the paths that are watched for one resource. The rest are left to the timed passes.
const maxWatched = 20_000

// Targets implements engine.Watchable.
func (p *Program) Targets() []engine.Target {
	targets := make([]engine.Target, 0, len(p.nodes))
	for i := range p.nodes {
		n := &p.nodes[i]
		for _, target := range p.targetsOf(n) {
			target.Ref = n.Ref.String()
			targets = append(targets, target)
		}
		if watches := p.machine.kinds[n.Ref.Type].Watches; watches != nil {
			names := watches(&resource.Env{Host: p.machine.host, State: p.machine.state}, n.Resource)
			for _, name := range names[:min(len(names), maxWatched)] {
				targets = append(targets, engine.Target{Ref: n.Ref.String(), Path: name})
			}
		}
	}
	return targets
}

// targetsOf says where a resource's drift would show: in its footprint, and in this machine's own files.
func (p *Program) targetsOf(n *node) (targets []engine.Target) {
	if check, is := n.Desired.(*manifest.Check); is && check.Every > 0 {
		return []engine.Target{{Every: check.Every}}
	}
	switch f := &n.footprint; f.Form {
	case manifest.FormNone, manifest.FormMount:
	case manifest.FormEdit:
		targets = []engine.Target{{Path: f.Path}}
		if resolved, err := p.machine.host.Resolve(f.Path); err == nil && resolved != f.Path {
			targets = append(targets, engine.Target{Path: resolved})
		}
	default:
		targets = []engine.Target{{Path: f.Path, Entries: f.Form == manifest.FormUnpacked || f.Purges || len(f.Entries) > 0}}
		for _, entry := range f.Entries {
			if entry.IsDir() {
				targets = append(targets, engine.Target{Path: path.Join(f.Path, entry.Path), Entries: true})
			}
		}
	}
	kind := p.machine.kinds[n.Ref.Type]
	if kind.Edits != "" {
		targets = append(targets, engine.Target{Path: kind.Edits})
	}
	if kind.Files != nil {
		for _, name := range kind.Files(p.machine.host, n.Resource) {
			targets = append(targets, engine.Target{Path: name})
		}
	}
	if kind.Targets != nil {
		targets = append(targets, kind.Targets(p.machine.host, n.Resource)...)
	}
	return targets
}

// pathsOf lists the paths that a resource writes to, some perhaps twice.
func (p *Program) pathsOf(n *node) []string {
	paths := []string{n.footprint.Path}
	for _, target := range p.targetsOf(n) {
		paths = append(paths, target.Path)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
