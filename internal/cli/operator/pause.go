package operator

import (
	"net/http"
	"net/url"
	"time"

	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

const (
	defaultPauseWait = 5 * time.Second
	pausePoll        = 100 * time.Millisecond
)

// breakerVerbs are pause, unpause and reapply. Their paths end in prefix and the verb, and filter selects
// an object's machines.
func breakerVerbs[T any](n noun[T], prefix, filter string) []verb {
	path := func(c *call, action string) string { return client.Item(n.path, c.args[0]) + "/" + prefix + action }
	pause := func(c *call) error {
		paused, err := client.Post[T](c.ctx, c.api, path(c, "pause"), protocol.Reason{Reason: c.text("reason")})
		if err != nil {
			return err
		}
		c.tell("Paused the %s %s.", n.kind, n.name(paused))
		unconfirmed, err := awaitPause(c, filter+"="+url.QueryEscape(n.name(paused)), c.duration("wait", defaultPauseWait))
		if err != nil {
			return err
		}
		return c.result(fields{n.kind: paused, "unconfirmed": unconfirmed}, func() {})
	}
	unpause := func(c *call) error {
		return ask(c, http.MethodPost, path(c, "unpause"), nil, func(object T) {
			c.tell("Unpaused the %s %s.", n.kind, n.name(object))
			still := "paused=true&" + filter + "=" + url.QueryEscape(n.name(object))
			if names, count, _ := someMachines(c, still); count > 0 { // only a hint, after the work is done
				c.say(terminal.Yellow, "Another pause still holds %s.", names)
			}
		})
	}
	reapply := func(c *call) error {
		return ask(c, http.MethodPost, path(c, "reapply"), protocol.ReapplyRequest{Prune: c.is("prune")}, func(done protocol.Reapplied) {
			c.tell("Asked %s to apply again%s.", machines(done.Machines), when(c.is("prune"), ", and to prune"))
			if done.TooOld > 0 {
				c.say(terminal.Yellow, "The agent is too old to prune on %s.", progress.Hostnames(done.TooOldHostnames, done.TooOld))
			}
		})
	}
	return []verb{
		n.on("pause", "Stop all changes to one "+n.kind+", drift repair included", "--reason 'replacing a disk'", pause, reasonOption(),
			option{flag: "wait", help: "wait this `DURATION` for the agents to confirm (default 5s)", span: true}).
			explained("Stop all changes to one " + n.kind + ", drift repair included. Until an agent has confirmed the pause,\n" +
				"it may still undo a hand edit, so this waits briefly and names those that have not."),
		n.on("unpause", "Lift the pause of one "+n.kind, "", unpause).or("resume"),
		n.on("reapply", "Have one "+n.kind+" apply its release again", "", reapply,
			option{flag: "prune", help: "also remove the leftovers: what Kedge managed there, and no longer does", toggle: true}),
	}
}

// awaitPause returns how many of the machines that filter selects have not confirmed their pause.
func awaitPause(c *call, filter string, wait time.Duration) (int, error) {
	filter += "&pause_confirmed=false"
	for deadline := time.Now().Add(wait); time.Now().Before(deadline); time.Sleep(pausePoll) {
		if _, online, err := someMachines(c, filter+"&is_online=true"); err != nil || online == 0 {
			break
		}
	}
	names, count, err := someMachines(c, filter)
	switch {
	case err != nil:
	case count == 0:
		c.say(terminal.Green, "Confirmed: no agent there will undo a hand edit.")
	default:
		c.say(terminal.Yellow, "Not confirmed yet by %s. Until an agent has heard of the pause, it may still undo hand edits.", names)
		c.tell("kedge pause, run on the machine, takes effect at once.")
	}
	return count, err
}

// someMachines names the first few machines that a filter selects, and counts them all.
func someMachines(c *call, filter string) (names string, count int, err error) {
	first, count, err := client.Page[[]protocol.MachineRow](c.ctx, c.api, protocol.PathMachineRows+"?limit=5&"+filter)
	hostnames := make([]string, len(first))
	for i, m := range first {
		hostnames[i] = m.Hostname
	}
	return progress.Hostnames(hostnames, count), count, err
}
