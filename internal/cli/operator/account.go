package operator

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/terminal"
	"kedge/internal/values"
)

func accountVerb() verb {
	type account = protocol.Account
	name := func(a account) string { return a.Name }
	onOff := func(on bool) string { return cmp.Or(when(on, "on"), "off") }
	n := noun[account]{word: "account", kind: "account", name: name, columns: []column[account]{
		col("Name", name),
		col("Repository", func(a account) string {
			return commas(cmp.Or(a.RepoURL, "none"), when(a.RequiresSignature, "signatures required"))
		}),
		col("Auto deploy", func(a account) string {
			return commas(onOff(a.AutoDeploy), when(a.PinnedReleaseUUID != "", "a release is pinned"))
		}),
		col("Track tags", func(a account) string {
			return commas(onOff(a.TrackConfigTags), when(a.TrackConfigTags, a.TagPattern+" by "+string(a.TagOrder)))
		}),
		styled("Tag error", func(a account) terminal.Cell { return terminal.Cell{Text: a.TagTrackingError, Style: terminal.Red} }),
		col("List merge", func(a account) string { return a.ConfigListMerge }),
		col("Values", func(a account) string { return spellLayer(a.ConfigValues) }),
	}}
	return n.group("Show and change the account's policy and values", nil,
		verb{use: "show", aliases: []string{"get"}, short: "Show the account that you are logged in to", example: "account show", run: func(c *call) error {
			return ask(c, http.MethodGet, protocol.PathAccount, nil, func(a account) { n.describe(c, a) })
		}},
		verb{
			use: "set", aliases: []string{"update", "edit"}, short: "Change the account, leaving alone what no flag names",
			example: "account set --track-tags\naccount set --auto-deploy=false --set ntp.server=time.example.com",
			run:     func(c *call) error { return n.patch(c, protocol.PathAccount) },
			options: withValues(
				option{flag: "auto-deploy", field: "auto_deploy", help: "roll out releases that are marked latest or canary; =false ends that", toggle: true},
				option{flag: "track-tags", field: "track_config_tags", help: "build and roll out each new tag; =false ends that", toggle: true},
				option{
					flag: "list-merge", field: "config_list_merge", help: "the `RULE` for a list that several layers set: replace or concat",
					names: oneOf(values.Replace, values.Concat),
				}),
		})
}

func eventVerb() verb {
	type event = protocol.Event
	n := noun[event]{word: "event", kind: "event", path: protocol.PathEvents, limit: defaultRows, columns: []column[event]{
		col("When", func(e event) string { return clock(e.CreatedAt) }),
		col("Type", func(e event) string { return e.Type }),
		col("By", func(e event) string { return e.Actor }),
		col("What", func(e event) string { return e.Text }),
	}}
	list := n.list("--type rollout\nevent list --search web-1 --changes", searchOption("the text or the actor"),
		option{flag: "type", field: "type", help: "only this `TYPE`, such as rollout.halted, or all of a kind, such as rollout"},
		option{flag: "changes", help: "show what each edit changed", toggle: true})
	list.run = func(c *call) error {
		if c.is("changes") {
			n.entry = printEvent
		}
		return n.printList(c)
	}
	return n.group("Read the log of every change, who made it and when", []string{"events", "log"}, list)
}

func printEvent(c *call, e protocol.Event) {
	c.say(terminal.Bold, "%s  %s  %s", clock(e.CreatedAt), e.Actor, e.Text)
	for _, field := range slices.Sorted(maps.Keys(e.Changes)) {
		change := fieldsOf(e.Changes[field])
		lines := func(side string) []string {
			if change[side] == nil {
				return nil
			}
			return slices.Collect(strings.Lines(spellLayer(protocol.Values{field: change[side]})))
		}
		from, to := lines("from"), lines("to")
		terminal.Diff(c.out, c.painter, "    ", onlyIn("- ", from, to)+onlyIn("+ ", to, from))
	}
}

// onlyIn joins the lines that others lack, each after mark.
func onlyIn(mark string, lines, others []string) string {
	var text strings.Builder
	sorted := slices.Sorted(slices.Values(others))
	for _, line := range lines {
		if _, shared := slices.BinarySearch(sorted, line); !shared {
			text.WriteString(mark + line)
		}
	}
	return text.String()
}
