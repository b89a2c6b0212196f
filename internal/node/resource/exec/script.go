package exec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// ScriptKind implements Script.
func ScriptKind() resource.Kind {
	return resource.Kind{Open: opener(func(r runner) scripts { return scripts{r} }), Succeeds: scriptSucceeds}
}

type scripts struct{ runner }

func (p scripts) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	script := request.Desired.(*manifest.Script)
	change, action, reason := script.Set, protocol.ActionUpdate, "its get does not print what is wanted"
	if script.Absent {
		change, action, reason = script.Remove, protocol.ActionRemove, "its get shows that it is there"
	}
	got, err := p.get(ctx, request.Resource)
	want := trimmed(script.Want)
	switch {
	case resource.IsSkip(err):
		return resource.Difference{}, err
	case err != nil && p.tooEarly():
		return resource.Difference{Action: action, Reason: "its get cannot run before the earlier changes"}, nil
	case err != nil:
		return resource.Difference{}, fmt.Errorf("its get failed: %w", err)
	case got == want:
		return resource.Difference{}, nil
	case got == "":
		action, reason = protocol.ActionCreate, "its get prints nothing"
	}
	found, err := p.running(request.Resource, scriptCommand(script, change), action, reason)
	if err == nil {
		p.DiffOutput(request.Resource, got, want, &found)
	}
	return found, err
}

func (p scripts) get(ctx context.Context, r *manifest.Resource) (string, error) {
	script := r.Desired.(*manifest.Script)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	command := scriptCommand(script, script.Get)
	command.Flooded = stop
	output, err := p.ask(ctx, "get", command)
	if output.Truncated {
		return "", errors.New("it printed more than 1 MiB")
	}
	return trimmed(string(output.Stdout)), resource.Discreet(err, r.Sensitive)
}

// trimmed has no white space at its ends but one newline, or else is empty.
func trimmed(text string) string {
	if text = strings.TrimSpace(text); text != "" {
		text += "\n"
	}
	return text
}

func scriptCommand(script *manifest.Script, args []string) host.Command {
	return host.Command{Args: args, Stdin: script.Input, Env: environment(script.Env), User: script.User, Timeout: script.Timeout}
}

// Observe implements resource.Restorer. It runs nothing, as it is also asked about a Script that is no longer
// declared. Only one with a remove is known to have left something.
func (scripts) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	script := r.Desired.(*manifest.Script)
	return resource.State{manifest.AspectExists: resource.Flag(script.Remove != nil && !script.Absent)}, nil
}

// Restore implements resource.Restorer. It never runs a remove, which may drop a database.
func (p scripts) Restore(ctx context.Context, to resource.Restoration) (resource.Difference, error) {
	switch script := to.Desired.(*manifest.Script); {
	case to.Pruning && script.Remove != nil:
		return resource.Difference{Reason: "what it set stays, as only state: absent runs its remove"}, nil
	case to.Pruning, to.Unprunes:
		return resource.Difference{}, nil
	case script.Absent:
		// The earlier set would make an empty thing in its place, and hide the loss.
		return resource.Difference{}, resource.Skip("its remove ran, and nothing takes that back")
	case to.Earlier == nil:
		return resource.Difference{}, resource.Skip("its set ran, and it has no earlier version to go back to")
	}
	const failed = "cannot go back to its earlier want: %w"
	earlier := resource.Request{Resource: to.Earlier}
	found, err := p.Look(ctx, earlier)
	if err != nil {
		return found, fmt.Errorf(failed, err)
	}
	if set := found.Apply; set != nil {
		found.Apply = func(ctx context.Context) error {
			if err := p.setAndVerify(ctx, earlier, set); err != nil {
				return fmt.Errorf(failed, err)
			}
			return nil
		}
	}
	return found, nil
}

func (p scripts) setAndVerify(ctx context.Context, request resource.Request, set func(context.Context) error) error {
	if err := set(ctx); err != nil {
		return err
	}
	after, err := p.Look(ctx, request)
	if err == nil && after.Apply != nil {
		err = errors.New(after.Reason)
	}
	return err
}

// scriptSucceeds knows a renamed Script by the question that it asks.
func scriptSucceeds(_ *host.Host, next, old *manifest.Resource) bool {
	a, b := next.Desired.(*manifest.Script), old.Desired.(*manifest.Script)
	return slices.Equal(a.Get, b.Get) && slices.Equal(a.Input, b.Input) && a.User == b.User && maps.Equal(a.Env, b.Env)
}
