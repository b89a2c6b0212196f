package software

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// The holds of dnf 4's plugin, and of dnf 5.
const (
	versionlockList = "/etc/dnf/plugins/versionlock.list"
	versionlockTOML = "/etc/dnf/versionlock.toml"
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
	locks:        []string{"/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock"},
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
	held  map[string]bool
}

func (d *dnf) database(ctx context.Context) (*rpmDatabase, error) {
	return d.cache.Get(d.Host, func() (*rpmDatabase, error) {
		listing, err := d.ask(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `%{NAME} %{ARCH} %{EVR}\n`)
		if err != nil {
			return nil, err
		}
		db := &rpmDatabase{versions: map[string][]string{}, names: map[string]string{}, held: map[string]bool{}}
		for line := range strings.Lines(listing) {
			if words := strings.Fields(line); len(words) == 3 {
				for _, key := range []string{words[0], words[0] + "." + words[1]} {
					db.versions[key], db.names[key] = append(db.versions[key], words[2]), words[0]
				}
			}
		}
		return db, d.readHolds(db.held)
	})
}

func (d *dnf) readHolds(held map[string]bool) error {
	list, listErr := d.read(versionlockList)
	for line := range strings.Lines(list) { // name-epoch:version-release.*
		if name, _, found := strings.Cut(line, ":"); found {
			held[name[:max(0, strings.LastIndexByte(name, '-'))]] = true
		}
	}
	toml, tomlErr := d.read(versionlockTOML)
	for _, name := range linesAfter(toml, "name =") {
		held[strings.Trim(name, `"`)] = true
	}
	return errors.Join(listErr, tomlErr)
}

func (d *dnf) find(ctx context.Context, name string) (status, error) {
	db, err := d.database(ctx)
	if err != nil {
		return status{}, err
	}
	if versions := db.versions[name]; versions != nil {
		return status{versions: versions, held: db.held[db.names[name]]}, nil
	}
	// dnf installs by a provided name too, such as vim for vim-enhanced.
	providers, err := d.ask(ctx, "rpm", "--query", "--whatprovides", "--queryformat", `%{NAME}\n`, name)
	if strings.HasPrefix(providers, "no package provides") {
		return status{}, nil
	}
	return status{provider: field(providers, "")}, err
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

func (d *dnf) mark(ctx context.Context, mark mark, jobs []*job) error {
	db, err := d.database(ctx)
	if err != nil {
		return err
	}
	verb := [...]string{markHeld: "add", markReleased: "delete"}[mark]
	names := each(jobs, func(j *job) string { return db.names[j.want.Name] })
	output, err := d.commit(ctx, append([]string{"dnf", "-q", "--disablerepo=*", "versionlock", verb}, names...)...)
	if strings.Contains(string(output.Stderr), "No such command") {
		return errors.New("cannot hold a package without dnf's versionlock plugin: install python3-dnf-plugin-versionlock")
	}
	return err
}

func (d *dnf) transact(ctx context.Context, install, remove []*job, fixed []*manifest.Package) error {
	return installThenRemove(install, remove,
		func() error { return d.install(ctx, install, fixed) },
		func() error { return d.remove(ctx, each(remove, nameOf)) })
}

func (d *dnf) install(ctx context.Context, jobs []*job, fixed []*manifest.Package) error {
	if !d.refreshed {
		if _, err := d.fetch(ctx, "dnf", "-q", "-y", "makecache", "--refresh"); err != nil {
			return fmt.Errorf("cannot refresh the repositories: %s", err.Error()) // not a refusal: fewer packages would fare no better
		}
		d.refreshed = true
	}
	args := []string{"dnf", "--setopt=strict=True", "install"}
	for _, want := range fixed {
		if !slices.ContainsFunc(jobs, func(j *job) bool { return j.want.Name == want.Name }) { // another version of a kernel
			args = append(args, "--exclude="+want.Name)
		}
	}
	args = append(args, each(jobs, rpmSpec)...)
	if d.Revert {
		if plan, _ := d.ask(ctx, append(args, "--assumeno")...); linesAfter(plan, "Downgrading") != nil { // answering no is a failure
			return errDowngrade
		}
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
func (d *dnf) remove(ctx context.Context, names []string) error {
	if _, err := d.fetch(ctx, append([]string{"rpm", "--erase", "--test", "--allmatches"}, names...)...); err != nil {
		if isRefusal(err) {
			return refusal("cannot remove it alone; declare what may go with it as absent: " + err.Error())
		}
		return err
	}
	_, err := d.commit(ctx, append([]string{"dnf", "-y", "--disablerepo=*", "--setopt=clean_requirements_on_remove=False", "remove"}, names...)...)
	return err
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
