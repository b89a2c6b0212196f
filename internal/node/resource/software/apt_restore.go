package software

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
)

const dpkgInfo = "/var/lib/dpkg/info"

func (a *apt) installed(context.Context) ([]string, error) {
	db, err := a.database()
	if err != nil {
		return nil, err
	}
	names := []string{}
	for name, stanzas := range db.packages {
		for _, stanza := range stanzas {
			if name := db.canonical(name + ":" + field(stanza, "Architecture:")); db.status(name).installed() {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// forget has dpkg purge packages without their scripts. A configuration file goes on acting when its
// package has gone, so it must go too; but the script of a purge is what deletes a database.
func (a *apt) forget(ctx context.Context, jobs []*job) error {
	db, err := a.database()
	if err != nil {
		return err
	}
	for _, j := range jobs {
		name, arch := db.split(j.want.Name)
		files := conffiles(db.packages.find(name, arch, db.native))
		for _, file := range files {
			err = cmp.Or(err, a.Keep(j.change.Resource, file))
		}
		if err = cmp.Or(err, a.Host.Expect(files...)); err != nil {
			return err
		}
		a.Disown(files)
		unseen := a.Host.Witnessed(nil) // installing the package again brings its script
		for _, script := range []string{name, name + ":" + arch} {
			if err := unseen.Remove(path.Join(dpkgInfo, script+".postrm")); err != nil {
				return err
			}
		}
	}
	_, err = a.commit(ctx, append([]string{"dpkg", "--purge"}, each(jobs, nameOf)...)...)
	return err
}

// conffiles reads the lines " PATH HASH [FLAG]" of a package's paragraph.
func conffiles(stanza string) (files []string) {
	_, list, _ := strings.Cut(stanza, "\nConffiles:\n")
	for line := range strings.Lines(list) {
		if !strings.HasPrefix(line, " /") {
			break
		}
		line = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(line), " remove-on-upgrade"), " obsolete")
		files = append(files, line[:max(strings.LastIndexByte(line, ' '), 1)])
	}
	return files
}
