package fleet

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

// Action is what a change of the repository does to a resource's place in a manifest.
type Action string

// The actions. A resource that is no longer managed stays on the machine as it is.
const (
	Added     Action = "added"
	Changed   Action = "changed"
	Unmanaged Action = "unmanaged"
)

// Change is one resource that differs between two manifests of a host.
type Change struct {
	Ref    manifest.Ref `json:"ref"`
	Action Action       `json:"action"`
	// Diff shows the change on the first host of its group, if diffs were asked for.
	Diff string `json:"diff,omitempty"`
}

// Group is the hosts on which the same resources change.
type Group struct {
	Hosts   []string `json:"hosts"`
	Changes []Change `json:"changes"`
}

// Comparison is what a change of the repository does to its hosts.
type Comparison struct {
	// Hosts counts those of the newer repository.
	Hosts int `json:"hosts"`
	// Groups has the largest first.
	Groups []Group `json:"groups"`
	// NewHosts had no manifest before, and RemovedHosts have no Host document now.
	NewHosts     []string `json:"new_hosts"`
	RemovedHosts []string `json:"removed_hosts"`
	// Unchecked names keys that are not known here. A change to a template that reads one counts as a change.
	Unchecked []string `json:"unchecked"`
}

// Compare resolves the hosts of two repositories as Validate does. Before is nil if there was no fleet. A host that
// does not resolve in after is an error.
func Compare(before, after *Repository, target Target, withDiffs bool) (*Comparison, error) {
	names, mode := after.hostsOf(target)
	evaluate := func(name string) (older, newer *evaluation, err error) {
		target := target
		target.Host = name
		if newer, err = after.check(target, mode); before != nil {
			older, _ = before.check(target, mode)
		}
		return older, newer, err
	}
	type outcome struct {
		changes []Change
		unknown []string
		isNew   bool
		err     error
	}
	outcomes := make([]outcome, len(names))
	inParallel(len(names), func(i int) {
		older, newer, err := evaluate(names[i])
		if outcomes[i].err = err; err == nil {
			outcomes[i] = outcome{changesBetween(older, newer), newer.unknown, older == nil, nil}
		}
	})

	c := &Comparison{Hosts: len(names), Groups: []Group{}, NewHosts: []string{}, RemovedHosts: []string{}, Unchecked: []string{}}
	groups := map[string]int{}
	for i, o := range outcomes {
		if o.err != nil {
			return nil, o.err
		}
		if o.isNew {
			c.NewHosts = append(c.NewHosts, names[i])
		}
		c.Unchecked = append(c.Unchecked, o.unknown...)
		c.add(groups, names[i], o.changes)
	}
	c.Unchecked = sortedSet(c.Unchecked)
	if before != nil && target.Host == "" {
		c.RemovedHosts = slices.DeleteFunc(before.Hosts(), func(name string) bool { return after.hosts[hostKey(name)] != nil })
	}
	slices.SortStableFunc(c.Groups, func(a, b Group) int { return len(b.Hosts) - len(a.Hosts) })
	for i := 0; withDiffs && i < len(c.Groups); i++ {
		older, newer, _ := evaluate(c.Groups[i].Hosts[0])
		for j, change := range c.Groups[i].Changes {
			c.Groups[i].Changes[j].Diff = diffOf(change.Ref, older, newer)
		}
	}
	return c, nil
}

func (c *Comparison) add(groups map[string]int, host string, changes []Change) {
	if len(changes) == 0 {
		return
	}
	var key []byte
	for _, change := range changes {
		key = appendRef(appendText(key, string(change.Action)), change.Ref)
	}
	if _, known := groups[string(key)]; !known {
		groups[string(key)], c.Groups = len(c.Groups), append(c.Groups, Group{Changes: changes})
	}
	group := &c.Groups[groups[string(key)]]
	group.Hosts = append(group.Hosts, host)
}

// changesBetween takes a nil evaluation for an empty manifest.
func changesBetween(older, newer *evaluation) []Change {
	var changes []Change
	for i, in := range newer.graph.instances {
		switch was, existed := older.find(in.ref); {
		case newer.summary(i) == "":
		case !existed && !in.isUse():
			changes = append(changes, Change{Ref: in.ref, Action: Added})
		case !existed || older.summary(was) != newer.summary(i) || !slices.Equal(older.graph.references(was), newer.graph.references(i)):
			changes = append(changes, Change{Ref: in.ref, Action: Changed})
		}
	}
	for i := 0; older != nil && i < len(older.graph.instances); i++ {
		if in := older.graph.instances[i]; older.graph.listed(i) {
			if _, stays := newer.find(in.ref); !stays {
				changes = append(changes, Change{Ref: in.ref, Action: Unmanaged})
			}
		}
	}
	return changes
}

// find returns the index of an instance that has a summary.
func (e *evaluation) find(ref manifest.Ref) (int, bool) {
	if e == nil {
		return 0, false
	}
	i, found := e.graph.index(ref)
	return i, found && e.summary(i) != ""
}

// references lists an instance's links as lines such as "requires: Package[nginx]".
func (g *graph) references(from int) []string {
	var lines []string
	for _, link := range g.links[from] {
		lines = append(lines, link.field+": "+g.instances[link.index].ref.String())
	}
	return sortedSet(lines)
}

// summary stands for all of an instance but its references, which depend on the rest of the manifest. It is
// empty for one that adds nothing to the manifest.
func (e *evaluation) summary(i int) string {
	in := e.graph.instances[i]
	switch {
	case in.isUse() && in.values.Absent():
		return "absent"
	case in.isUse() && len(in.problems) > 0:
		return "fails where its when holds"
	case e.open[in]:
		return e.openSummary(in)
	case !e.graph.listed(i):
		return ""
	}
	summary := e.ownSummary(in)
	if in.ref.Use == "" && !e.graph.shared[i] {
		return summary
	}
	for _, declarer := range append(e.graph.others(i), in) {
		summary += declarer.outerSummary()
		if prune := e.uses.pruning(declarer).OfUse; prune != nil {
			summary += fmt.Sprint(*prune)
		}
	}
	return summary
}

func (e *evaluation) ownSummary(in *instance) string {
	in.summarized.Do(func() {
		v, problems := e.host.files.hashed(in, in.values)
		delete(v, "runOn")
		in.summary = fmt.Sprint(resourceDigest(in, v), in.outerSummary(), problems, e.undecided(in))
	})
	return in.summary
}

// outerSummary is empty for a resource whose fields beside desired have their defaults.
func (in *instance) outerSummary() string {
	reboots, reports, prune := in.values["rebootRequired"] == true, in.values["drift"] == "report", in.values["prune"]
	if !reboots && !reports && prune == nil {
		return ""
	}
	return fmt.Sprint(reboots, reports, prune)
}

// undecided gives the text and the inputs of the templates whose branches were left out, since a change
// may lie in one of those.
func (e *evaluation) undecided(in *instance) string {
	var text strings.Builder
	if doubt := in.from.doubt; doubt != nil {
		fmt.Fprintf(&text, "(its use depends on %s, by %s)\n", doubt.Key, doubt.Basis)
	}
	for _, t := range in.undecided {
		scope, _ := e.scopeOf(in, e.host) // the host's own data binds nothing again
		text.WriteString(describeInputs(t, scope, nil))
	}
	return text.String()
}
