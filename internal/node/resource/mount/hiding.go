package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	// firstPerson is the lowest uid that is not a service's.
	firstPerson = 1000
	// scratchMode is that of /tmp, whose content nobody expects to last.
	scratchMode = 0o1777
)

// refuseHiding is the error of a mount that would cover what is in use. With a line in fstab, the
// files were hidden before, and the next boot will hide them anyway.
func (p *provider) refuseHiding(r *manifest.Resource, e entry, inFstab bool) error {
	h, want := p.env.Host, r.Desired.(*manifest.Mount)
	// An overlay, or a bind of a directory to itself, shows what it covers.
	showsThrough := slices.Contains(want.Footprint().Sources, want.Path)
	table, err := p.kernel()
	if err != nil || want.AllowHiding || showsThrough && e.has("rbind") {
		return err
	}
	for _, point := range slices.Sorted(maps.Keys(table)) {
		if point != e.path && host.Within(point, e.path) {
			return fmt.Errorf("cannot mount %s: it would hide the file system on %s; unmount that first, or set allowHiding: true", e.path, point)
		}
	}
	if top, _ := h.Lstat(e.path); inFstab || showsThrough || !top.IsDir() || top.Mode == scratchMode {
		return nil
	}
	var hidden string
	err = h.Walk(e.path, func(name string, info host.Info) error {
		switch claim := p.env.Claim(r, name); {
		case claim == resource.Managed:
			return fs.SkipDir // it is made again on top
		case !info.IsDir():
			hidden = name
		case claim < resource.Shared && info.UID > 0 && info.UID < firstPerson && (name != e.path || e.setting("uid") == ""):
			hidden = name + ", which belongs to a service"
		default:
			return nil
		}
		return fs.ErrExist
	})
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot mount %s: it would hide %s; move what is there, or set allowHiding: true", e.path, hidden)
	}
	if errors.Is(err, fs.ErrPermission) && p.env.Plan {
		return nil
	}
	return err
}
