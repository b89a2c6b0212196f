package software

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

var aptFamily = family{
	name: "apt", program: "apt-get",
	open: func(t *tools) (manager, error) {
		if !t.Host.Exists(dpkgStatus) {
			return nil, resource.Skip("there is no dpkg database")
		}
		return &apt{tools: t}, nil
	},
	databases:    []string{dpkgStatus, aptMarks},
	locks:        []string{"/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"},
	repositories: aptSources{},
}

type apt struct {
	*tools
	cache host.Cache[*dpkgDatabase]
	// refreshed, retried and repaired each happen at most once a pass.
	refreshed, retried, repaired bool
	// warnings are what the refresh said of sources that it could not use.
	warnings []string
}

func (a *apt) database() (*dpkgDatabase, error) {
	return a.cache.Get(a.Host, func() (*dpkgDatabase, error) { return readDpkg(a.tools) })
}

func (a *apt) find(_ context.Context, name string) (status, error) {
	db, err := a.database()
	if err != nil {
		return status{}, err
	}
	return db.status(name), nil
}

func (a *apt) matches(installed, wanted string) bool {
	return strings.TrimPrefix(installed, "0:") == strings.TrimPrefix(withEpochOf(installed, wanted), "0:")
}

// withEpochOf lends an epoch to a version that names none.
func withEpochOf(installed, wanted string) string {
	if strings.Contains(wanted, ":") {
		return wanted
	}
	return installed[:strings.IndexByte(installed, ':')+1] + wanted
}

func (a *apt) older(ctx context.Context, wanted, installed string) (bool, error) {
	_, err := a.ask(ctx, "dpkg", "--compare-versions", withEpochOf(installed, wanted), "lt", installed)
	if exit, ok := errors.AsType[*host.ExitError](err); ok && exit.Code == 1 {
		return false, nil
	}
	return err == nil, err
}

func (a *apt) mark(ctx context.Context, mark mark, jobs []*job) error {
	verb := [...]string{markRequested: "manual", markHeld: "hold", markReleased: "unhold", markUnrequested: "auto"}[mark]
	_, err := a.commit(ctx, append([]string{"apt-mark", verb}, each(jobs, nameOf)...)...)
	return err
}

func (a *apt) transact(ctx context.Context, install, remove []*job, fixed []*manifest.Package) error {
	if !a.Host.Live() {
		allow, err := forbidServices(a.Host.Witnessed(nil))
		if err != nil {
			return err
		}
		defer allow()
	}
	db, err := a.database()
	if err != nil {
		return err
	}
	if !a.repaired && (db.interrupted || slices.ContainsFunc(install, func(j *job) bool { return j.have.broken != "" })) {
		a.repaired = true
		_, err := a.commit(ctx, "dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")
		if err != nil && !isRefusal(err) {
			return err
		}
		// What this put right must not be upgraded as well.
		return errLookAgain
	}
	if !a.refreshed && len(install) > 0 {
		if err := a.refresh(ctx); err != nil {
			return err
		}
	}
	args, err := a.arguments(ctx, db, install, remove, fixed)
	if err != nil {
		return err
	}
	var companions []string
	if err = a.simulate(ctx, db, args, install, remove); isRefusal(err) && !errors.Is(err, errDowngrade) {
		if companions = a.companions(ctx, db, install); companions != nil {
			args = append(args, companions...)
			err = a.simulate(ctx, db, args, install, remove)
		}
	}
	if err != nil {
		return err
	}
	if a.warnings != nil {
		for _, j := range install {
			j.remark = "apt-get update said: " + a.warnings[0]
		}
	}
	// Downloading apart lets a stop signal end it, since nothing has changed yet.
	if output, err := a.fetch(ctx, append(args, "--download-only")...); err != nil {
		if a.retried || !bytes.Contains(output.Stderr, []byte("Failed to fetch")) {
			return err
		}
		a.retried, a.refreshed = true, false // the mirror has moved on since the refresh
		return errLookAgain
	}
	_, err = a.commit(ctx, args...)
	if exit, ok := errors.AsType[*host.ExitError](err); ok && bytes.Contains(exit.Stderr, []byte("E: Sub-process")) {
		exit.Stderr = nil // dpkg's and the scripts' own words come by way of the standard output
	}
	return cmp.Or(err, a.unrequest(ctx, db, companions))
}

// refresh goes on past a source that is down, which may have nothing to do with the packages at hand.
func (a *apt) refresh(ctx context.Context) error {
	output, err := a.fetch(ctx, "apt-get", "-q", "update")
	if err != nil && !isRefusal(err) {
		return err
	}
	a.refreshed = true
	a.warnings = append(linesAfter(string(output.Stderr), "E:"), linesAfter(string(output.Stderr), "W:")...)
	return nil
}

// arguments builds the apt-get command. It holds only names that apt knows exactly, since apt would try any other as a pattern.
func (a *apt) arguments(ctx context.Context, db *dpkgDatabase, install, remove []*job, fixed []*manifest.Package) ([]string, error) {
	names := each(install, nameOf)
	for _, want := range fixed {
		names = append(names, want.Name)
	}
	offers, err := a.offers(ctx, names)
	if err != nil {
		return nil, err
	}
	args := []string{
		"apt-get", "-q", "-y", "-o", "DPkg::Lock::Timeout=60", "-o", "APT::Get::AutomaticRemove=false", "-o", "APT::Get::Purge=false",
		"-o", "DPkg::Options::=--force-confdef", "-o", "DPkg::Options::=--force-confold", "install",
	}
	args = append(args, recommendsOption(install, "--option=APT::Install-Recommends=")...)
	for _, j := range install {
		version, err := a.choose(ctx, j, offers[db.canonical(j.want.Name)])
		j.fail(err)
		args = append(args, j.want.Name+version)
		if j.want.Version != "" && !a.Revert {
			args = append(args, "--allow-downgrades")
		}
		if j.have.broken == halfInstalled {
			args, fixed = append(args, "--reinstall"), nil // it would apply to them too
		}
	}
	if slices.ContainsFunc(install, (*job).failed) {
		return nil, errLookAgain
	}
	for _, want := range fixed {
		if !want.Absent {
			args = append(args, want.Name+"="+db.status(want.Name).versions[0])
		} else if offers[db.canonical(want.Name)].candidate != "" {
			args = append(args, want.Name+"-")
		}
	}
	if len(remove) == 0 {
		return append(args, "--no-remove"), nil
	}
	return append(args, each(remove, func(j *job) string { return j.want.Name + "-" })...), nil
}

// simulate refuses a transaction that would remove more than it was asked to, install something in the
// place of what it removes, or downgrade in a revert.
func (a *apt) simulate(ctx context.Context, db *dpkgDatabase, args []string, install, remove []*job) error {
	args = append(slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--no-remove" }), "--simulate")
	plan, err := a.ask(ctx, args...)
	if a.Revert && strings.Contains(plan, "will be DOWNGRADED") {
		return errDowngrade
	}
	if err != nil {
		if _, unmet, found := strings.Cut(plan, "have unmet dependencies:\n"); found {
			return refusal("cannot meet the dependencies:\n" + strings.TrimRight(unmet, "\n"))
		}
		return err
	}
	asked := each(remove, func(j *job) string { return db.canonical(j.want.Name) })
	if others := db.planned(plan, "Remv ", asked); others != nil {
		return alsoRemoves{"apt", others}
	}
	if len(remove) == 0 {
		return nil
	}
	// What the installs would bring by themselves is theirs. The rest comes of the removals.
	var needed []string
	if len(install) > 0 {
		removals := each(remove, func(j *job) string { return j.want.Name + "-" })
		alone, _ := a.ask(ctx, slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(removals, arg) })...) // if it fails, they bring nothing
		needed = append(db.planned(alone, "Inst ", nil), each(install, func(j *job) string { return db.canonical(j.want.Name) })...)
	}
	if others := db.planned(plan, "Inst ", needed); others != nil {
		return refusal(fmt.Sprintf("apt would install %s in its place; declare that, or what needs it as absent", strings.Join(others, ", ")))
	}
	return nil
}

// planned lists the packages for which a simulation has a verb, but for the expected ones.
func (db *dpkgDatabase) planned(plan, verb string, expected []string) (names []string) {
	for _, line := range linesAfter(plan, verb) {
		if name, _, _ := strings.Cut(line, " "); !slices.Contains(expected, db.canonical(name)) {
			names = append(names, db.canonical(name))
		}
	}
	return names
}
