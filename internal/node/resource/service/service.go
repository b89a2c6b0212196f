// Package service manages the services of systemd and OpenRC.
package service

import (
	"context"
	"errors"
	"fmt"
	"path"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind is the resource type Service.
func Kind() resource.Kind {
	return resource.Kind{
		Open: open,
		Targets: func(_ *host.Host, r *manifest.Resource) []engine.Target {
			return []engine.Target{{Service: desired(r).Name}}
		},
		Brings: bootLinks,
		Reread: reread,
		// A unit may be declared by an alias, as sshd is one of ssh.
		Succeeds: func(h *host.Host, next, old *manifest.Resource) bool {
			return systemctl{h}.ownName(desired(next).Name) == systemctl{h}.ownName(desired(old).Name)
		},
	}
}

// bootLinks lists the places at which either init system may record that a service is enabled.
func bootLinks(env *resource.Env, r *manifest.Resource) (links []string) {
	want := desired(r)
	if !is(want.Enabled, true) {
		return nil
	}
	for _, level := range bootLevels {
		links = append(links, path.Join(openRCLevels, level, want.Name))
	}
	const units = "/etc/systemd/system"
	unit := systemctl{env.Host}.ownName(want.Name)
	names, _ := env.Host.List(units)
	for _, name := range names {
		if kind := path.Ext(name); kind == ".wants" || kind == ".requires" || kind == ".upholds" {
			links = append(links, path.Join(units, name, unit))
		} else if name == unitName(want.Name) && name != unit {
			links = append(links, path.Join(units, name)) // the alias by which it is declared
		}
	}
	return links
}

func desired(r *manifest.Resource) *manifest.Service { return r.Desired.(*manifest.Service) }

type provider struct {
	env  *resource.Env
	init initSystem
	// manager is nil when the init system is installed but does not run this root.
	manager manager
	// own is what Kedge's own service needs, which waits for the end of the pass.
	own *work
}

func open(ctx context.Context, env *resource.Env) (resource.Provider, error) {
	h := env.Host
	switch {
	case systemdRuns(h):
		running, err := connectSystemd(ctx, h)
		if err != nil {
			return nil, err
		}
		return &provider{env: env, init: running, manager: running}, nil
	case openRCRuns(h):
		running := &openRC{host: h}
		return &provider{env: env, init: running, manager: running}, nil
	case h.Exists(openRCLevels) && !bootsSystemd(h):
		return &provider{env: env, init: &openRC{host: h}}, nil
	case h.Has("systemctl"):
		return &provider{env: env, init: systemctl{h}}, nil
	}
	return nil, resource.NoProvider(h, manifest.TypeService)
}

func (p *provider) Name() string { return p.init.name() }

// work is what Look found to do for one service.
type work struct {
	name string
	// enable is nil when the service already starts at boot, or does not, as it should.
	enable *bool
	verb   verb
	// restores means that files may have gone back behind the pass's back.
	restores bool
}

// findings collects a Difference.
type findings struct {
	resource.Difference
	work
}

var errMasked = errors.New("it is masked, and Kedge does not undo that: unmask it by hand")

func (p *provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	want := desired(request.Resource)
	found := &findings{work: work{name: want.Name}}
	err := p.lookAtBoot(ctx, want, found)
	if err == nil {
		err = p.lookAtProcess(ctx, request, found)
	}
	if err == nil && p.env.OnTrial && (found.verb == stop || is(found.enable, false)) && p.manager != nil && p.manager.holdsKedge(ctx, want.Name) {
		err = errors.New("it is the agent's own service, and no release could start that again; stop it on the machine")
	}
	switch {
	case errors.Is(err, errNoService) && onlyKeptDown(want):
		return resource.Difference{Reason: "not installed"}, nil
	case errors.Is(err, errNoService) && p.env.Awaits(bringers...):
		return resource.Difference{Action: protocol.ActionUpdate, Reason: "not installed yet"}, nil
	case err != nil:
		return resource.Difference{}, fmt.Errorf("cannot manage %s: %w", want.Name, err)
	}
	return found.difference(), nil
}

func (f *findings) difference() resource.Difference {
	if f.enable != nil || f.verb != "" {
		f.Action, f.Detail, f.Starts = protocol.ActionUpdate, f.work, f.verb != "" && f.verb != stop
	}
	return f.Difference
}

// bringers are the types whose change may install a service.
var bringers = []manifest.Type{
	manifest.TypePackage, manifest.TypeArchive, manifest.TypeDirectory, manifest.TypeFile, manifest.TypeSymlink, manifest.TypeExec,
}

// onlyKeptDown reports whether a service that does not exist is all that is asked for.
func onlyKeptDown(want *manifest.Service) bool {
	return !is(want.Running, true) && !is(want.Enabled, true) && (want.Running != nil || want.Enabled != nil)
}

func is(field *bool, value bool) bool { return field != nil && *field == value }

func (p *provider) lookAtBoot(ctx context.Context, want *manifest.Service, found *findings) error {
	if want.Enabled == nil {
		return nil
	}
	now, err := p.init.enablement(ctx, want.Name)
	if err != nil {
		return err
	}
	next := disabled
	if *want.Enabled {
		next = enabled
	}
	switch {
	case now == next, now == masked && next == disabled:
	case now == masked:
		return errMasked
	case now == enabled, now == disabled:
		found.enable = want.Enabled
		found.Note(fmt.Sprintf("%s → %s", now, next))
	default:
		found.Unfixable = fmt.Sprintf("it is %s, so it cannot be %s", now, next)
	}
	return nil
}

func (p *provider) lookAtProcess(ctx context.Context, request resource.Request, found *findings) error {
	want := desired(request.Resource)
	if p.manager == nil {
		if want.Running != nil && p.env.Host.Live() {
			found.Skipped = p.Name() + " is not running, so it can neither start nor stop " + want.Name
		}
		return nil
	}
	if p.own != nil && p.own.name == want.Name {
		return nil
	}
	now, err := p.manager.status(ctx, want.Name)
	if err != nil {
		return err
	}
	switch {
	case is(want.Running, false):
		if !now.phase.atRest() {
			found.verb = stop
			found.Note(fmt.Sprintf("%s → %s", now.phase, stopped))
		}
	case is(want.Running, true) && now.phase != running && now.phase != finished:
		if now.masked {
			return errMasked
		}
		found.verb = start
		// One that is on its way up has read its configuration already.
		if now.phase == starting && request.Trigger != resource.NoTrigger {
			found.verb = restart
		}
		found.Note(fmt.Sprintf("%s → %s", now.phase, running))
	case request.Trigger != resource.NoTrigger && (want.Running != nil || !now.phase.atRest() && now.phase != stopping):
		found.verb = restart
		if request.Trigger == resource.Reload {
			found.verb = reload
		}
		found.Note(string(found.verb))
	}
	found.Note(p.manager.caveat(ctx, want.Name, now, found.verb))
	return nil
}
