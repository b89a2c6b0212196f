package software

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// manager is what differs between apt, dnf and apk.
type manager interface {
	// find is called concurrently.
	find(ctx context.Context, name string) (status, error)
	// matches reports whether an installed version is the wanted one, which may leave parts out.
	matches(installed, wanted string) bool
	// older reports whether wanted comes before installed in the manager's own order.
	older(ctx context.Context, wanted, installed string) (bool, error)
	// transact installs and removes, and leaves the fixed packages as they are. It may fail single jobs.
	// All that it installs have the same Recommends.
	transact(ctx context.Context, install, remove []*job, fixed []*manifest.Package) error
	// mark changes what the manager notes about installed packages.
	mark(ctx context.Context, mark mark, jobs []*job) error
}

// status is what a manager's database says of one name.
type status struct {
	// versions has several entries for packages such as kernels, and none when nothing is installed.
	versions []string
	// provider is an installed package of another name that stands in for this one.
	provider      string
	manyProviders bool
	// duplicated means that an older version failed to go when a newer one came.
	duplicated bool
	// broken is the state in which a failed or interrupted transaction left the package.
	broken string
	held   bool
	// pinsByHolding means that a hold is how the manager keeps a package at a version.
	pinsByHolding bool
	// unrequested means that the manager would remove the package along with what depends on it.
	unrequested bool
	// residue means that it has been removed, and its configuration files are still there.
	residue bool
}

func (s status) installed() bool { return len(s.versions) > 0 }

// wantsHold says whether the package should be held, and whether the resource has a say in that.
func (s status) wantsHold(want *manifest.Package) (hold, managed bool) {
	switch {
	case want.Hold != nil:
		return *want.Hold && !want.Absent, true
	case s.pinsByHolding:
		return want.Version != "" && !want.Absent, true
	}
	return s.held, false
}

type mark int

const (
	markRequested mark = iota
	markHeld
	markReleased
	// markUnrequested is only for a marker.
	markUnrequested
)

// errDowngrade stands in for a transaction that a revert must not make.
const errDowngrade = resource.Skip("it needs a package downgraded, which a revert never does")

// packages is the provider of the Package kind.
type packages struct {
	*tools
	manager manager
	// batch has all the jobs of the step at hand.
	batch   []*job
	answers host.Cache[debconfFile]
}

func (p *packages) Name() string { return p.family.name }

func (p *packages) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	want := request.Desired.(*manifest.Package)
	if err := checkPackage(want); err != nil {
		return resource.Difference{}, err
	}
	have, err := p.manager.find(ctx, want.Name)
	if err != nil {
		return resource.Difference{}, err
	}
	found, err := p.compare(ctx, want, have)
	if err == nil {
		err = p.lookAtAnswers(request.Resource, have, &found)
	}
	if have.duplicated && !want.Absent {
		found.Unfixable = "it is installed as " + strings.Join(have.versions, " and ") + ", as after an upgrade that failed; see dnf check"
	}
	return found, err
}

func (p *packages) compare(ctx context.Context, want *manifest.Package, have status) (_ resource.Difference, err error) {
	var difference resource.Difference
	switch {
	case p.mustMove(want, have):
		difference, err = p.describeMove(ctx, want, have)
	case !want.Absent:
		difference, err = describeMarks(want, have)
	case have.provider != "":
		difference.Reason = "no package has this name, but " + have.provider + " provides it"
	}
	if difference.Action != "" && !p.Host.Has(p.family.program) {
		return difference, resource.Skip(fmt.Sprintf("%s, and %s cannot be run here", difference.Reason, p.family.program))
	}
	return difference, err
}

func describeMarks(want *manifest.Package, have status) (difference resource.Difference, err error) {
	if have.unrequested {
		difference.Note("not marked as requested")
	}
	switch hold, _ := have.wantsHold(want); {
	case hold && !have.installed():
		return difference, fmt.Errorf("cannot hold %s: name the package that provides it, %s", want.Name, have.provider)
	case hold && !have.held:
		difference.Note("not held")
	case !hold && have.held:
		difference.Note("held")
	}
	if difference.Reason != "" {
		difference.Action = protocol.ActionUpdate
	}
	return difference, nil
}

func checkPackage(want *manifest.Package) error {
	return errors.Join(checkWord("package name", want.Name, "+-._:@()"), checkWord("version", want.Version, "+-._:~^"))
}

// mustMove reports whether a package needs a transaction, and not just a mark.
func (p *packages) mustMove(want *manifest.Package, have status) bool {
	switch {
	case want.Absent:
		return have.installed()
	case have.broken != "":
		return true
	case want.Version == "":
		return !have.installed() && have.provider == ""
	}
	return !slices.ContainsFunc(have.versions, func(v string) bool { return p.manager.matches(v, want.Version) })
}

func (p *packages) describeMove(ctx context.Context, want *manifest.Package, have status) (resource.Difference, error) {
	versions := strings.Join(have.versions, ", ")
	changesVersion := have.installed() && want.Version != "" && p.mustMove(want, status{versions: have.versions})
	if p.Revert && changesVersion && !want.Absent {
		if err := p.refuseDowngrade(ctx, want, have); err != nil {
			return resource.Difference{}, err
		}
	}
	if _, managed := have.wantsHold(want); have.held && !managed && (want.Absent || changesVersion || !have.installed()) {
		return resource.Difference{}, fmt.Errorf("cannot change %s: it is held; release the hold, or declare hold to let Kedge manage it", want.Name)
	}
	switch {
	case want.Absent:
		return resource.Difference{Action: protocol.ActionRemove, Reason: versions + " is installed"}, nil
	case !have.installed() && want.Version != "":
		return resource.Difference{Action: protocol.ActionCreate, Reason: "not installed, wanted at " + want.Version}, nil
	case !have.installed():
		return resource.Difference{Action: protocol.ActionCreate, Reason: "not installed"}, nil
	case changesVersion:
		return resource.Difference{Action: protocol.ActionUpdate, Reason: "version " + versions + " → " + want.Version}, nil
	}
	return resource.Difference{Action: protocol.ActionUpdate, Reason: have.broken}, nil
}

func (p *packages) refuseDowngrade(ctx context.Context, want *manifest.Package, have status) error {
	for _, version := range have.versions {
		older, err := p.manager.older(ctx, want.Version, version)
		if err != nil {
			return fmt.Errorf("cannot compare the versions of %s: %w", want.Name, err)
		}
		if older {
			return resource.Skip(fmt.Sprintf("a revert never downgrades a package: %s stays at %s, not %s", want.Name, version, want.Version))
		}
	}
	return nil
}
