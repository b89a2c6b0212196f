package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// tie is a way in which the init system lets one service move another.
type tie int

const (
	// neededBy cannot run without the service, and followedBy only stops when it does.
	neededBy tie = iota
	followedBy
	// excludes cannot run beside it.
	excludes
	// refersTo is every service that its own definition names in one of these ways, or pulls in.
	refersTo
)

// collateralStops lists the running services that a start or a stop takes down. With a restart, they come up again.
func (p *provider) collateralStops(ctx context.Context, service string, do verb, through ...tie) (down []string) {
	queue := []string{service}
	if do == start {
		down = p.onlyUp(ctx, p.manager.tied(ctx, service, excludes))
		queue = slices.Clone(down)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, kind := range through {
			for _, other := range p.onlyUp(ctx, p.manager.tied(ctx, queue[0], kind)) {
				if !sameService(other, service) && !slices.Contains(down, other) {
					down, queue = append(down, other), append(queue, other)
				}
			}
		}
	}
	slices.Sort(down)
	return down
}

func (p *provider) onlyUp(ctx context.Context, services []string) []string {
	return slices.DeleteFunc(services, func(service string) bool {
		now, err := p.manager.status(ctx, service)
		return err != nil || now.phase.atRest() || now.phase == stopping
	})
}

func sameService(a, b string) bool { return manifest.UnitName(a) == manifest.UnitName(b) }

// noteCollateralStops says what else a start or a stop takes down.
func (p *provider) noteCollateralStops(ctx context.Context, found *findings) {
	if found.verb != start && found.verb != stop {
		return
	}
	if down := p.collateralStops(ctx, found.name, found.verb, neededBy, followedBy); len(down) > 0 {
		found.Note("which stops " + strings.Join(down, ", "))
	}
}

// refuseCollateralStops fails the jobs that would take down a service which is to run, and cannot do so afterwards.
func (p *provider) refuseCollateralStops(ctx context.Context, jobs, stops []*job) {
	together(jobs, func(j *job) error {
		if j.verb != start && j.verb != stop || j.restores && !j.alone {
			return nil
		}
		down := p.collateralStops(ctx, j.name, j.verb, neededBy)
		if j.alone {
			own := p.manager.started(ctx, j.name)
			down = slices.DeleteFunc(down, func(name string) bool {
				return slices.Contains(own, name) || slices.ContainsFunc(stops, func(other *job) bool { return sameService(other.name, name) })
			})
			if len(down) > 0 {
				return resource.Skip(fmt.Sprintf("to %s it would stop %s, which something else has started", j.verb, strings.Join(down, ", ")))
			}
			return nil
		}
		if j.verb == stop {
			down = append(down, j.name) // it may be declared by an alias too
		}
		for _, r := range p.env.Manifest.Resources {
			if r.Ref.Type != manifest.TypeService || !is(desired(r).Running, true) {
				continue
			}
			if name := p.resolved(r).Name; slices.ContainsFunc(down, func(other string) bool { return sameService(other, name) }) {
				err := fmt.Errorf("that would stop %s, which is declared running", r.Ref)
				if j.enable == nil && j.unmasked == nil {
					return resource.Untouched{Err: err}
				}
				return err
			}
		}
		return nil
	})
}
