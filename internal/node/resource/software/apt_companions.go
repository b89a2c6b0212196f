package software

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// bound is a dependency's condition on a version, such as "<< 2.0".
type bound struct{ relation, version string }

// boundsOf maps the dependencies in a package's paragraph that have an upper bound to all their bounds.
// apt meets any other by itself, and chooses among alternatives.
func boundsOf(stanza string) map[string][]bound {
	bounds := map[string][]bound{}
	for dependency := range strings.SplitSeq(field(stanza, "Pre-Depends:")+","+field(stanza, "Depends:"), ",") {
		name, condition, _ := strings.Cut(dependency, "(")
		if words := strings.Fields(strings.TrimRight(condition, ") ")); len(words) == 2 && !strings.Contains(dependency, "|") {
			name = strings.TrimSuffix(strings.TrimSpace(name), ":any")
			bounds[name] = append(bounds[name], bound{words[0], words[1]})
		}
	}
	maps.DeleteFunc(bounds, func(_ string, all []bound) bool {
		return !slices.ContainsFunc(all, func(b bound) bool { return b.relation[0] != '>' })
	})
	return bounds
}

func (a *apt) meets(ctx context.Context, version string, bounds []bound) bool {
	return !slices.ContainsFunc(bounds, func(b bound) bool {
		if b.relation == "=" {
			return version != b.version
		}
		_, err := a.ask(ctx, "dpkg", "--compare-versions", version, b.relation, b.version)
		return err != nil
	})
}

// companions lists, as NAME=VERSION, what has to move along with the packages that are wanted at a version: what
// they need at a matching version, and what needs them so. apt would try only the newest. The simulation judges the result.
func (a *apt) companions(ctx context.Context, db *dpkgDatabase, install []*job) (specs []string) {
	decided := map[string]bool{}
	for _, want := range a.declared() {
		decided[db.canonical(want.Name)] = want.Absent || want.Version != ""
	}
	type pin struct{ name, version string }
	var pins []pin
	// choose pins the newest version that fits.
	choose := func(name string, fits func(version string) bool) {
		offers, _ := a.offers(ctx, []string{name}) // with no offer, apt's own refusal stands
		if i := slices.IndexFunc(offers[name].versions, fits); i >= 0 {
			decided[name], pins = true, append(pins, pin{name, offers[name].versions[i]})
		}
	}
	for _, j := range install {
		if j.want.Version != "" {
			choose(db.canonical(j.want.Name), func(version string) bool { return a.matches(version, j.want.Version) })
		}
	}
	asked := len(pins)
	for next := 0; next < len(pins); { // each may add more
		moved := pins[next]
		next++
		stanza, _ := a.ask(ctx, "apt-cache", "show", "--no-all-versions", moved.name+"="+moved.version) // as above
		needs := boundsOf(stanza)
		for _, name := range slices.Sorted(maps.Keys(needs)) {
			fits := func(version string) bool { return a.meets(ctx, version, needs[name]) }
			if !decided[name] && !slices.ContainsFunc(db.status(name).versions, fits) {
				choose(name, fits)
			}
		}
		for _, name := range db.tiedTo(moved.name) {
			if !decided[name] && !slices.Equal(db.status(moved.name).versions, []string{moved.version}) {
				choose(name, func(version string) bool { return version == moved.version })
			}
		}
	}
	for _, moved := range pins[asked:] {
		specs = append(specs, moved.name+"="+moved.version)
	}
	return specs
}

// tiedTo lists the installed packages that have the version of another, and need it at no later one.
func (db *dpkgDatabase) tiedTo(needed string) (names []string) {
	versions := db.status(needed).versions
	for name := range db.packages {
		if versions != nil && slices.Equal(db.status(name).versions, versions) && boundsOf(db.packages.find(name, db.native, db.native))[needed] != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// unrequest takes back the mark that companions got by being named. before is the database as it was.
func (a *apt) unrequest(ctx context.Context, before *dpkgDatabase, companions []string) error {
	requested := map[string]bool{}
	for _, want := range a.declared() {
		requested[before.canonical(want.Name)] = true
	}
	var names []string
	for _, spec := range companions {
		name, _, _ := strings.Cut(spec, "=")
		if had := before.status(name); !requested[name] && (!had.installed() || had.unrequested) {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	_, err := a.commit(context.WithoutCancel(ctx), append([]string{"apt-mark", "auto"}, names...)...)
	return err
}
