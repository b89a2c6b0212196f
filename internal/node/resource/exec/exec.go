// Package exec runs commands: an Exec's when its guards allow, and a Script's when its state differs.
package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind implements Exec.
func Kind() resource.Kind {
	return resource.Kind{Open: opener(func(r runner) provider { return provider{r} }), Succeeds: succeeds}
}

type provider struct{ runner }

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	exec := request.Desired.(*manifest.Exec)
	reason, err := p.due(ctx, exec, request)
	if reason == "" || err != nil {
		return resource.Difference{}, resource.Discreet(err, request.Sensitive)
	}
	return p.running(request.Resource, mainCommand(exec), protocol.ActionUpdate, reason)
}

// due says why the command should run, which it does only if all of its guards agree.
// Of those, creates and unless describe its result, so a run is verified by them alone.
func (p provider) due(ctx context.Context, exec *manifest.Exec, request resource.Request) (reason string, err error) {
	if request.Failed {
		return "it failed when it last ran", nil
	}
	if exec.RunOn != nil && !request.Verify {
		if request.Trigger == resource.NoTrigger {
			return "", nil
		}
		reason = "what it runs on has changed"
	}
	if exec.Creates != "" {
		if info, err := p.Host.Stat(exec.Creates); err != nil || info.Exists() {
			return "", err
		}
		reason = cmp.Or(reason, exec.Creates+" is missing")
	}
	if exec.OnlyIf != nil && !request.Verify {
		if passed, err := p.guard(ctx, exec, exec.OnlyIf); err != nil || !passed {
			return p.undecided("onlyIf", err)
		}
		reason = cmp.Or(reason, "its onlyIf succeeds")
	}
	if exec.Unless != nil {
		if passed, err := p.guard(ctx, exec, exec.Unless); err != nil || passed {
			return p.undecided("unless", err)
		}
		reason = cmp.Or(reason, "its unless fails")
	}
	return reason, nil
}

// undecided ends due at a guard that said no, or could not be asked.
func (p provider) undecided(field string, err error) (string, error) {
	if err == nil || resource.IsSkip(err) {
		return "", err
	}
	if p.tooEarly() {
		return "its " + field + " cannot run before the earlier changes", nil
	}
	return "", fmt.Errorf("cannot evaluate %s: %w", field, err)
}

func (p provider) guard(ctx context.Context, exec *manifest.Exec, args []string) (passed bool, err error) {
	_, err = p.ask(ctx, "guard", sideCommand(exec, args))
	// A missing program fails the guard, as it does in a shell, unless an earlier step of a plan may bring it.
	missing := errors.Is(err, host.ErrNoProgram) && !p.tooEarly()
	if _, exited := errors.AsType[*host.ExitError](err); exited || missing {
		return false, nil
	}
	return err == nil, err
}

func mainCommand(exec *manifest.Exec) host.Command {
	command := sideCommand(exec, exec.Command)
	command.Stdin, command.DirMayBeGone = exec.Input, false
	return command
}

// sideCommand is a guard or the undo. Those may run long after a build directory has been cleared away.
func sideCommand(exec *manifest.Exec, args []string) host.Command {
	return host.Command{Args: args, Env: environment(exec.Env), Dir: exec.Cwd, DirMayBeGone: true, User: exec.User, Timeout: exec.Timeout}
}
