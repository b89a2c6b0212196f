package service

import (
	"context"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// isDaemon leaves out targets, mounts and the like, whose start or stop by an undo would reach much further.
func isDaemon(service string) bool {
	kind := path.Ext(manifest.UnitName(service))
	return (kind == ".service" || isActivator(service)) && path.Ext(service) != ".scope" && path.Ext(service) != ".device"
}

// Running implements resource.Supervisor.
func (p *provider) Running(ctx context.Context) ([]string, error) {
	if p.manager == nil {
		return nil, nil
	}
	return p.manager.running(ctx)
}

// Bystanders implements resource.Supervisor. What has no tie to the changes is somebody else's doing.
func (p *provider) Bystanders(ctx context.Context, changed []*manifest.Resource, before []string) (found []resource.Bystander, err error) {
	now, err := p.Running(ctx)
	if err != nil {
		return nil, err
	}
	var reached []string
	for _, r := range changed {
		reached = append(reached, p.resolved(r).Name)
	}
	moved := slices.DeleteFunc(slices.Concat(before, now), func(name string) bool {
		return slices.Contains(before, name) == slices.Contains(now, name) ||
			slices.ContainsFunc(reached, func(own string) bool { return sameService(own, name) })
	})
	if len(moved) == 0 {
		return nil, nil
	}
	// Only a service's own definition is asked, as systemd forgets what a unit that is down says of others.
	references := map[string][]string{}
	for _, name := range slices.Concat(reached, moved) {
		references[name] = p.manager.tied(ctx, name, refersTo)
	}
	refers := func(from, to string) bool {
		return slices.ContainsFunc(references[from], func(name string) bool { return sameService(name, to) })
	}
	for i := 0; i < len(reached); i++ {
		for _, name := range moved {
			if slices.Contains(reached, name) || !refers(reached[i], name) && !refers(name, reached[i]) {
				continue
			}
			reached = append(reached, name)
			// A declared service has a record of its own.
			if p.declaration(manifest.UnitName(name)).Name == "" && isDaemon(name) {
				ref := manifest.Ref{Type: manifest.TypeService, Name: strings.TrimSuffix(name, ".service")}
				found = append(found, resource.Bystander{
					Resource: &manifest.Resource{Ref: ref, Desired: &manifest.Service{Name: name}}, WasRunning: slices.Contains(before, name),
				})
			}
		}
	}
	return found, nil
}
