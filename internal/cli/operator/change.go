package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func changeNumber(change protocol.Change) string { return strconv.FormatInt(change.Number, 10) }

func changeTimeoutOption() option {
	return option{flag: "timeout", help: "follow the change for at most this `DURATION`, and then exit with 1; it goes on", span: true}
}

func changeVerb() verb {
	type change = protocol.Change
	n := noun[change]{
		word: "change", kind: "change", path: protocol.PathChanges, key: "NUMBER", sample: "42", name: changeNumber, limit: defaultRows,
		columns: []column[change]{
			col("Number", changeNumber),
			styled("Status", func(ch change) terminal.Cell { return state(ch.Status) }),
			col("What", func(ch change) string { return brief(spellChange(ch.Layer, ch.Keys, ch.KeyCount)) }),
			col("Applied", func(ch change) string { return fmt.Sprintf("%d of %d", ch.Machines.Applied, ch.Altered) }),
			col("By", func(ch change) string { return ch.Actor }),
			col("Made", func(ch change) string { return clock(ch.CreatedAt) }),
			col("Notes", func(ch change) string { return commas(changeNotes(ch), brief(ch.Reason)) }),
		},
	}
	onLatest := n.onLatest(protocol.LatestChange, "made")
	group := n.group("Follow and steer edits of values, secrets, variables, roles and labels", []string{"changes"},
		n.list("--status halted", searchOption("the layer or the keys"), option{
			flag: "status", field: "status", help: "only those with this `STATUS`, such as halted", names: oneOf(protocol.ChangeStates...),
		}),
		onLatest("show", "Show how far a change is, what it waits for and what fails", "", printChange).or("get", "status"),
		onLatest("undo", "Put back the values from before a change, at once", "", undoChange, yesOption()),
		onLatest("watch", "Follow a change until it ends, and exit with 1 unless it completes", "--timeout 10m", watchChange, changeTimeoutOption()).or("follow"),
		onLatest("retry", "Start a halted change again", "", retryChange, waitOptions()...),
		n.on("approve", "Let a change into the environment at which it waits", "--env prod", approveChange,
			append([]option{environmentOption("the `ENVIRONMENT` that it may enter; needed if several require approval")}, waitOptions()...)...),
	)
	return group.explained(`A change is an edit that alters what machines are given without a new release. It starts by itself, and goes
through the environments in waves: one machine of each ring first, and more as those succeed. Any failure halts it.`)
}

// spellChange says what was edited. keys are the first of count.
func spellChange(layer string, keys []string, count int) string {
	return because(layer, commas(keys...)+when(count > len(keys), fmt.Sprintf(" and %d more", count-len(keys))))
}

func changeNotes(ch protocol.Change) string {
	return commas(
		when(ch.Status == protocol.ChangeRunning && ch.ActiveEnvironment != "",
			cmp.Or(when(ch.AwaitingApproval, "needs approval for "), when(ch.Blocked, "blocked in "), "in ")+ch.ActiveEnvironment),
		when(ch.Immediate, "immediate"))
}

func printChange(c *call, ch protocol.Change) error {
	return c.result(ch, func() {
		word := state(ch.Status)
		fmt.Fprintf(c.out, "%s: %s %s\n", c.paint(terminal.Bold, "Change %d", ch.Number), c.paint(word.Style, "%s", word.Text),
			c.paint(terminal.Dim, "(%s)", commas(changeNotes(ch), "made "+relative(ch.CreatedAt)+" by "+ch.Actor)))
		c.tell("  %s", spellChange(ch.Layer, ch.Keys, ch.KeyCount))
		for _, line := range progress.ChangeLines(ch, c.painter, terminal.Is(c.out)) {
			fmt.Fprintln(c.out, line)
		}
		c.block("  ", when(ch.Altered == 0 && ch.Status == protocol.ChangeCompleted, "It altered no machine."))
		c.block("  ", when(ch.Reason != "", "Reason: "+ch.Reason))
		printCauses(c, ch.Failures)
		if ch.Status == protocol.ChangeHalted {
			c.say(terminal.Dim, "%s.", waysOn(ch))
		}
	})
}

func printCauses(c *call, groups []protocol.FailureGroup) {
	if len(groups) > 0 {
		c.blank()
		progress.Failures(c.out, groups)
		c.blank()
	}
}

func waysOn(ch protocol.Change) string {
	return when(ch.Immediate, "It is immediate, so it stays in force on every machine. ") + fmt.Sprintf("Correct the edit, take it back with kedge change undo %d, or try it again with kedge change retry %[1]d", ch.Number)
}

func watchChange(c *call, ch protocol.Change) error {
	ch, err := followChange(c, ch.Number)
	return cmp.Or(c.result(ch, func() {}), err)
}

// followChange shows a change for as long as it moves. Its error is nil only if the change completed.
func followChange(c *call, number int64) (protocol.Change, error) {
	ctx, stop := c.patience()
	defer stop()
	c.say(terminal.Bold, "Following change %d", number)
	ch, err := progress.FollowChange(ctx, c.api, number, c.out)
	if err != nil {
		return ch, c.stopped(ctx, err, fmt.Sprintf("Change %d goes on. kedge change watch %[1]d follows it again, and kedge change undo %[1]d takes it back", number))
	}
	if ch.Status == protocol.ChangeCompleted && ch.Altered > 0 && ch.Machines.Applied == 0 {
		return ch, fmt.Errorf("change %d is stored, and has reached none of its %s; kedge machine why says what holds one", number, machines(ch.Altered))
	}
	if ch.Status == protocol.ChangeCompleted {
		c.say(terminal.Green, "Change %d is complete%s.", number, cmp.Or(when(ch.Altered == 0, ": it altered no machine"),
			fmt.Sprintf(" after %s, on %d of %s", took(ch.CreatedAt, ch.FinishedAt), ch.Machines.Applied, machines(ch.Altered))))
		return ch, nil
	}
	printCauses(c, ch.Failures)
	if ch.Blocked {
		return ch, fmt.Errorf("change %d cannot move without a fix. %s\nIt goes on once that is mended, or kedge change undo %[1]d takes it back", number, ch.StallReason)
	}
	return ch, errors.New(because(fmt.Sprintf("change %d is %s", number, ch.Status), ch.Reason) + when(ch.Status == protocol.ChangeHalted, "\n"+waysOn(ch)))
}

// steer posts to a change's path, prints done, and follows the change as the flags say.
func steer(c *call, path string, body any, done func(protocol.Change)) error {
	follows, err := c.follows()
	if err != nil {
		return err
	}
	ch, err := client.Post[protocol.Change](c.ctx, c.api, path, body)
	if err != nil {
		return err
	}
	if done(ch); follows {
		return watchChange(c, ch)
	}
	return c.result(ch, func() {})
}

func undoChange(c *call, ch protocol.Change) error {
	what := spellChange(ch.Layer, ch.Keys, ch.KeyCount)
	// The last change may be somebody else's.
	if _, typing := c.keyboard(); typing && c.arg() == "" {
		if err := c.confirm("Undo change %d by %s (%s)?", ch.Number, ch.Actor, what); err != nil {
			return err
		}
	}
	return ask(c, http.MethodPost, progress.ChangePath(ch.Number)+"/undo", nil, func(protocol.Change) {
		c.tell("Undid change %d (%s). The machines that have it now go back.", ch.Number, what)
	})
}

func retryChange(c *call, ch protocol.Change) error {
	return steer(c, progress.ChangePath(ch.Number)+"/retry", nil, func(ch protocol.Change) { c.tell("Started change %d again.", ch.Number) })
}

// approveChange has no default, since another change may have come after the one that was reviewed.
func approveChange(c *call) error {
	approval := protocol.Approval{EnvironmentSlug: c.text("env")}
	return steer(c, client.Item(protocol.PathChanges, c.args[0])+"/approve", approval, func(ch protocol.Change) {
		c.tell("Approved change %d%s.", ch.Number, when(ch.ActiveEnvironment != "", ", which is now in "+ch.ActiveEnvironment))
	})
}
