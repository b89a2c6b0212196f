package operator

import (
	"cmp"
	"errors"
	"net/url"
	"slices"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// editOptions are the flags of every command that can start a change. submit reads them.
func editOptions() []option {
	return append([]option{
		{flag: "now", help: "skip the waves and the gates, and let no failure bring the old value back", toggle: true},
		{flag: "preview", help: "first show what the machines would do, and ask", toggle: true},
		{flag: "allow-execution", help: executionOption().help, toggle: true},
		allOption(), yesOption(),
	}, waitOptions()...)
}

// staged gives a verb the flags of an edit in place of its own, after those of options.
func (v verb) staged(options ...option) verb {
	v.options = slices.Concat(options, editOptions())
	return v
}

func waitOptions() []option {
	return []option{
		{flag: "wait", help: "follow the change, and exit with 1 unless it completes (the default on a terminal)", toggle: true},
		{flag: "no-wait", help: "do not follow the change (the default elsewhere)", toggle: true},
		changeTimeoutOption(),
	}
}

// follows reports whether the command is to follow its change. Call it before anything is sent.
func (c *call) follows() (bool, error) {
	asked, declined := c.is("wait") || c.has("timeout"), c.is("no-wait") || c.has("wait") && !c.is("wait")
	if asked && declined {
		return false, errors.New("--no-wait goes with neither --wait nor --timeout")
	}
	return asked || !declined && terminal.Is(c.cmd.OutOrStdout()), nil
}

// submit makes an edit as the flags of editOptions say, and has report print the server's answer.
func submit[T any](c *call, method, path string, body any, report func(T) error) error {
	follows, err := c.follows()
	if err := cmp.Or(err, c.checkPreviewFlags()); err != nil {
		return err
	}
	edit := client.Edit{Method: method, Path: path, Body: body, Immediate: c.is("now")}
	if c.is("preview") {
		if err := previewEdit(c, edit); err != nil {
			return err
		}
	}
	edited, err := client.Submit[T](c.ctx, c.api, edit)
	if err != nil {
		return err
	}
	if err := report(edited.Object); err != nil || edited.Change == 0 {
		return err
	}
	if follows {
		_, err = followChange(c, edited.Change)
		return err
	}
	c.tell("Started change %d. kedge change watch %[1]d follows it.", edited.Change)
	return nil
}

// warnUnhurried names the changes of a layer that --now has left in their waves. The server is sent the whole layer,
// so it cannot tell a key that was set to its stored value from one that was left alone.
func warnUnhurried(c *call, layer string) {
	if !c.is("now") {
		return
	}
	for _, status := range []protocol.ChangeState{protocol.ChangeRunning, protocol.ChangeHalted} {
		query := url.Values{"status": {string(status)}, "search": {layer}}
		changes, _ := client.Get[[]protocol.Change](c.ctx, c.api, protocol.PathChanges+"?"+query.Encode()) // only a hint, after the work is done
		for _, ch := range changes {
			if ch.Layer == layer && !ch.Immediate {
				c.warn("change %d (%s) is still %s: --now hurries only keys that get a new value. To hurry these, undo that change and set them with --now",
					ch.Number, spellChange(ch.Layer, ch.Keys, ch.KeyCount), ch.Status)
			}
		}
	}
}

// printing makes submit's report from a function that prints for people.
func printing[T any](c *call, show func(T)) func(T) error {
	return func(object T) error { return c.result(object, func() { show(object) }) }
}

// previewEdit returns nil if the edit may be made.
func previewEdit(c *call, edit client.Edit) error {
	edit.Preview, edit.AllowExecution = true, c.is("allow-execution")
	edited, err := client.Submit[any](c.ctx, c.api, edit)
	if err != nil {
		return err
	}
	var preview protocol.Preview
	if edited.Preview != "" {
		if preview, err = awaitPreview(c, edited.Preview); err != nil {
			return err
		}
	}
	if preview.Machines == 0 {
		c.tell("The edit stages nothing for any machine, so there is nothing to preview.")
		return c.confirm("Make the edit?")
	}
	return decide(c, preview, "the edit was not made", "Make the edit")
}
