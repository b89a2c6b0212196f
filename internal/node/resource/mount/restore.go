package mount

import (
	"cmp"
	"context"
	"io/fs"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// aspectData marks a file system in memory that has files, which no later mount brings back.
const aspectData = "data"

// aspectHidden marks a point that has a file system which another covers.
const aspectHidden = "hidden"

// aspectSource is where a bind mount that fstab does not have came from.
const aspectSource = "source"

// Observe implements resource.Restorer. It has the line of fstab as it is written, and that of the kernel's table.
func (p *provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	point := r.Desired.(*manifest.Mount).Path
	table, err := p.table()
	if err != nil {
		return nil, err
	}
	state := resource.State{}
	for line := range strings.Lines(table.text) {
		if e := parseEntry(line); e.path == point {
			state[manifest.AspectSaved], state[manifest.AspectOptions] = strings.TrimSuffix(line, "\n"), e.options
		}
	}
	if p.env.Host.Live() {
		now, actual, err := p.live(point)
		if err != nil {
			return nil, err
		}
		if count := stacked(p.env.Host, actual); count > 1 || count == 1 && now.path == "" {
			state[aspectHidden] = resource.Flag(true)
		}
		if now.path != "" {
			state[manifest.AspectLive] = now.String()
			if !state.Has(manifest.AspectSaved) {
				state[aspectSource] = boundFrom(p.env.Host, actual)
			}
			if now.isInMemory() && !state.Has(aspectSource) && !parseEntry(state[manifest.AspectSaved]).binds() && holdsFiles(p.env.Host, now.path) {
				state[aspectData] = resource.Flag(true)
			}
		}
	}
	state[manifest.AspectExists] = resource.Flag(len(state) > 0)
	return state, nil
}

// Restore implements resource.Restorer.
func (p *provider) Restore(ctx context.Context, to resource.Restoration) (found resource.Difference, err error) {
	declared := *to.Desired.(*manifest.Mount)
	if to.Pruning && !to.Wants(manifest.AspectSaved) {
		declared.Options = []string{cmp.Or(to.Former[manifest.AspectOptions], "defaults")}
		return p.Look(ctx, resource.Request{Resource: &manifest.Resource{Ref: to.Ref, Desired: &declared}})
	}
	now, err := p.Observe(ctx, to.Resource)
	if err != nil {
		return found, err
	}
	if line := to.Former[manifest.AspectSaved]; to.Pruning && line != now[manifest.AspectSaved] {
		action := protocol.ActionUpdate
		if line == "" {
			action = protocol.ActionRemove
		}
		found = p.rewrite(to.Resource, line, action, declared.Path+" in fstab")
	}
	if p.env.Host.Live() && to.Wants(manifest.AspectLive) && now[manifest.AspectLive] != to.Former[manifest.AspectLive] {
		err = p.restoreLive(to, parseEntry(now[manifest.AspectLive]), &found)
	}
	if err == nil && to.Pruning && now.Has(aspectHidden) && !to.Former.Has(aspectHidden) && !to.Former.Has(manifest.AspectLive) {
		found.Then(func(context.Context) error { return p.stillHidden(declared.Path, to.Final) })
	}
	return found, err
}

// stillHidden is the error of a pruned mount that a later one has covered. That may be pruned next.
func (p *provider) stillHidden(path string, final bool) error {
	p.env.Host.Forget()
	_, point, err := p.live(path)
	switch reason := path + " has a file system that another one hides"; {
	case err != nil || stacked(p.env.Host, point) == 0:
		return err
	case final:
		return resource.Stays(reason)
	default:
		return resource.Partly(reason)
	}
}

func (p *provider) restoreLive(to resource.Restoration, now entry, found *resource.Difference) error {
	was := parseEntry(to.Former[manifest.AspectLive])
	// The kernel's table does not say where a bind mount came from, nor give a password.
	saved := parseEntry(to.Former[manifest.AspectSaved])
	switch {
	case was.path == "":
		return p.unmounting(to, now, found)
	case now.path == "":
		source := cmp.Or(saved, was)
		if source.path = was.path; to.Former.Has(aspectSource) {
			restrictions := lostFlags(was, entry{})
			source.device, source.fsType, source.options = to.Former[aspectSource], "none", strings.Join(append(restrictions, "bind"), ",")
		}
		found.Note("not mounted")
		found.First(func(ctx context.Context) error { return p.mount(ctx, source) })
		if to.Wants(aspectData) {
			found.Unfixable = "the files in " + was.path + " were only in memory, and went when it was unmounted"
		} else if to.Wants(aspectHidden) {
			found.Unfixable = "only the topmost of the file systems on " + was.path + " is mounted again"
		}
	case now.device == was.device:
		if saved.binds() {
			was.device, was.options = saved.device, saved.options
		}
		found.Note("options")
		found.First(func(ctx context.Context) error { return p.remount(ctx, now, was) })
	}
	return nil
}

func (p *provider) unmounting(to resource.Restoration, now entry, found *resource.Difference) error {
	declared := entry{options: strings.Join(to.Desired.(*manifest.Mount).Options, ",")}
	if now.isInMemory() && !declared.binds() && !p.env.Plan && holdsFiles(p.env.Host, now.path) {
		stays := now.path + " stays mounted until the next boot, as it holds data that is only in memory"
		if !to.Pruning || !to.Final {
			return resource.Skip(stays)
		}
		found.Note(stays)
		return nil
	}
	found.Note("unmount " + now.path)
	found.First(func(ctx context.Context) error {
		err := p.unmount(ctx, now.path, declared.has("rbind"))
		if err != nil && to.Pruning && strings.Contains(err.Error(), "busy") {
			return resource.Skip(now.path + " stays mounted, as it is in use")
		}
		return err
	})
	found.Action = protocol.ActionRemove
	return nil
}

func (e entry) isInMemory() bool { return e.fsType == "tmpfs" || e.fsType == "ramfs" }

// holdsFiles takes an error for a yes. Empty directories are no data.
func holdsFiles(h *host.Host, dir string) bool {
	return h.Walk(dir, func(_ string, info host.Info) error {
		if !info.IsDir() {
			return fs.ErrExist
		}
		return nil
	}) != nil
}
