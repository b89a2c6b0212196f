package software

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	apkInstalled = "/lib/apk/db/installed"
	apkWorld     = "/etc/apk/world"
)

var apkFamily = family{
	name: "apk", program: "apk",
	open: func(t *tools) (manager, error) {
		if !t.Host.Exists(apkInstalled) {
			return nil, resource.Skip("there is no apk database")
		}
		return &apk{tools: t}, nil
	},
	databases:    []string{apkInstalled, apkWorld},
	flocks:       []string{"/lib/apk/db/lock"},
	repositories: apkRepositories{},
}

type apk struct {
	*tools
	cache host.Cache[*apkDatabase]
	// refreshed happens once a pass.
	refreshed bool
}

type apkDatabase struct {
	packages map[string]string // name to paragraph
	// providers maps a provided name to its package.
	providers map[string]string
	// world maps a name to its whole entry, such as nginx@edge=1.2-r0.
	world map[string]string
}

// apkName strips the repository tag and the constraint.
func apkName(entry string) string { return entry[:strings.IndexAny(entry+"=", "@<>=~")] }

func (a *apk) readDatabase() (*apkDatabase, error) {
	installed, err := a.read(apkInstalled)
	if err != nil {
		return nil, err
	}
	db := &apkDatabase{packages: map[string]string{}, providers: map[string]string{}, world: map[string]string{}}
	for stanza := range strings.SplitSeq(installed, "\n\n") {
		name := field(stanza, "P:")
		db.packages[name] = stanza
		for provided := range strings.FieldsSeq(field(stanza, "p:")) {
			db.providers[apkName(provided)] = name
		}
	}
	world, err := a.read(apkWorld)
	for entry := range strings.FieldsSeq(world) {
		db.world[apkName(entry)] = entry
	}
	return db, err
}

// find takes name or name@tag.
func (a *apk) find(_ context.Context, tagged string) (status, error) {
	db, err := a.cache.Get(a.Host, a.readDatabase)
	if err != nil {
		return status{}, err
	}
	name := apkName(tagged)
	entry := db.world[name]
	stanza, installed := db.packages[name]
	if !installed {
		provider := db.providers[name]
		return status{pinsByHolding: true, provider: provider, unrequested: provider != "" && entry != tagged}, nil
	}
	version := field(stanza, "V:")
	have := status{pinsByHolding: true, versions: []string{version}, held: entry == tagged+"="+version}
	have.unrequested = !have.held && entry != tagged
	if strings.ContainsAny(field(stanza, "f:"), "fs") {
		have.broken = "its files or its script failed to install"
	}
	return have, nil
}

func (a *apk) matches(installed, wanted string) bool { return installed == wanted }

func (a *apk) older(ctx context.Context, wanted, installed string) (bool, error) {
	order, err := a.ask(ctx, "apk", "version", "--test", wanted, installed)
	return strings.TrimSpace(order) == "<", err
}

// mark rewrites entries of the world. apk keeps the installed version as long as that fits.
func (a *apk) mark(ctx context.Context, mark mark, jobs []*job) error {
	entries := each(jobs, nameOf)
	if mark == markHeld {
		entries = each(jobs, func(j *job) string { return j.want.Name + "=" + j.have.versions[0] })
	}
	return a.change(ctx, "add", entries)
}

func (a *apk) change(ctx context.Context, verb string, args []string) error {
	_, err := a.commit(ctx, append([]string{"apk", verb}, args...)...)
	return err
}

func (a *apk) transact(ctx context.Context, install, remove []*job, fixed []*manifest.Package) error {
	return installThenRemove(install, remove,
		func() error { return a.install(ctx, install, fixed) },
		func() error { return a.remove(ctx, remove) })
}

func (a *apk) install(ctx context.Context, jobs []*job, fixed []*manifest.Package) error {
	if !a.refreshed {
		// A repository that is down may have nothing to do with these packages, and apk add warns of it again.
		if _, err := a.fetch(ctx, "apk", "update"); err != nil && !isRefusal(err) {
			return err
		}
		a.refreshed = true
	}
	entries := each(jobs, func(j *job) string { return strings.TrimSuffix(j.want.Name+"="+j.want.Version, "=") })
	if err := a.simulate(ctx, entries, fixed); err != nil {
		return err
	}
	if broken := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.have.broken == "" }); len(broken) > 0 {
		fix := each(broken, func(j *job) string { return apkName(j.want.Name) })
		// Another version may be the cure, so only a package that stays at its own needs the fix to work.
		moves := slices.ContainsFunc(broken, func(j *job) bool { return j.want.Version != "" && j.want.Version != j.have.versions[0] })
		if err := a.change(ctx, "fix", fix); err != nil && !moves {
			return err
		}
	}
	output, err := a.commit(ctx, append([]string{"apk", "add"}, entries...)...)
	for _, j := range jobs {
		if strings.Contains(string(output.Stdout)+string(output.Stderr), "  "+apkName(j.want.Name)+" (no such package)") {
			j.fail(fmt.Errorf("cannot install %s: no repository offers a package of that name", j.want.Name))
			err = errLookAgain
		}
	}
	return err
}

// simulate refuses an install that would bring a package which is declared absent, or downgrade in a revert.
// Versions need no such care, as the world holds every pin.
func (a *apk) simulate(ctx context.Context, entries []string, fixed []*manifest.Package) error {
	absent := slices.DeleteFunc(slices.Clone(fixed), func(want *manifest.Package) bool { return !want.Absent })
	if !a.Revert && len(absent) == 0 {
		return nil
	}
	plan, _ := a.ask(ctx, append([]string{"apk", "add", "--simulate"}, entries...)...) // the real run reports errors
	if a.Revert && strings.Contains(plan, ") Downgrading ") {
		return errDowngrade
	}
	for _, want := range absent {
		// A package from a tagged repository is shown with its tag.
		if installs := ") Installing " + apkName(want.Name); strings.Contains(plan, installs+" ") || strings.Contains(plan, installs+"@") {
			return refusal("apk would also install " + want.Name + ", which is declared absent")
		}
	}
	return nil
}

// remove simulates first, because apk del succeeds in dropping a needed package from the world and nothing else.
func (a *apk) remove(ctx context.Context, jobs []*job) error {
	names := each(jobs, func(j *job) string {
		return apkName(j.change.Desired.(*manifest.Package).Name) // the world has a provided name, not its provider
	})
	plan, err := a.ask(ctx, append([]string{"apk", "del", "--simulate"}, names...)...)
	if err != nil && !isRefusal(err) { // any broken package makes apk exit with a failure
		return err
	}
	if _, needs, found := strings.Cut(plan, "not removed due to:\n"); found {
		needs, _, _ = strings.Cut(needs, "\n\n")
		return refusal("cannot remove what other packages need; declare them absent too:\n" + needs)
	}
	return a.change(ctx, "del", names)
}
