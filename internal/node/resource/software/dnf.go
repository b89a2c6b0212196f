package software

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

var dnfFamily = family{
	name: "dnf", program: "dnf",
	open: func(t *tools) (manager, error) {
		if !t.Host.Has("rpm") {
			return nil, resource.Skip("rpm cannot be run here")
		}
		return &dnf{tools: t}, nil
	},
	databases: []string{
		"/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/rpmdb.sqlite", versionlockList, versionlockTOML,
	},
	locks:        []string{"/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock", "/run/dnf/rpmtransaction.lock"},
	repositories: dnfRepos{},
}

type dnf struct {
	*tools
	cache host.Cache[*rpmDatabase]
	// refreshed happens once a pass.
	refreshed bool
}

// rpmDatabase is what is installed, under both name and name.arch.
type rpmDatabase struct {
	versions map[string][]string
	// names maps name.arch to name.
	names map[string]string
	// twice has the names of which one architecture has several versions.
	twice map[string]bool
	locks []versionLock
}

func (d *dnf) database(ctx context.Context) (*rpmDatabase, error) {
	return d.cache.Get(d.Host, func() (*rpmDatabase, error) {
		listing, err := d.ask(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `%{NAME} %{ARCH} %{EVR}\n`)
		if err != nil {
			return nil, err
		}
		db := &rpmDatabase{versions: map[string][]string{}, names: map[string]string{}, twice: map[string]bool{}}
		for line := range strings.Lines(listing) {
			if words := strings.Fields(line); len(words) == 3 {
				exact := words[0] + "." + words[1]
				if db.versions[exact] != nil {
					db.twice[words[0]], db.twice[exact] = true, true
				}
				for _, key := range []string{words[0], exact} {
					db.versions[key], db.names[key] = append(db.versions[key], words[2]), words[0]
				}
			}
		}
		db.locks, err = d.readLocks()
		return db, err
	})
}

func (d *dnf) find(ctx context.Context, name string) (status, error) {
	db, err := d.database(ctx)
	if err != nil {
		return status{}, err
	}
	if versions := db.versions[name]; versions != nil {
		return status{versions: versions, held: db.locksOf(name) != nil, duplicated: db.twice[name] && !d.isInstallOnly(ctx, db.names[name])}, nil
	}
	// dnf installs by a provided name too, such as vim for vim-enhanced. A provider that is to go does not count.
	providers, err := d.providers(ctx, name)
	for _, provider := range providers {
		if !slices.ContainsFunc(d.declared(), func(want *manifest.Package) bool { return want.Absent && db.names[want.Name] == provider }) {
			return status{provider: provider, manyProviders: len(providers) > 1}, err
		}
	}
	return status{}, err
}

// isInstallOnly reports whether dnf keeps the versions of a package side by side, as it does a kernel's.
func (d *dnf) isInstallOnly(ctx context.Context, name string) bool {
	settings, _ := d.read("/etc/dnf/dnf.conf") // dnf has defaults
	marks := append(strings.FieldsFunc(field(settings, "installonlypkgs"), func(r rune) bool { return strings.ContainsRune("=, \t", r) }),
		"gpg-pubkey", "kernel", "kernel-PAE", "installonlypkg(kernel)", "installonlypkg(kernel-module)", "installonlypkg(vm)", "multiversion(kernel)")
	provided, err := d.ask(ctx, "rpm", "--query", "--queryformat", `%{NAME} [%{PROVIDENAME} ]`, name)
	return err != nil || slices.ContainsFunc(strings.Fields(provided), func(word string) bool { return slices.Contains(marks, word) })
}

// providers lists the installed packages that provide a name.
func (d *dnf) providers(ctx context.Context, name string) ([]string, error) {
	listing, err := d.ask(ctx, "rpm", "--query", "--whatprovides", "--queryformat", `%{NAME}\n`, name)
	if strings.HasPrefix(listing, "no package provides") {
		return nil, nil
	}
	return strings.Fields(listing), err
}

// splitEVR returns epoch, version and release. A part that is left out is "".
func splitEVR(text string) (parts [3]string) {
	if epoch, rest, found := strings.Cut(text, ":"); found {
		parts[0], text = epoch, rest
	}
	parts[1], parts[2], _ = strings.Cut(text, "-")
	return parts
}

// firstDifference compares only the parts that wanted names. Both results are "" when those agree.
func firstDifference(installed, wanted string) (has, wants string) {
	if !strings.Contains(installed, ":") {
		installed = "0:" + installed
	}
	have := splitEVR(installed)
	for i, part := range splitEVR(wanted) {
		if part != "" && part != have[i] {
			return have[i], part
		}
	}
	return "", ""
}

func (d *dnf) matches(installed, wanted string) bool {
	_, wants := firstDifference(installed, wanted)
	return wants == ""
}

func (d *dnf) older(ctx context.Context, wanted, installed string) (bool, error) {
	has, wants := firstDifference(installed, wanted)
	order, err := d.ask(ctx, "rpm", "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp(%q, %q))}", wants, has))
	return strings.TrimSpace(order) == "-1", err
}

func (d *dnf) transact(ctx context.Context, install, remove []*job, fixed []*manifest.Package) error {
	edited, err := d.noteEdited(ctx, remove)
	if err != nil {
		return err
	}
	err = installThenRemove(install, remove,
		func() error { return d.install(ctx, install, remove, fixed) },
		func() error { return d.remove(ctx, remove) })
	d.remarkOnSaved(remove, edited)
	return cmp.Or(err, d.putBackEdited(ctx, install))
}

func (d *dnf) install(ctx context.Context, jobs, remove []*job, fixed []*manifest.Package) error {
	if !d.refreshed {
		if _, err := d.fetch(ctx, "dnf", "-q", "-y", "makecache", "--refresh"); err != nil {
			return fmt.Errorf("cannot refresh the repositories: %s", err.Error()) // not a refusal: fewer packages would fare no better
		}
		d.refreshed = true
	}
	// With obsoletes on, dnf would install a package's successor in its place.
	args := []string{"dnf", "--setopt=strict=True", "--setopt=obsoletes=False", "--setopt=clean_requirements_on_remove=False", "install"}
	args = append(args, recommendsOption(jobs, "--setopt=install_weak_deps=")...)
	if len(remove) > 0 {
		args = append(args, "--allowerasing") // others may need one of the two at every moment
	}
	for _, want := range fixed {
		if !slices.ContainsFunc(jobs, func(j *job) bool { return j.want.Name == want.Name }) { // another version of a kernel
			args = append(args, "--exclude="+want.Name)
		}
	}
	args = append(args, each(jobs, rpmSpec)...)
	if err := d.simulate(ctx, args, jobs, remove); err != nil {
		return err
	}
	output, err := d.commit(ctx, append(args, "-y")...)
	unknown := linesAfter(string(output.Stdout)+string(output.Stderr), "No match for argument:")
	for _, j := range jobs {
		if slices.Contains(unknown, rpmSpec(j)) {
			j.fail(fmt.Errorf("cannot install %s: no repository offers it", strings.TrimSpace(j.want.Name+" "+j.want.Version)))
			err = errLookAgain
		}
	}
	return err
}

// simulate refuses a transaction that would remove more than it was asked to, install a namesake, or downgrade in a revert.
func (d *dnf) simulate(ctx context.Context, args []string, install, remove []*job) error {
	db, err := d.database(ctx)
	if err != nil {
		return err
	}
	// Answering no is a failure, and the real run reports any other.
	output, err := d.fetch(ctx, append(args, "--assumeno")...)
	if err != nil && !isRefusal(err) {
		return err
	}
	plan := string(output.Stdout)
	if d.Revert && linesAfter(plan, "Downgrading") != nil {
		return errDowngrade
	}
	coming, going := readTransaction(plan)
	for _, j := range install {
		if spec := rpmSpec(j); spec != j.want.Name && slices.Contains(coming, spec) {
			return refusal("dnf would install the package named " + spec + " instead; give the version with its release or its epoch")
		}
	}
	expected := slices.Concat(coming, each(remove, func(j *job) string { return db.names[j.want.Name] }))
	var others []string
	for _, name := range going {
		if name = cmp.Or(db.names[name], name); !slices.Contains(expected, name) {
			others = append(others, name)
		}
	}
	if others != nil {
		return alsoRemoves{"dnf", others}
	}
	return nil
}

// readTransaction reads the table with which dnf asks for consent. dnf 4 adds the architecture to a name that is replaced.
func readTransaction(table string) (coming, going []string) {
	var heading string
	for line := range strings.Lines(table) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case line[0] != ' ':
			heading = words[0]
		case words[0] == "replacing" && len(words) > 1:
			going = append(going, words[1])
		case line[1] == ' ': // the rest of a long row
		case strings.HasPrefix(heading, "Removing"):
			going = append(going, words[0])
		case strings.HasPrefix(heading, "Installing"), strings.HasPrefix(heading, "Upgrading"), strings.HasPrefix(heading, "Downgrading"):
			coming = append(coming, words[0])
		}
	}
	return coming, going
}

// rpmSpec is name-version-release.arch, which is where dnf expects the architecture.
func rpmSpec(j *job) string {
	name := j.want.Name
	if j.want.Version == "" {
		return name
	}
	for _, arch := range []string{".noarch", ".x86_64", ".i686", ".aarch64", ".ppc64le", ".s390x"} {
		if bare, found := strings.CutSuffix(name, arch); found {
			if !strings.Contains(j.want.Version, "-") {
				arch = "-*" + arch // any release
			}
			return bare + "-" + j.want.Version + arch
		}
	}
	return name + "-" + j.want.Version
}

// remove asks rpm first, because dnf would take along whatever depends on the packages.
func (d *dnf) remove(ctx context.Context, jobs []*job) error {
	db, err := d.database(ctx)
	if err != nil {
		return err
	}
	// An install may have taken their place.
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return db.versions[j.want.Name] == nil })
	if err := d.spareProviders(ctx, db, jobs); err != nil || len(jobs) == 0 {
		return err
	}
	names := each(jobs, nameOf)
	if _, err := d.fetch(ctx, append([]string{"rpm", "--erase", "--test", "--allmatches"}, names...)...); err != nil {
		if isRefusal(err) {
			return refusal("cannot remove it alone; declare what may go with it as absent: " + err.Error())
		}
		return err
	}
	_, err = d.commit(ctx, append([]string{"dnf", "-y", "--disablerepo=*", "--setopt=clean_requirements_on_remove=False", "remove"}, names...)...)
	return err
}

// spareProviders refuses to remove all that provides a declared name. An undo does not go by the manifest.
func (d *dnf) spareProviders(ctx context.Context, db *rpmDatabase, jobs []*job) error {
	stays := func(provider string) bool {
		return !slices.ContainsFunc(jobs, func(j *job) bool { return db.names[j.want.Name] == provider && (j.back == nil || j.back.Pruning) })
	}
	for _, want := range d.declared() {
		if want.Absent || db.versions[want.Name] != nil {
			continue
		}
		providers, err := d.providers(ctx, want.Name)
		if err != nil {
			return err
		}
		if len(providers) > 0 && !slices.ContainsFunc(providers, stays) {
			return refusal(fmt.Sprintf("cannot remove %s: nothing else provides %s, which is declared", strings.Join(providers, ", "), want.Name))
		}
	}
	return nil
}

func (d *dnf) installed(ctx context.Context) ([]string, error) {
	db, err := d.database(ctx)
	if err != nil {
		return nil, err
	}
	// A signing key is in the database like a package, and is not one that dnf removes.
	names := slices.DeleteFunc(slices.AppendSeq([]string{}, maps.Values(db.names)), func(name string) bool { return name == "gpg-pubkey" })
	slices.Sort(names)
	return slices.Compact(names), nil
}
