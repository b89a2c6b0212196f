package software

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kedge/internal/node/host"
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

func (a *apt) residue(qualified string) []string {
	db, err := a.database()
	if err != nil {
		return nil // forget reports it
	}
	name, arch := db.split(qualified)
	return conffiles(db.packages.find(name, arch, db.native))
}

// backupSuffixes mark the copies of a configuration file that dpkg purges with it.
var backupSuffixes = []string{"~", "%", ".bak", ".dpkg-old", ".dpkg-dist", ".dpkg-new"}

// forget has dpkg purge packages without their scripts. A configuration file goes on acting when its
// package has gone, so it must go too; but the script of a purge is what deletes a database.
func (a *apt) forget(ctx context.Context, jobs []*job) error {
	db, err := a.database()
	if err != nil {
		return err
	}
	for _, j := range jobs {
		files := a.residue(j.want.Name)
		for _, file := range files {
			for _, suffix := range backupSuffixes {
				if a.Host.Exists(file + suffix) {
					files = append(files, file+suffix)
				}
			}
		}
		for _, file := range files {
			err = cmp.Or(err, a.Keep(j.change.Resource, file))
		}
		name, arch := db.split(j.want.Name)
		if err = cmp.Or(err, a.Host.Expect(files...), a.disarm(name), a.disarm(name+":"+arch)); err != nil {
			return err
		}
		a.Disown(files)
	}
	_, err = a.commit(ctx, append([]string{"dpkg", "--purge"}, each(jobs, nameOf)...)...)
	return err
}

// serviceSections are the parts of a script that debhelper writes for services.
var serviceSections = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?ms)^# Automatically added by dh_(installsystemd|installinit|systemd_).*?^# End automatically added section$`)
})

// disarm cuts a package's postrm down to what forgets its services. Without that part, the next
// install would take them for disabled by hand.
func (a *apt) disarm(name string) error {
	name = path.Join(dpkgInfo, name+".postrm")
	script, err := a.read(name)
	if script == "" || err != nil {
		return err
	}
	script = "#!/bin/sh\n" + strings.Join(serviceSections().FindAllString(script, -1), "\n") + "\nexit 0\n"
	// No undo needs it: installing the package again brings its script.
	return a.Host.Witnessed(nil).WriteFile(name, []byte(script), host.Attrs{})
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
