package operator

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func fleetVerb() verb {
	return verb{
		use: "fleet", short: "Show the fleet's health: hosts by state, and how far they lag", example: "fleet\nfleet drift --since 7d",
		long: `Show the hosts by state, the releases that they run, and how far they lag. Lag is measured against the newest
unyanked release whose rollout was started, even if no machine has it, so a fleet that is equally behind shows it.`,
		run: func(c *call) error {
			return ask(c, http.MethodGet, protocol.PathFleet, nil, func(fleet protocol.FleetSummary) { printFleet(c, fleet) })
		},
		verbs: []verb{driftVerb()},
	}
}

func printFleet(c *call, fleet protocol.FleetSummary) {
	if fleet.Machines == 0 {
		c.tell("No machine has enrolled yet. kedge token enroll create says how one does.")
		return
	}
	c.say(terminal.Bold, "%s", commas(machines(fleet.Machines), setting(fleet.Offline, fmt.Sprint(fleet.Offline, " offline")),
		setting(fleet.Paused, fmt.Sprint(fleet.Paused, " paused")), setting(fleet.Unassigned, fmt.Sprint(fleet.Unassigned, " unassigned"))))
	count := func(n int) terminal.Cell {
		return terminal.Cell{Text: fmt.Sprintf("  %*d", len(strconv.Itoa(fleet.Machines)), n)}
	}
	var rows [][]terminal.Cell
	for _, hostState := range protocol.HostStates {
		n := fleet.HostsByState[hostState]
		if n == 0 {
			continue
		}
		var names string
		if hostState != protocol.HostConverged {
			names, _, _ = someMachines(c, "host_state="+string(hostState)) // the count stands without them
		}
		rows = append(rows, []terminal.Cell{count(n), state(hostState), {Text: names, Style: terminal.Dim}})
	}
	c.table(nil, rows)
	c.blank()
	switch {
	case fleet.NewestVersion == "":
		c.say(terminal.Bold, "No release is rolled out")
	case fleet.HostsBehindNewest == 0:
		c.say(terminal.Bold, "No machine is behind the newest release, %s", fleet.NewestVersion)
	default:
		c.say(terminal.Bold, "%s behind the newest release, %s; the worst lag is %s", machines(fleet.HostsBehindNewest),
			fleet.NewestVersion, units(time.Duration(fleet.WorstRevisionLagSeconds)*time.Second, 2))
	}
	rows = nil
	for _, r := range fleet.Releases {
		rows = append(rows, []terminal.Cell{count(r.Machines), {Text: cmp.Or(r.Version, "nothing yet")}, caution(when(r.Yanked, "yanked"))})
	}
	c.table(nil, rows)
}

func driftVerb() verb {
	filters := []option{
		{flag: "since", field: "since", help: "only the last `DURATION`", read: readSince}, machineOption(), searchOption("the resource"),
	}
	return verb{
		use: "drift", short: "Show what drifts across the fleet, and what its repairs cost", options: filters,
		long:    "Show what drifted across the fleet, by default in the last day, and what its repairs cost.\nkedge drift, run on a machine, shows that machine's own.",
		example: "fleet drift --since 7d\nfleet drift list --machine web-1 --diff",
		run: func(c *call) error {
			path, err := c.filtered(protocol.PathDrift+"/summary", 0)
			if err != nil {
				return err
			}
			return ask(c, http.MethodGet, path, nil, func(summary protocol.DriftSummary) { printDriftSummary(c, summary) })
		},
		verbs: []verb{{
			use: "list", aliases: []string{"ls"}, short: "List each drift, newest first", example: "fleet drift list --machine web-1 --diff",
			options: slices.Concat(filters, []option{diffOption()}, pageOptions(defaultRows)), run: listDrift,
		}},
	}
}

func readSince(_ *call, _ any, text string) (any, error) {
	d, err := parseSpan(text)
	return time.Now().Add(-d).UTC().Format(time.RFC3339), err
}

func printDriftSummary(c *call, s protocol.DriftSummary) {
	if s.Records == 0 {
		c.tell("Nothing has drifted since %s.", clock(s.Since))
		return
	}
	c.say(terminal.Bold, "%s on %s since %s, %d repaired", phrase.Count(s.Records, "drift"), machines(s.Machines), clock(s.Since), s.Repaired)
	if s.WorstLastedMS > 0 {
		c.tell("Drift lasted %s on average, and %s at worst.", milliseconds(s.MeanLastedMS), milliseconds(s.WorstLastedMS))
	}
	var rows [][]terminal.Cell
	for _, r := range s.Resources {
		rows = append(rows, terminal.Cells(r.Ref, strconv.Itoa(r.Records), strconv.Itoa(r.Machines), strconv.Itoa(r.Fights), strconv.Itoa(r.Restarts)))
	}
	c.blank()
	c.table([]string{"RESOURCE", "TIMES", "MACHINES", "FIGHTS", "RESTARTS"}, rows)
}

func listDrift(c *call) error {
	type drift = protocol.Drift
	n := noun[drift]{kind: "drift record", path: protocol.PathDrift, limit: defaultRows, columns: []column[drift]{
		col("Found", func(d drift) string { return clock(d.FoundAt) }),
		col("Hostname", func(d drift) string { return d.Hostname }),
		col("Resource", func(d drift) string { return d.Ref }),
		col("Outcome", driftOutcome),
		col("Reason", func(d drift) string { return brief(d.Reason) }),
	}}
	if c.is("diff") {
		n.entry = func(c *call, d drift) {
			c.say(terminal.Bold, "%s  %s  %s  %s", clock(d.FoundAt), d.Hostname, d.Ref, driftOutcome(d))
			c.block("    ", d.Reason)
			terminal.Diff(c.out, c.painter, "    ", d.Diff)
		}
	}
	return n.printList(c)
}

func driftOutcome(d protocol.Drift) string {
	outcome := cmp.Or(when(d.Repaired, "repaired"), "not repaired")
	if d.LastedMS != nil {
		outcome += " after " + milliseconds(*d.LastedMS)
	}
	return commas(outcome, when(d.Fight, "keeps coming back"), when(len(d.Restarted) > 0, "triggered "+commas(d.Restarted...)))
}
