// Package service manages the services of systemd and OpenRC.
package service

import (
	"cmp"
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
		Targets: func(h *host.Host, r *manifest.Resource) []engine.Target {
			targets := []engine.Target{{Service: desired(r).Name}}
			if desired(r).Masked != nil {
				targets = append(targets, engine.Target{Path: maskOf(h, desired(r).Name)})
			}
			return targets
		},
		Brings: bootLinks,
		Reread: reread,
		// A unit may be declared by an alias, as sshd is one of ssh.
		Succeeds: func(h *host.Host, next, old *manifest.Resource) bool {
			return findUnit(h, desired(next).Name).name == findUnit(h, desired(old).Name).name
		},
	}
}

// bootLinks lists the places at which either init system may record that a service is enabled, or masked.
func bootLinks(env *resource.Env, r *manifest.Resource) (links []string) {
	want := desired(r)
	if is(want.Masked, true) {
		return []string{maskOf(env.Host, want.Name)}
	}
	if !is(want.Enabled, true) {
		return nil
	}
	for _, level := range bootLevels {
		links = append(links, path.Join(openRCLevels, level, want.Name))
	}
	if alias := manifest.UnitName(want.Name); alias != findUnit(env.Host, alias).name {
		links = append(links, path.Join(adminUnits, alias))
	}
	return append(links, unitLinks{env.Host}.claimed(want.Name)...)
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
		p := &provider{env: env}
		running, err := connectSystemd(ctx, h, func(unit string) bool { return p.declaration(unit).Running != nil })
		if err != nil {
			return nil, err
		}
		p.init, p.manager = running, running
		return p, nil
	case openRCRuns(h):
		running := &openRC{host: h}
		return &provider{env: env, init: running, manager: running}, nil
	case h.Exists(openRCLevels) && !h.BootsSystemd():
		return &provider{env: env, init: &openRC{host: h}}, nil
	case h.Has("systemctl"):
		return &provider{env: env, init: unitLinks{h}}, nil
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
	// mask is set last. unmasked looks at the service again, once its mask has gone.
	mask     bool
	unmasked func(ctx context.Context) (resource.Difference, error)
	// restores means that files may have gone back behind the pass's back.
	restores bool
	// alone is as in resource.Restoration.
	alone bool
	// former is the state that is restored.
	former resource.State
}

// findings collects a Difference.
type findings struct {
	resource.Difference
	work
}

var errMasked = errors.New("it is masked; declare masked: false, or unmask it by hand")

func (p *provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	want := p.resolved(request.Resource)
	if is(want.Masked, true) {
		request.Trigger = resource.NoTrigger
	}
	found, err := p.withMask(ctx, want, func(ctx context.Context) (resource.Difference, error) { return p.look(ctx, request) })
	if next, _ := found.Detail.(work); next.mask && p.env.OnTrial && p.manager != nil && p.manager.holdsKedge(ctx, want.Name) {
		return resource.Difference{}, fmt.Errorf("cannot mask %s: %w", want.Name, errOwnService)
	}
	return found, err
}

var errOwnService = errors.New("it is the agent's own service, and no release could start that again; stop it on the machine")

func (p *provider) look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	want := p.resolved(request.Resource)
	found := &findings{work: work{name: want.Name}}
	err := p.lookAtBoot(ctx, want, found)
	// A service whose file has gone may still be running, or still have its links.
	if gone := errors.Is(err, errNoService); err == nil || gone && onlyKeptDown(want) && p.manager != nil {
		err = cmp.Or(p.lookAtProcess(ctx, want, request.Trigger, found), err)
	}
	if errors.Is(err, errNoService) && onlyKeptDown(want) && (found.verb == stop || found.enable != nil) {
		err = nil
	}
	if err == nil && p.env.OnTrial && (found.verb == stop || is(found.enable, false)) && p.manager != nil && p.manager.holdsKedge(ctx, want.Name) {
		err = errOwnService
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
	manifest.TypePackage, manifest.TypeArchive, manifest.TypeCheckout, manifest.TypeDirectory, manifest.TypeFile, manifest.TypeSymlink,
	manifest.TypeExec, manifest.TypeScript,
}

// onlyKeptDown reports whether a service that does not exist is all that is asked for.
func onlyKeptDown(want *manifest.Service) bool {
	return !is(want.Running, true) && !is(want.Enabled, true) && (want.Running != nil || want.Enabled != nil || want.Masked != nil)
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
	case now == next, next == enabled && now == generatedOn, next == disabled && (now == masked || now == generatedOff):
	case now == masked:
		return errMasked
	case now == orphaned && next == enabled:
		return errNoService
	case now == enabled, now == disabled, now == partly, now == orphaned:
		found.enable = want.Enabled
		found.Note(fmt.Sprintf("%s → %s", now, next))
	default:
		found.Unfixable = fmt.Sprintf("it is %s, so it cannot be %s", now, next)
	}
	return nil
}

func (p *provider) lookAtProcess(ctx context.Context, want *manifest.Service, trigger resource.Trigger, found *findings) error {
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
		if !now.phase.atRest() || now.orphan != 0 {
			found.verb = stop
			found.Note(fmt.Sprintf("%s → %s", now, stopped))
		}
	case is(want.Running, true) && now.phase != running && now.phase != finished:
		if now.masked {
			return errMasked
		}
		if p.env.Plan && len(p.env.Changed) == 0 {
			if found.Skipped = p.manager.obstacle(ctx, want.Name); found.Skipped != "" {
				return nil
			}
		}
		found.verb = start
		// One that is on its way up, or up in part, has read its configuration already.
		if (now.phase == starting || now.phase == partial) && trigger != resource.NoTrigger {
			found.verb = restart
		}
		found.Note(fmt.Sprintf("%s → %s", now, running))
	case trigger != resource.NoTrigger && (want.Running != nil || !now.phase.atRest() && now.phase != stopping):
		found.verb = restart
		if trigger == resource.Reload {
			found.verb = reload
		}
		found.Note(string(found.verb))
	}
	p.noteCollateralStops(ctx, found)
	found.Note(p.manager.caveat(ctx, want.Name, now, found.verb))
	return nil
}
