package software

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// What is observed of a package besides its aspects.
const (
	aspectVersion = "version"
	aspectResidue = "residue"
	// aspectBrought stands in the former state of a package that only came along with others.
	aspectBrought = "brought"
)

// lister is a manager that leaves a package's dependencies behind when it removes it.
type lister interface {
	// installed lists the names of all packages.
	installed(ctx context.Context) ([]string, error)
}

// marker is a manager whose marks and residue Kedge can see.
type marker interface {
	// forget removes the configuration files that removed packages have left.
	forget(ctx context.Context, jobs []*job) error
	// residue lists those files.
	residue(name string) []string
}

// restoring is the Detail of a change that is an undo, or prunes.
type restoring struct {
	resource.Restoration
	want *manifest.Package
	// withdrawn are the questions that had no answer, and passwords counts those among them that are one.
	withdrawn []string
	passwords int
	// onlyAnswers means that all else stays as it is.
	onlyAnswers bool
}

func (j *job) endsUnrequested() bool {
	return j.back != nil && j.back.Wants(manifest.AspectRequested) && !j.back.Former.Has(manifest.AspectRequested)
}

// Observe implements resource.Restorer.
func (p *packages) Observe(ctx context.Context, r *manifest.Resource) (resource.State, error) {
	want := r.Desired.(*manifest.Package)
	if err := checkPackage(want); err != nil {
		return nil, err
	}
	have, err := p.manager.find(ctx, want.Name)
	exists := have.installed() || have.provider != ""
	state := resource.State{
		manifest.AspectExists: resource.Flag(exists), aspectVersion: strings.Join(have.versions, " "), aspectResidue: resource.Flag(have.residue),
		manifest.AspectRequested: resource.Flag(exists && !have.unrequested), manifest.AspectHold: resource.Flag(have.held),
	}
	return state, cmp.Or(err, p.observeAnswers(want, state))
}

// Names implements resource.Census.
func (p *packages) Names(ctx context.Context) ([]string, error) {
	if manager, can := p.manager.(lister); can {
		return manager.installed(ctx)
	}
	return nil, nil
}

// Brought implements resource.Census.
func (p *packages) Brought(name string) resource.Restoration {
	return resource.Restoration{
		Resource: &manifest.Resource{Ref: manifest.Ref{Type: manifest.TypePackage, Name: name}, Desired: &manifest.Package{Name: name}},
		Former:   resource.State{aspectBrought: resource.Flag(true)}, Aspects: []string{manifest.AspectExists},
	}
}

// Restore implements resource.Restorer.
func (p *packages) Restore(ctx context.Context, to resource.Restoration) (resource.Difference, error) {
	name := to.Desired.(*manifest.Package).Name
	have, err := p.manager.find(ctx, name)
	if err != nil {
		return resource.Difference{}, err
	}
	found, err := p.restorePackage(ctx, to, have)
	if err != nil {
		return found, err
	}
	if found.Detail == nil {
		found.Detail = &restoring{Restoration: to, want: &manifest.Package{Name: name, Absent: !have.installed()}, onlyAnswers: true}
	}
	err = p.restoreAnswers(found.Detail.(*restoring), have, &found)
	return found, err
}

// restorePackage leaves a version as it is, and installs nothing, if it prunes.
func (p *packages) restorePackage(ctx context.Context, to resource.Restoration, have status) (found resource.Difference, err error) {
	want := &manifest.Package{Name: to.Desired.(*manifest.Package).Name, Absent: to.Removes()}
	_, marks := p.manager.(marker)
	// An undo that was killed between the removal and the clearing away finds the package gone, and its files not.
	want.Absent = want.Absent || !to.Pruning && !to.Former.Exists() && !have.installed() && have.residue
	switch {
	case to.Pruning && want.Absent && have.manyProviders:
		return found, resource.Stays("several packages provide it, and Kedge cannot tell which one it installed")
	case want.Absent && have.provider != "" && (!to.Pruning || !p.declares(have.provider)):
		want.Name = have.provider
		if have, err = p.manager.find(ctx, want.Name); err != nil {
			return found, err
		}
	case !have.installed() && to.Pruning, marks && to.Former.Has(aspectBrought) && have.installed() && !have.unrequested:
		return found, err
	// While a successor provided its name, only its version showed that a package had gone.
	case !want.Absent && !have.installed() && !to.Wants(manifest.AspectExists) && (!to.Wants(aspectVersion) || !to.Former.Has(aspectVersion)):
		return found, nil
	}
	want.Hold = new(have.held)
	if to.Wants(manifest.AspectHold) || want.Absent {
		*want.Hold = to.Former.Has(manifest.AspectHold)
	}
	// Several versions are those of a kernel, which stay side by side.
	if version := to.Former[aspectVersion]; !to.Pruning && to.Wants(aspectVersion) && !strings.Contains(version, " ") {
		want.Version = version
	}
	back := &restoring{Restoration: to, want: want}
	unrequests := marks && (&job{back: back}).endsUnrequested()
	wasUnrequested := have.unrequested
	have.unrequested = false // that is no difference here
	found, err = p.compare(ctx, want, have)
	if skip, stays := errors.AsType[resource.Skip](err); stays && want.Version != "" && have.installed() {
		want.Version = ""
		found, err = p.compare(ctx, want, have)
		found.Unfixable = string(skip)
	}
	switch {
	case found.Action == protocol.ActionRemove:
		found.Reason = "remove " + want.Name + " " + strings.Join(have.versions, ", ")
	case found.Action != "":
	case want.Absent && have.residue && !to.Former.Has(aspectResidue):
		found.Action = protocol.ActionRemove
	case unrequests && have.installed() && !wasUnrequested:
		found.Action, found.Reason = protocol.ActionUpdate, "marked as requested"
	default:
		found.Reason = ""
	}
	found.Detail = back
	return found, err
}

// declares reports whether the manifest names a package itself.
func (p *packages) declares(name string) bool {
	return slices.ContainsFunc(p.declared(), func(want *manifest.Package) bool { return want.Name == name })
}

// finishRestoring sets the marks that a package had, and clears away what a removed one has left.
func (p *packages) finishRestoring(ctx context.Context, jobs []*job) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.back == nil || j.back.onlyAnswers })
	for _, j := range jobs {
		if !j.back.Pruning || !j.back.Final {
			continue
		}
		// It stays as a dependency, which is all that it would be had it never been declared.
		if _, needed := errors.AsType[refusal](j.change.Err); needed {
			j.change.Err, j.change.Action, j.change.Reason = nil, protocol.ActionUpdate, "it stays, as other packages need it"
		}
		// Some refuse to go, as sudo does while root has no password.
		if j.want.Absent && isRefusal(j.change.Err) && j.have.installed() && j.have.broken == "" {
			j.change.Err = resource.Stays("it could not be removed: " + j.change.Err.Error())
		}
	}
	manager, marks := p.manager.(marker)
	if !marks {
		return
	}
	p.markWhere(ctx, markUnrequested, jobs, func(j *job) bool {
		return j.have.installed() && !j.have.unrequested && !j.failed() && j.endsUnrequested()
	})
	removed := p.pick(ctx, jobs, func(j *job) bool { return j.want.Absent && j.have.residue && !j.back.Former.Has(aspectResidue) })
	// Installing a purged package again is a first install, which would make the undo inexact.
	removed = slices.DeleteFunc(removed, func(j *job) bool {
		return p.Defer != nil && !slices.ContainsFunc(manager.residue(j.want.Name), p.isWanted) && p.Defer(j.change.Resource) == nil
	})
	if len(removed) > 0 {
		failAll(removed, manager.forget(ctx, removed))
	}
}

// isWanted reports whether a resource has a use for a file or its directory, which must not go after the pass.
func (p *packages) isWanted(name string) bool {
	return p.Claim(nil, name) != resource.Unclaimed || p.Claim(nil, path.Dir(name)) > resource.Holds
}

// Finish implements resource.Finisher.
func (p *packages) Finish(ctx context.Context, pruned []*manifest.Resource) error {
	jobs := make([]*job, len(pruned))
	for i, r := range pruned {
		jobs[i] = &job{change: &resource.Change{Request: resource.Request{Resource: r}}, want: r.Desired.(*manifest.Package)}
	}
	manager, marks := p.manager.(marker)
	if jobs = p.pick(ctx, jobs, func(j *job) bool { return j.have.residue }); jobs == nil || !marks {
		return nil
	}
	return manager.forget(ctx, jobs)
}
