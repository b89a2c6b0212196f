package operator

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"kedge/internal/cli/input"
	"kedge/internal/client"
	"kedge/internal/fleet"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func syncVerb() verb {
	return verb{
		use: "sync", short: "Place machines as their Host documents say", run: syncMachines,
		long: `Place enrolled machines by the environment and ring labels of their Host documents, after showing what
would change. Where a document or a label is missing, the machine stays as it is.`,
		example: "machine sync --repo . --dry-run\nmachine sync --repo . --yes",
		options: []option{
			{flag: "repo", help: "the `DIR` of the fleet repository (default .)"},
			{flag: "dry-run", help: "only show what would change", toggle: true},
			yesOption(),
		},
	}
}

type place struct {
	Environment string `json:"environment_slug"`
	Ring        string `json:"ring_slug"`
}

type move struct {
	Hostname string `json:"hostname"`
	From     place  `json:"from"`
	To       place  `json:"to"`
}

// change names only what moves, so that it undoes nothing that was done while the question was open.
func (m move) change() (change protocol.MachineChange) {
	if m.To.Environment != m.From.Environment {
		change.EnvironmentSlug = &m.To.Environment
	}
	if m.To.Ring != m.From.Ring {
		change.RingSlug = &m.To.Ring
	}
	return change
}

type syncPlan struct {
	Moves        []move   `json:"moves"`
	Undocumented []string `json:"without_host_document"`
	Unenrolled   []string `json:"not_enrolled"`
	Applied      bool     `json:"applied"`
}

func syncMachines(c *call) error {
	var enrolled []protocol.MachineRow
	var listing errgroup.Group
	listing.Go(func() (err error) {
		enrolled, err = client.Get[[]protocol.MachineRow](c.ctx, c.api, protocol.PathMachineRows)
		return err
	})
	repository, err := input.Repo(cmp.Or(c.text("repo"), ".")).Load()
	if err := cmp.Or(err, listing.Wait()); err != nil {
		return err
	}
	plan := planSync(repository, enrolled)
	plan.print(c)
	if len(plan.Moves) == 0 {
		return c.result(plan, func() { c.tell("No machine needs to move.") })
	}
	if err := plan.check(c); err != nil {
		return err
	}
	if c.is("dry-run") {
		return c.result(plan, func() { c.tell("%s would move.", machines(len(plan.Moves))) })
	}
	if err := c.confirm("Move %s? Each gets the release and values of its new place.", machines(len(plan.Moves))); err != nil {
		return err
	}
	if err := plan.apply(c); err != nil {
		return err
	}
	plan.Applied = true
	return c.result(plan, func() { c.tell("Moved %s.", machines(len(plan.Moves))) })
}

func planSync(repository *fleet.Repository, enrolled []protocol.MachineRow) syncPlan {
	plan := syncPlan{Moves: []move{}, Undocumented: []string{}}
	known := make(map[string]bool, len(enrolled))
	for _, m := range enrolled {
		known[strings.ToLower(m.Hostname)] = true
		labels, documented := repository.Labels(m.Hostname)
		if !documented {
			plan.Undocumented = append(plan.Undocumented, m.Hostname)
		}
		from := place{m.EnvironmentSlug, m.RingSlug}
		if to := (place{cmp.Or(labels["environment"], from.Environment), cmp.Or(labels["ring"], from.Ring)}); to != from {
			plan.Moves = append(plan.Moves, move{m.Hostname, from, to})
		}
	}
	plan.Unenrolled = slices.DeleteFunc(repository.Hosts(), func(host string) bool { return known[strings.ToLower(host)] })
	return plan
}

func (p syncPlan) print(c *call) {
	step := func(from, to string) terminal.Cell {
		if from == to {
			return terminal.Cell{Text: cmp.Or(to, "-"), Style: terminal.Dim}
		}
		return caution(cmp.Or(from, "none") + " -> " + to)
	}
	var rows [][]terminal.Cell
	for _, m := range p.Moves {
		rows = append(rows, []terminal.Cell{{Text: m.Hostname}, step(m.From.Environment, m.To.Environment), step(m.From.Ring, m.To.Ring)})
	}
	if rows != nil {
		c.table([]string{"HOSTNAME", "ENV", "RING"}, rows)
	}
	if n := len(p.Undocumented); n > 0 {
		c.say(terminal.Dim, "Enrolled, but with no Host document: %s.", progress.Hostnames(p.Undocumented, n))
	}
	if n := len(p.Unenrolled); n > 0 {
		c.say(terminal.Dim, "Not enrolled: %s.", progress.Hostnames(p.Unenrolled, n))
	}
}

// check finds a place that does not exist before any machine has moved.
func (p syncPlan) check(c *call) error {
	checked := map[string]bool{}
	for _, m := range p.Moves {
		for _, target := range [][2]string{{protocol.PathEnvironments, m.To.Environment}, {protocol.PathRings, m.To.Ring}} {
			if path := client.Item(target[0], target[1]); target[1] != "" && !checked[path] {
				if _, err := client.Get[any](c.ctx, c.api, path); err != nil {
					return fmt.Errorf("cannot place %s, so no machine was moved: %w", m.Hostname, err)
				}
				checked[path] = true
			}
		}
	}
	return nil
}

func (p syncPlan) apply(c *call) error {
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(client.Concurrency)
	var moved atomic.Int64
	for _, m := range p.Moves {
		group.Go(func() error {
			_, err := client.Call[struct{}](ctx, c.api, http.MethodPatch, client.Item(protocol.PathMachines, m.Hostname), m.change())
			if err != nil {
				return fmt.Errorf("cannot place %s: %w", m.Hostname, err)
			}
			moved.Add(1)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		c.warn("at least %d of %d have moved; a second run moves the rest", moved.Load(), len(p.Moves))
		return err
	}
	return nil
}
