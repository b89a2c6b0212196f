package service

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// maskOf is where a mask lies that outlasts a reboot.
func maskOf(h *host.Host, service string) string {
	return path.Join(adminUnits, findUnit(h, service).name)
}

// isMasked does not count a mask that the next boot takes away.
func (p *provider) isMasked(service string) bool {
	u := findUnit(p.env.Host, service)
	return u.masked && !host.Within(u.path, "/run")
}

// withMask adds a change of the mask to what rest finds. A masked unit cannot be inspected, so if the mask is
// to go, rest is called only once it has gone.
func (p *provider) withMask(ctx context.Context, want *manifest.Service, rest func(context.Context) (resource.Difference, error)) (resource.Difference, error) {
	if want.Masked == nil || p.Name() != "systemd" && !*want.Masked {
		return rest(ctx)
	}
	if p.Name() != "systemd" {
		return resource.Difference{}, fmt.Errorf("cannot mask %s: %s has no masks; declare state: stopped and enabled: false", want.Name, p.Name())
	}
	u := findUnit(p.env.Host, want.Name)
	if !*want.Masked && u.masked {
		if dir := path.Dir(u.path); dir != adminUnits && dir != runtimeUnits || path.Base(u.path) != u.name {
			return resource.Difference{}, fmt.Errorf("cannot unmask %s: it is masked by %s, which is not its own mask", want.Name, u.path)
		}
		return resource.Difference{
			Action: protocol.ActionUpdate, Reason: "masked → unmasked", Starts: is(want.Running, true), Detail: work{name: want.Name, unmasked: rest},
		}, nil
	}
	found, err := rest(ctx)
	if err != nil || !*want.Masked || p.isMasked(want.Name) {
		return found, err
	}
	if err := p.checkMaskable(u); err != nil && !p.env.Awaits(manifest.TypeFile, manifest.TypeSymlink, manifest.TypeExec, manifest.TypeScript) {
		return resource.Difference{}, fmt.Errorf("cannot mask %s: %w", want.Name, err)
	}
	next, _ := found.Detail.(work)
	next.name, next.mask = want.Name, true
	found.Action, found.Detail = protocol.ActionUpdate, next
	found.Note("unmasked → masked")
	return found, nil
}

func (p *provider) checkMaskable(u unitFile) error {
	place := path.Join(adminUnits, u.name)
	info, err := p.env.Host.Lstat(place)
	switch {
	case info.Exists():
		return fmt.Errorf("its unit file is at %s, where the mask would be; declare that file absent instead", place)
	case slices.Contains(unitDirs[:slices.Index(unitDirs, adminUnits)], path.Dir(u.path)):
		return fmt.Errorf("%s comes before any mask", u.path)
	}
	return err
}

// unmaskAll takes masks away, and gives each job the work that was hidden behind its mask.
func (p *provider) unmaskAll(ctx context.Context, jobs []*job) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.unmasked == nil })
	for _, j := range jobs {
		for _, dir := range []string{adminUnits, runtimeUnits} {
			if u := findUnit(p.env.Host, j.name); u.masked && u.path == path.Join(dir, u.name) {
				j.Err = cmp.Or(j.Err, p.env.Host.Remove(u.path))
			}
		}
	}
	p.reload(ctx, jobs)
	for _, j := range jobs {
		if j.Err == nil {
			var rest resource.Difference
			rest, j.Err = j.unmasked(ctx)
			if hidden, is := rest.Detail.(work); is {
				j.work = hidden
			}
			j.Starts = rest.Starts
			j.Note(rest.Reason)
		}
	}
}

// maskAll comes after the stops, for which systemd needs the units.
func (p *provider) maskAll(ctx context.Context, jobs []*job) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.mask || j.Err != nil })
	for _, j := range jobs {
		j.Err = p.env.Host.Symlink(maskOf(p.env.Host, j.name), "/dev/null", host.Attrs{})
	}
	p.reload(ctx, jobs)
}

func (p *provider) reload(ctx context.Context, jobs []*job) {
	if len(jobs) > 0 && p.manager != nil {
		err := p.manager.refresh(ctx, nil, true)
		together(jobs, func(*job) error { return err })
	}
}
