package operator

import (
	"cmp"
	"fmt"
	"net/http"

	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func rolloutVersion(r protocol.Rollout) string { return r.ReleaseVersion }

func rolloutVerb() verb {
	type rollout = protocol.Rollout
	n := noun[rollout]{
		word: "rollout", kind: "rollout", path: protocol.PathRollouts, key: "VERSION", sample: "v1.30.0", name: rolloutVersion, limit: defaultRows,
		columns: []column[rollout]{
			col("Version", rolloutVersion),
			styled("Status", func(r rollout) terminal.Cell { return state(r.Status) }),
			col("Passed", func(r rollout) string { return commas(r.PassedEnvironments...) }),
			col("Started", func(r rollout) string { return clock(r.StartedAt) }),
			col("Notes", func(r rollout) string { return commas(rolloutNotes(r), brief(r.Reason)) }),
		},
	}
	onLatest := n.onLatest(protocol.LatestRollout, "started")
	start := n.on("start", "Roll out a release that is built, or start its rollout again", "", func(c *call) error {
		return startRollout(c, c.args[0], &outcome{})
	}, startOptions()...).or("create", "retry")
	start.names = versions()
	return n.group("Follow and steer rollouts", []string{"rollouts"},
		onLatest("status", "Show how far a rollout is, and what it waits for", "", printStatus).or("show", "get"),
		onLatest("watch", "Follow a rollout until it ends or needs a fix, and exit with 1 unless it completes", "--timeout 2h",
			func(c *call, r rollout) error { return follow(c, r, &outcome{}) }, timeoutOption()).or("follow"),
		onLatest("halt", "Stop a rollout where it is, and hold automation", "--reason 'latency is up'", halt, reasonOption()).or("stop"),
		onLatest("cancel", "Give up a running or halted rollout", "", cancel, reasonOption(), yesOption()),
		n.on("approve", "Let a rollout into the environment at which it waits", "--env prod", approve,
			environmentOption("the `ENVIRONMENT` that you mean; needed if several require approval")), start,
		n.list("--status halted", searchOption("the version"), option{
			flag: "status", field: "status", help: "only those with this `STATUS`, such as halted",
			names: oneOf(protocol.RolloutRunning, protocol.RolloutHalted, protocol.RolloutCompleted, protocol.RolloutCancelled, protocol.RolloutSuperseded),
		}),
		onLatest("machines", "List where each machine stands in a rollout", "--state failed", printRolloutMachines, append([]option{
			searchOption("the hostname"), environmentOption("only those in this `ENVIRONMENT`"), ringOption("only those in this `RING`"),
			{flag: "state", field: "state", help: "only those in this `STATE`, such as failed or pending", names: oneOf(protocol.MachineStates...)},
		}, pageOptions(0)...)...),
		onLatest("failures", "Show what fails in a rollout, grouped by cause", "", printFailures),
		onLatest("history", "Show who started, approved and stopped a rollout, and when it moved", "", printHistory).or("log"),
		onLatest("results", "Show the latest passes over a rollout's release", "--machine web-1 --diff",
			func(c *call, r rollout) error { return printResults(c, below(r, "apply-results")) }, resultOptions(machineOption())...),
	)
}

func below(r protocol.Rollout, part string) string {
	return client.Item(protocol.PathRollouts, r.UUID) + "/" + part
}

func rolloutNotes(r protocol.Rollout) string {
	return commas(
		when(r.Status == protocol.RolloutRunning && r.ActiveEnvironment != "",
			cmp.Or(when(r.AwaitingApproval, "needs approval for "), "in ")+r.ActiveEnvironment),
		when(r.Protected, "protected"), when(r.Automatic, "automatic"), when(r.Canary, "canary"))
}

func printStatus(c *call, r protocol.Rollout) error {
	return ask(c, http.MethodGet, progress.StatusPath(r.UUID), nil, func(status protocol.RolloutStatus) {
		r, word := status.Rollout, state(status.Rollout.Status)
		fmt.Fprintf(c.out, "%s: %s %s\n", c.paint(terminal.Bold, "%s", r.ReleaseVersion), c.paint(word.Style, "%s", word.Text),
			c.paint(terminal.Dim, "(%s)", commas(rolloutNotes(r), "started "+relative(r.StartedAt))))
		for _, line := range progress.Lines(status, c.painter, terminal.Is(c.out)) {
			fmt.Fprintln(c.out, line)
		}
		c.block("  ", when(r.Reason != "", "Reason: "+r.Reason))
		noteTolerated(c, status.Summary)
		noteFinalCounts(c, r)
		if status.Summary.Failed > 0 || r.FinalCounts != nil && r.FinalCounts.Failed > 0 {
			c.say(terminal.Dim, "kedge rollout failures %s says what fails.", r.ReleaseVersion)
		}
	})
}

// noteFinalCounts says how a rollout ended, since the machines may have moved on.
func noteFinalCounts(c *call, r protocol.Rollout) {
	if r.FinalCounts != nil {
		c.say(terminal.Dim, "  When it stopped: %s.", r.FinalCounts)
	}
}

func printHistory(c *call, r protocol.Rollout) error {
	type step = protocol.RolloutStep
	n := noun[step]{kind: "step", columns: []column[step]{
		col("When", func(s step) string { return clock(s.At) }),
		col("Who", func(s step) string { return s.Actor }),
		col("What", func(s step) string { return s.Text }),
	}}
	return c.result(r.History, func() {
		n.printTable(c, r.History)
		noteFinalCounts(c, r)
	})
}

func noteTolerated(c *call, summary protocol.RolloutSummary) {
	if summary.Tolerated > 0 {
		c.say(terminal.Yellow, "  Left behind while silent: %s.", progress.Hostnames(summary.ToleratedMachines, summary.Tolerated))
	}
}

func printRolloutMachines(c *call, r protocol.Rollout) error {
	const all = 1_000_000_000
	type machine = protocol.RolloutMachine
	n := noun[machine]{kind: "machine", columns: []column[machine]{
		col("Hostname", func(m machine) string { return m.Hostname }),
		col("Env", func(m machine) string { return m.Environment }),
		col("Ring", func(m machine) string { return m.Ring }),
		styled("State", func(m machine) terminal.Cell { return state(m.State) }),
		styled("Notes", func(m machine) terminal.Cell {
			if m.QueuePosition != nil {
				return caution(fmt.Sprintf("number %d in line", *m.QueuePosition), when(m.Silent, "silent"))
			}
			return caution(when(m.InHaltedRing, "only its ring halted"), when(m.Latched, "stopped trying"),
				when(m.HoldsSlot, "holds a slot"), when(m.Silent, "silent"), m.Error)
		}),
	}}
	path, err := c.filtered(below(r, "status"), all)
	if err != nil {
		return err
	}
	status, err := client.Get[protocol.RolloutStatus](c.ctx, c.api, path)
	if err != nil {
		return err
	}
	defer c.noteRest(len(status.Machines), status.Matched, 0)
	return c.result(status.Machines, func() { n.printTable(c, status.Machines) })
}

func printFailures(c *call, r protocol.Rollout) error {
	return ask(c, http.MethodGet, below(r, "failures"), nil, func(groups []protocol.FailureGroup) {
		if len(groups) == 0 {
			c.tell("No machine is failing on %s.", r.ReleaseVersion)
		}
		progress.Failures(c.out, groups)
	})
}

func halt(c *call, r protocol.Rollout) error {
	return ask(c, http.MethodPost, below(r, "halt"), protocol.Reason{Reason: c.text("reason")}, func(r protocol.Rollout) {
		c.tell("Halted %s. Machines that have it keep it. kedge rollout start %[1]s starts it again.", r.ReleaseVersion)
	})
}

func cancel(c *call, r protocol.Rollout) error {
	if err := c.confirm("Cancel the rollout of %s? Machines that have it keep it, and automation goes on.", r.ReleaseVersion); err != nil {
		return err
	}
	return ask(c, http.MethodPost, below(r, "cancel"), protocol.Reason{Reason: c.text("reason")}, func(r protocol.Rollout) {
		c.tell("Cancelled the rollout of %s.", r.ReleaseVersion)
	})
}

// approve has no default, since another rollout may have replaced the one that was reviewed.
func approve(c *call) error {
	approval := protocol.Approval{EnvironmentSlug: c.text("env")}
	return ask(c, http.MethodPost, client.Item(protocol.PathRollouts, c.args[0])+"/approve", approval, func(r protocol.Rollout) {
		c.tell("Approved %s%s.", r.ReleaseVersion, when(r.ActiveEnvironment != "", ", which is now in "+r.ActiveEnvironment))
	})
}
