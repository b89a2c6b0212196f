package service

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// What is observed of the units that belong to a service, so that a restoration leaves them as they were.
const (
	aspectCompanions = "companions"
	aspectStarted    = "started"
)

func names(state resource.State, aspect, unit string) bool {
	return slices.Contains(strings.Fields(state[aspect]), unit)
}

// formerLinks are those by which a service was enabled, if they are known.
func formerLinks(state resource.State) []string {
	if links := state[manifest.AspectEnabled]; path.IsAbs(links) {
		return strings.Split(links, "\n")
	}
	return nil
}

// relink moves a service that has just been enabled back to the runlevels or targets that it was found in.
func (p *provider) relink(service string, former []string) (err error) {
	if former == nil {
		return nil
	}
	links, target := p.init.links(service)
	for _, link := range former {
		if !slices.Contains(links, link) {
			err = cmp.Or(err, p.env.Host.Symlink(link, target, host.Attrs{}))
		}
	}
	for _, link := range links {
		if !slices.Contains(former, link) {
			err = cmp.Or(err, removeLink(p.env.Host, link))
		}
	}
	return err
}

// Observe implements resource.Restorer. Where links enable the service, they are the value of that aspect.
func (p *provider) Observe(ctx context.Context, r *manifest.Resource) (resource.State, error) {
	name, state := p.resolved(r).Name, resource.State{}
	boot, err := p.init.enablement(ctx, name)
	if err != nil && !errors.Is(err, errNoService) {
		return nil, err
	}
	state[manifest.AspectExists], state[manifest.AspectEnabled] = resource.Flag(err == nil && boot != orphaned), resource.Flag(boot.startsAtBoot())
	if boot == masked {
		// Its links count again once the mask has gone.
		links := unitLinks{p.env.Host}.wanting(adminUnits, manifest.UnitName(name))
		state[manifest.AspectMasked], state[manifest.AspectEnabled] = resource.Flag(p.isMasked(name)), resource.Flag(len(links) > 0)
	}
	if links, _ := p.init.links(name); len(links) > 0 && state.Has(manifest.AspectEnabled) {
		state[manifest.AspectEnabled] = strings.Join(links, "\n")
	}
	if companions := p.init.companions(name); companions != nil {
		state[aspectCompanions] = strings.Join(companions, " ")
	}
	if p.manager == nil {
		return state, nil
	}
	if started := p.manager.started(ctx, name); started != nil {
		state[aspectStarted] = strings.Join(started, " ")
	}
	now, err := p.manager.status(ctx, name)
	switch {
	case errors.Is(err, errNoService):
		return state, nil
	case err != nil:
		return nil, err
	case now.phase == crashed:
		state[manifest.AspectExists], state[resource.AspectCrashed] = resource.Flag(true), resource.Flag(true)
	case now.phase == finished:
		state[manifest.AspectExists], state[manifest.AspectRunning] = resource.Flag(true), resource.Flag(true)
	case !now.phase.atRest() && now.phase != stopping:
		state[manifest.AspectExists], state[manifest.AspectRunning] = resource.Flag(true), resource.Flag(true)
		state[resource.AspectIncarnation], err = p.incarnation(ctx, name)
	}
	return state, err
}

func (p *provider) incarnation(ctx context.Context, name string) (string, error) {
	id, err := p.manager.incarnation(ctx, name)
	return hex.EncodeToString([]byte(id)), err
}

// Restore implements resource.Restorer. It never stops Kedge's own service.
func (p *provider) Restore(ctx context.Context, to resource.Restoration) (resource.Difference, error) {
	want := &manifest.Service{Name: p.resolved(to.Resource).Name}
	if to.Wants(manifest.AspectMasked) {
		want.Masked = new(to.Former.Has(manifest.AspectMasked))
	}
	found, err := p.withMask(ctx, want, func(ctx context.Context) (resource.Difference, error) { return p.restore(ctx, to) })
	returns := func(aspect string) bool { return to.Wants(aspect) && to.Former.Has(aspect) }
	if next, _ := found.Detail.(work); next.unmasked != nil && to.Pruning && !to.Final && (returns(manifest.AspectRunning) || returns(manifest.AspectEnabled)) {
		return resource.Difference{}, errStartsLater
	}
	return found, err
}

const errStartsLater = resource.Skip("it is started after the other changes")

func (p *provider) restore(ctx context.Context, to resource.Restoration) (resource.Difference, error) {
	want := &manifest.Service{Name: p.resolved(to.Resource).Name}
	now, err := p.Observe(ctx, to.Resource)
	if err != nil || !now.Exists() {
		return resource.Difference{}, err
	}
	if to.Wants(manifest.AspectEnabled) && now.Has(manifest.AspectEnabled) != to.Former.Has(manifest.AspectEnabled) {
		want.Enabled = new(to.Former.Has(manifest.AspectEnabled))
	}
	if to.Wants(manifest.AspectRunning) {
		want.Running = new(to.Former.Has(manifest.AspectRunning))
	}
	if p.manager != nil && p.manager.holdsKedge(ctx, want.Name) {
		if want.Running = nil; to.Pruning && is(want.Enabled, false) {
			want.Enabled = nil
		}
		// One that was never restarted has read nothing of what is undone.
		if !to.Pruning && now[resource.AspectIncarnation] == to.Former[resource.AspectIncarnation] {
			to.Trigger = resource.NoTrigger
		}
	}
	found := &findings{work: work{name: want.Name, restores: true, alone: to.Alone, former: to.Former}}
	err = p.lookAtBoot(ctx, want, found)
	// A unit that asks for no links may have been given some by hand.
	if found.Unfixable != "" && is(want.Enabled, true) && formerLinks(to.Former) != nil {
		found.enable, found.Unfixable = want.Enabled, ""
		found.Note(fmt.Sprintf("%s → %s", disabled, enabled))
	}
	if err == nil {
		err = p.lookAtProcess(ctx, want, to.Trigger, found)
	}
	if errors.Is(err, errNoService) || errors.Is(err, errMasked) {
		return resource.Difference{}, nil // it went with its package
	}
	// A crash that is on record would keep the machine degraded, long after the unit has gone.
	if is(want.Running, false) && found.verb == "" && (now.Has(resource.AspectCrashed) && !to.Former.Has(resource.AspectCrashed) || now.Has(manifest.AspectRunning)) {
		found.verb = stop
		found.Note(string(stop))
	}
	// Its package may be about to go, and the service that has its port is yet to be told.
	if to.Pruning && !to.Final && found.verb != stop && (found.verb != "" || is(found.enable, true)) {
		return resource.Difference{}, errStartsLater
	}
	return found.difference(), err
}

// Outlast implements resource.Supervisor.
func (p *provider) Outlast(ctx context.Context, services []*manifest.Resource, period time.Duration) (map[manifest.Ref]error, error) {
	if p.manager == nil {
		return nil, nil
	}
	const beat = 200 * time.Millisecond
	began, incarnations := time.Now(), map[string]string{}
	for {
		deaths := map[manifest.Ref]error{}
		for _, r := range services {
			death, err := p.death(ctx, p.resolved(r), incarnations)
			if err != nil {
				return nil, err
			}
			if death != "" {
				cause := fmt.Errorf("%s did not stay up: after %s it %s", desired(r).Name, time.Since(began).Round(time.Second), death)
				deaths[r.Ref] = p.withLastWords(ctx, cause, p.resolved(r).Name, began.Add(-2*settleTime))
			}
		}
		left := period - time.Since(began)
		if len(deaths) > 0 || left <= 0 {
			return deaths, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(min(beat, left)):
		}
	}
}

// death says how a service has gone down, if it has, since it was first noted in incarnations.
func (p *provider) death(ctx context.Context, want *manifest.Service, incarnations map[string]string) (string, error) {
	now, err := p.manager.status(ctx, want.Name)
	switch {
	case errors.Is(err, errNoService):
		return "is gone", nil
	case err != nil:
		return "", err
	case now.phase == crashed, now.phase == respawning, (now.phase == stopped || now.phase == partial) && is(want.Running, true):
		return "is " + now.String(), nil
	case now.phase != running || now.hollow:
		return "", nil
	}
	incarnation, err := p.incarnation(ctx, want.Name)
	first, seen := incarnations[want.Name]
	if incarnations[want.Name] = incarnation; seen && err == nil && first != incarnation {
		return "was started anew", nil
	}
	return "", err
}

// reread has systemd read its units again, if any of the paths may be one.
func reread(ctx context.Context, h *host.Host, paths []string) error {
	isUnit := func(name string) bool {
		return strings.Contains(name, "/systemd/system") || host.Within(name, openRCScripts)
	}
	if !slices.ContainsFunc(paths, isUnit) || !systemdRuns(h) {
		return nil
	}
	manager, err := connectSystemd(ctx, h, nil)
	if err != nil {
		return err
	}
	defer manager.close()
	return manager.refresh(ctx, nil, true)
}

// RestartSelf has the init system restart the service that this process runs in. It does not wait.
func RestartSelf(ctx context.Context, h *host.Host) error {
	opened, err := open(ctx, &resource.Env{Host: h})
	p, _ := opened.(*provider)
	if err == nil && p.manager == nil {
		err = errors.New("no init system runs this machine")
	}
	var name string
	if err == nil {
		defer p.Close()
		name, err = p.manager.own(ctx)
	}
	if err == nil && (path.Ext(name) == ".scope" || !p.manager.holdsKedge(ctx, name)) {
		err = errors.New("it does not run as a service")
	}
	if err == nil {
		err = p.manager.queue(ctx, name, restart)
	}
	if err != nil {
		return fmt.Errorf("cannot restart Kedge's own service: %w", err)
	}
	return nil
}
