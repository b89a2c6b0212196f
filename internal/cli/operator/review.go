package operator

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/phrase"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// shownVariants is how many different diffs or reasons a review shows for one resource. A template that
// holds a machine's address gives as many as there are machines.
const shownVariants = 3

// prospect is what a group says of its resource. Reviews go by rank, so that the worst is nearest the prompt.
type prospect struct {
	rank  int
	words string
	style terminal.Style
}

func prospectOf(g protocol.PreviewGroup) prospect {
	switch {
	case g.State == protocol.UnitFailed:
		return prospect{4, "would fail", terminal.Red}
	case g.State == protocol.UnitBlocked:
		return prospect{3, "would be blocked", terminal.Yellow}
	case g.Leftover():
		return prospect{1, "would stay as a leftover", terminal.Cyan}
	case g.State == protocol.UnitSkipped:
		return prospect{2, "cannot be foreseen", terminal.Cyan}
	case g.Action == protocol.ActionCreate:
		return prospect{0, "would be created", terminal.Green}
	case g.Action == protocol.ActionUpdate:
		return prospect{0, "would change", terminal.Yellow}
	case g.Action == protocol.ActionRemove:
		return prospect{0, "would be removed", terminal.Red}
	}
	return prospect{1, "would stay drifted", terminal.Yellow}
}

func printReview(c *call, p protocol.Preview) {
	c.say(terminal.Bold, "Preview of %s on %s%s%s", previewed(p), machines(p.Machines),
		when(p.EnvironmentSlug != "", " in "+p.EnvironmentSlug), when(p.Status != protocol.PreviewDone, ", still running"))
	for _, groups := range byResource(p.Groups) {
		variants := variantsOf(groups, c.is("all"))
		shown := variants
		if !c.is("all") {
			shown = variants[:min(len(variants), shownVariants)]
		}
		for _, g := range shown {
			printVariant(c, g)
		}
		if rest := variants[len(shown):]; len(rest) > 0 {
			count := 0
			for _, g := range rest {
				count += g.Machines
			}
			printHeadline(c, count, rest[0].PreviewGroup, " in "+phrase.Count(len(rest), "other way")+", which --all shows")
		}
	}
	c.blank()
	if p.Unchanged > 0 {
		c.say(terminal.Green, "%s would not change.", machines(p.Unchanged))
	}
	if n := len(p.Paused); n > 0 {
		c.say(terminal.Yellow, "%s paused, so not asked: %s.", machines(n), progress.Hostnames(p.Paused, n))
	}
	if n := len(p.Silent); n > 0 {
		c.say(terminal.Yellow, "%s did not answer: %s.", machines(n), progress.Hostnames(p.Silent, n))
	}
	c.tell("%d of %d answered. Nothing was changed.", p.Answered, p.Machines)
}

// variant is one or more groups. If they are several, its diff is that of the machine example.
type variant struct {
	protocol.PreviewGroup
	example string
}

// gather puts the items with equal keys together, in the order in which the keys first appear.
func gather[T any](items []T, key func(T) string) (gathered [][]T) {
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, known := index[k]; !known {
			index[k], gathered = len(gathered), append(gathered, nil)
		}
		gathered[index[k]] = append(gathered[index[k]], item)
	}
	return gathered
}

// byResource gathers the groups that differ only in their diff or reason.
func byResource(groups []protocol.PreviewGroup) [][]protocol.PreviewGroup {
	gathered := gather(groups, func(g protocol.PreviewGroup) string {
		return fmt.Sprintf("%q", append([]string{g.Ref, prospectOf(g).words}, g.Triggers...))
	})
	slices.SortStableFunc(gathered, func(a, b []protocol.PreviewGroup) int { return prospectOf(a[0]).rank - prospectOf(b[0]).rank })
	return gathered
}

// variantsOf returns the commonest first. Unless exact, it joins the groups that make the same edit.
func variantsOf(groups []protocol.PreviewGroup, exact bool) (variants []variant) {
	key := essence
	if exact {
		key = func(g protocol.PreviewGroup) string { return g.Reason + "\x00" + g.Diff }
	}
	for _, alike := range gather(groups, key) {
		v := variant{PreviewGroup: alike[0]}
		v.Hostnames = slices.Clone(v.Hostnames)
		for _, g := range alike[1:] {
			v.example = alike[0].Hostnames[0]
			v.Machines, v.Hostnames = v.Machines+g.Machines, append(v.Hostnames, g.Hostnames...)
		}
		variants = append(variants, v)
	}
	slices.SortStableFunc(variants, func(a, b variant) int { return b.Machines - a.Machines })
	return variants
}

// essence is a group's reason and diff, less the lines that do not change and a lone machine's own name.
func essence(g protocol.PreviewGroup) string {
	var kept strings.Builder
	kept.WriteString(g.Reason + "\x00")
	unified := strings.HasPrefix(g.Diff, "--- ")
	for line := range strings.Lines(g.Diff) {
		if !unified || line[0] != ' ' && line[0] != '@' {
			kept.WriteString(line)
		}
	}
	if g.Machines == 1 {
		return strings.ReplaceAll(kept.String(), g.Hostnames[0], "\x00")
	}
	return kept.String()
}

func printHeadline(c *call, count int, g protocol.PreviewGroup, rest string) {
	p := prospectOf(g)
	fmt.Fprintf(c.out, "\n%s %s%s\n", c.paint(terminal.Bold, "%s:", machines(count)), c.paint(p.style, "%s %s", g.Ref, p.words), terminal.Line(rest))
}

func printVariant(c *call, v variant) {
	const indent = "    "
	g := v.PreviewGroup
	printHeadline(c, g.Machines, g, when(len(g.Triggers) > 0, ", and trigger "+commas(g.Triggers...)))
	c.say(terminal.Dim, "%son %s", indent, progress.Hostnames(g.Hostnames, g.Machines))
	if v.example != "" {
		c.say(terminal.Dim, "%sshown for %s; the others differ only in their hostname or in unchanged lines", indent, v.example)
	}
	c.block(indent, when(g.State == protocol.UnitFailed, "because ")+g.Reason)
	terminal.Diff(c.out, c.painter, indent, g.Diff)
}
