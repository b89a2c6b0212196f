package software

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The holds of dnf 4's plugin, and of dnf 5.
const (
	versionlockList = "/etc/dnf/plugins/versionlock.list"
	versionlockTOML = "/etc/dnf/versionlock.toml"
)

// versionLock keeps packages at some versions. An entry that only rules a version out is not one.
type versionLock struct {
	// name may be a pattern.
	name string
	// spec is what deletes the entry.
	spec string
}

// lockEntry is NAME-VERSION, with or without an epoch, a release and an architecture. A name may have dashes and
// digits too, so there are two readings.
var lockEntry = sync.OnceValue(func() [2]*regexp.Regexp {
	return [2]*regexp.Regexp{regexp.MustCompile(`^(?:\d+:)?([^:]+)-\d[^-]*-[\d*][^-]*$`), regexp.MustCompile(`^(?:\d+:)?([^:]+)-\d[^-]*$`)}
})

func (d *dnf) readLocks() (locks []versionLock, err error) {
	list, listErr := d.read(versionlockList)
	for line := range strings.Lines(list) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for _, form := range lockEntry() {
			if match := form.FindStringSubmatch(line); match != nil {
				locks = append(locks, versionLock{name: match[1], spec: line})
				break
			}
		}
	}
	toml, tomlErr := d.read(versionlockTOML)
	for entry := range strings.SplitSeq(toml, "[[packages]]") {
		if names := tomlValues(entry, "name"); names != nil && slices.ContainsFunc(tomlValues(entry, "comparator"), func(c string) bool { return c != "!=" }) {
			locks = append(locks, versionLock{name: names[0], spec: names[0]})
		}
	}
	return locks, errors.Join(listErr, tomlErr)
}

var tomlPair = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)(?:^|[{,])\s*(\w+)\s*=\s*["']([^"'\n]*)["']`) })

// tomlValues lists the texts that a key is given.
func tomlValues(text, key string) (values []string) {
	for _, pair := range tomlPair().FindAllStringSubmatch(text, -1) {
		if pair[1] == key {
			values = append(values, pair[2])
		}
	}
	return values
}

// locksOf lists those of an installed package.
func (db *rpmDatabase) locksOf(name string) (locks []versionLock) {
	for _, lock := range db.locks {
		if matches, _ := path.Match(lock.name, db.names[name]); matches { // dnf cannot use a bad pattern either
			locks = append(locks, lock)
		}
	}
	return locks
}

// mark names versions and entries exactly: a bare name would also meet the entries that rule a version out.
func (d *dnf) mark(ctx context.Context, mark mark, jobs []*job) error {
	db, err := d.database(ctx)
	if err != nil {
		return err
	}
	var specs []string
	for _, j := range jobs {
		name := db.names[j.want.Name]
		if mark == markHeld {
			for _, version := range j.have.versions {
				specs = append(specs, name+"-"+version)
			}
			continue
		}
		locks := db.locksOf(name)
		if i := slices.IndexFunc(locks, func(lock versionLock) bool { return lock.name != name }); i >= 0 {
			j.fail(fmt.Errorf("cannot release %s alone: the version lock %s may hold other packages too", name, locks[i].spec))
			continue
		}
		for _, lock := range locks {
			specs = append(specs, lock.spec)
		}
	}
	if specs == nil {
		return nil
	}
	verb := [...]string{markHeld: "add", markReleased: "delete"}[mark]
	output, err := d.commit(ctx, append([]string{"dnf", "-q", "--disablerepo=*", "versionlock", verb}, specs...)...)
	if strings.Contains(string(output.Stderr), "No such command") {
		return errors.New("cannot hold a package without dnf's versionlock plugin: install python3-dnf-plugin-versionlock")
	}
	return err
}
