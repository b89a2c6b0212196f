package archive

import (
	"path"
	"regexp"
	"slices"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// survey marks the directories of next that are somebody else's, and records what its other members will
// overwrite. earlier is the version that it replaces, or nil.
func (p provider) survey(r *manifest.Resource, next, earlier *index) error {
	had, enclosing := earlier.byName(), p.enclosing(next.Path)
	// Below anything that is not a directory yet, a look would go through a link that is about to be replaced.
	stands := map[string]bool{path.Dir(next.Path): true}
	foreign := map[string]bool{}
	var taken []string
	for _, e := range next.everything() {
		name := path.Join(next.top(), e.Path)
		if old, known := had[name]; known {
			stands[name], foreign[e.Path] = old.Sort == directory, old.Foreign && e.Sort == directory
			continue
		}
		if !stands[path.Dir(name)] {
			continue
		}
		if e.Sort == directory {
			info, err := p.Host.Stat(name)
			if err != nil {
				return err
			}
			stands[name], foreign[e.Path] = info.IsDir(), info.IsDir() && p.isForeign(name, enclosing)
		}
		if !stands[name] {
			taken = append(taken, name)
		}
	}
	next.mark(func(e entry) bool { return foreign[e.Path] })
	next.Surveyed = true
	return p.TakeOver(r, taken)
}

// isForeign is false for a directory that Kedge made, so that its owner does not depend on which resource came first.
func (p provider) isForeign(name string, enclosing map[string]bool) bool {
	info, _ := p.Host.Lstat(name)
	return !info.IsDir() || p.Host.IsMountPoint(name) || !enclosing[name] && !p.Made(name)
}

// enclosing holds what the archives above top have brought.
func (p provider) enclosing(top string) map[string]bool {
	names := map[string]bool{}
	for _, r := range p.Manifest.Resources {
		if outer := sourceOf(r); outer.Path != "" && outer.Path != top && host.Within(top, outer.Path) {
			installed, _ := storeFor(p.State, outer.Path).read() // its own Look reports that
			for name, entry := range installed.byName() {
				names[name] = names[name] || !entry.Foreign
			}
		}
	}
	return names
}

func (x *index) mark(foreign func(entry) bool) {
	x.Foreign = !x.Single && foreign(entry{Path: ".", Sort: directory})
	for i, e := range x.Entries {
		x.Entries[i].Foreign = foreign(e)
	}
}

var systemDirectory = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(etc|home|opt|srv|var(/(cache|lib|log|opt|www))?)$|` +
		`^(/usr(/local)?)?(/(s?bin|etc|games|include|lib(64|exec)?|src|share(/(doc|info))?|(share/)?man(/man\d)?))?$`)
})

// presumeForeign stands in for a survey that was never made: the system's own directories were there first.
func (x *index) presumeForeign() {
	x.mark(func(e entry) bool {
		return e.Sort == directory && systemDirectory().MatchString(path.Join(x.top(), e.Path))
	})
}

// ownsTop reports whether the archive's owner and group are also those of the directory at its path.
func (p provider) ownsTop(contents *index, info host.Info) bool {
	return !contents.Single && !contents.Foreign && !info.IsLink() && !slices.ContainsFunc(p.Manifest.Resources, func(other *manifest.Resource) bool {
		dir, is := other.Desired.(*manifest.Directory)
		return is && dir.Path == contents.Path && dir.Footprint().Owners != manifest.Ownership{}
	})
}

// places says where each entry lies, with no link before the last element.
func (p provider) places(contents *index) (places map[string]string, err error) {
	places = make(map[string]string, len(contents.Entries)+1)
	places["."], err = p.Host.Resolve(contents.top())
	for _, e := range contents.Entries {
		if places[e.Path] = path.Join(places[path.Dir(e.Path)], path.Base(e.Path)); e.Foreign && err == nil {
			places[e.Path], err = p.Host.Resolve(places[e.Path])
		}
	}
	return places, err
}
