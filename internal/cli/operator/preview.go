package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// shownVariants is how many different diffs or reasons a review shows for one resource. A template that
// holds the hostname gives as many as there are machines.
const shownVariants = 3

func allOption() option {
	return option{flag: "all", help: "show every variant of a change in the review, not just the commonest", toggle: true}
}

func executionOption() option {
	return option{
		flag: "allow-execution", field: "allow_execution", toggle: true,
		help: "let the preview run the release's guards and validators; Salt and Ansible always need it",
	}
}

func previewVerb() verb {
	return verb{
		use: "preview [REF]", short: "Have the real machines say what a release would do", names: versions(),
		long: `Have the machines plan a release against their real state, change nothing, and fold their answers into one
review. REF is a release's version, or is built first as kedge release build would.

It exits with 1 if a machine would fail, or if none answered.`,
		example: "release preview v1.30.0\nrelease preview v1.30.0 --env prod --allow-execution",
		options: []option{
			environmentOption("ask only the machines of this `ENVIRONMENT`"), executionOption(), allOption(),
			{flag: "timeout", field: "timeout_seconds", help: "wait this `DURATION` for online machines (default 2m)", read: readSeconds},
		},
		run: func(c *call) error {
			request, err := c.body(nil)
			if err != nil {
				return err
			}
			r, err := releaseToPreview(c)
			if err != nil {
				return err
			}
			preview, err := runPreview(c, r, request)
			if err != nil {
				return err
			}
			return cmp.Or(c.result(preview, func() { printReview(c, preview) }), objection(preview))
		},
	}
}

func releaseToPreview(c *call) (protocol.Release, error) {
	if len(c.args) > 0 {
		if r, err := client.Get[protocol.Release](c.ctx, c.api, client.Item(protocol.PathReleases, c.args[0])); client.Status(err) != http.StatusNotFound {
			return r, err
		}
	}
	return buildRelease(c)
}

func runPreview(c *call, r protocol.Release, request any) (protocol.Preview, error) {
	started, err := client.Post[protocol.Preview](c.ctx, c.api, client.Item(protocol.PathReleases, r.UUID)+"/preview", request)
	if err != nil {
		return started, err
	}
	counter := func(string) {}
	if terminal.Is(c.out) {
		counter = func(text string) { fmt.Fprint(c.out, "\r\x1b[K", text) }
	}
	defer counter("")
	return client.Follow(c.ctx, c.api, client.Item(protocol.PathPreviews, started.UUID), func(p protocol.Preview) bool {
		counter(fmt.Sprintf("%d of %s have planned it", p.Answered, machines(p.Machines-len(p.Paused))))
		return p.Status == protocol.PreviewDone
	}, nil)
}

// objection is why a script should not go on after a preview.
func objection(p protocol.Preview) error {
	switch {
	case slices.ContainsFunc(p.Groups, func(g protocol.PreviewGroup) bool { return g.State == protocol.UnitFailed }):
		return fmt.Errorf("%s would fail on some machines", p.Version)
	case p.Answered == 0:
		return errors.New("no machine answered, so the preview shows nothing")
	}
	return nil
}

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
	c.say(terminal.Bold, "Preview of %s on %s%s%s", p.Version, machines(p.Machines),
		when(p.EnvironmentSlug != "", " in "+p.EnvironmentSlug), when(p.Status != protocol.PreviewDone, ", still running"))
	for _, variants := range byResource(p.Groups) {
		shown := variants
		if !c.is("all") {
			shown = variants[:min(len(variants), shownVariants)]
		}
		for _, g := range shown {
			printGroup(c, g)
		}
		if rest := variants[len(shown):]; len(rest) > 0 {
			count := 0
			for _, g := range rest {
				count += g.Machines
			}
			printHeadline(c, count, rest[0], " in "+terminal.Count(len(rest), "other way")+", which --all shows")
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

// byResource gathers the groups that differ only in their diff or reason, and keeps the commonest first.
func byResource(groups []protocol.PreviewGroup) (gathered [][]protocol.PreviewGroup) {
	index := map[[2]string]int{}
	for _, g := range groups {
		key := [2]string{g.Ref, prospectOf(g).words}
		if _, known := index[key]; !known {
			index[key], gathered = len(gathered), append(gathered, nil)
		}
		gathered[index[key]] = append(gathered[index[key]], g)
	}
	slices.SortStableFunc(gathered, func(a, b []protocol.PreviewGroup) int { return prospectOf(a[0]).rank - prospectOf(b[0]).rank })
	return gathered
}

func printHeadline(c *call, count int, g protocol.PreviewGroup, rest string) {
	p := prospectOf(g)
	fmt.Fprintf(c.out, "\n%s %s%s\n", c.paint(terminal.Bold, "%s:", machines(count)), c.paint(p.style, "%s %s", g.Ref, p.words), terminal.Line(rest))
}

func printGroup(c *call, g protocol.PreviewGroup) {
	const indent = "    "
	printHeadline(c, g.Machines, g, when(len(g.Triggers) > 0, ", and trigger "+commas(g.Triggers...)))
	c.say(terminal.Dim, "%son %s", indent, progress.Hostnames(g.Hostnames, g.Machines))
	c.block(indent, when(g.State == protocol.UnitFailed, "because ")+g.Reason)
	terminal.Diff(c.out, c.painter, indent, g.Diff)
}

func previewsVerb() verb {
	type preview = protocol.Preview
	name := func(p preview) string { return p.Version }
	n := noun[preview]{
		word: "release", kind: "preview", path: protocol.PathPreviews, key: "VERSION", sample: "v1.30.0", name: name,
		locate: locateBy(protocol.PathPreviews, "preview", true, func(p preview) (string, []string) { return p.UUID, []string{p.Version} }),
		columns: []column[preview]{
			col("ID", func(p preview) string { return shortID(p.UUID) }),
			col("Version", name),
			col("Env", func(p preview) string { return p.EnvironmentSlug }),
			styled("Status", func(p preview) terminal.Cell { return state(p.Status) }),
			col("Machines", func(p preview) string { return fmt.Sprint(p.Machines) }),
			col("Started", func(p preview) string { return clock(p.CreatedAt) }),
		},
		more: func(c *call, p preview) {
			c.blank()
			printReview(c, p)
		},
	}
	return n.listOrShow("previews", "List the previews, or show the last review of a version again", allOption())
}
