// Package exec runs commands when their guards allow.
package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind implements Exec.
func Kind() resource.Kind {
	return resource.Kind{Open: open, Succeeds: succeeds}
}

// runningFile notes the command that is running, in the state directory.
const runningFile = "running.json"

// open waits for the command of a pass that was killed. Until that ends, its guards would have it run again.
func open(ctx context.Context, env *resource.Env) (resource.Provider, error) {
	orphan := host.FindOrphan(env.State.Path(runningFile))
	if orphan == nil || env.Plan {
		return provider{env}, nil
	}
	defer env.Host.Forget()
	return provider{env}, orphan.Await(ctx)
}

type provider struct{ *resource.Env }

func (provider) Name() string { return "command" }

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	exec := request.Desired.(*manifest.Exec)
	reason, err := p.due(ctx, exec, request)
	if reason == "" || err != nil {
		return resource.Difference{}, resource.Discreet(err, request.Sensitive)
	}
	return p.running(request.Resource, mainCommand(exec), protocol.ActionUpdate, reason)
}

// running is the difference that runs one of a resource's commands.
func (p provider) running(r *manifest.Resource, command host.Command, action protocol.Action, reason string) (resource.Difference, error) {
	if err := p.runnable(command); err != nil {
		return resource.Difference{}, err
	}
	command.Note, command.Verbose = p.State.Path(runningFile), !r.Sensitive
	return resource.Difference{Action: action, Reason: reason, Apply: func(ctx context.Context) error {
		_, err := p.Host.Run(ctx, command)
		return resource.Discreet(err, r.Sensitive)
	}}, nil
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
	if _, skip := errors.AsType[resource.Skip](err); err == nil || skip {
		return "", err
	}
	if p.Plan && len(p.Changed) > 0 {
		return "its " + field + " cannot run before the earlier changes", nil
	}
	return "", fmt.Errorf("cannot evaluate %s: %w", field, err)
}

func (p provider) guard(ctx context.Context, exec *manifest.Exec, args []string) (passed bool, err error) {
	if p.NoExecution {
		return false, resource.Skip("its guard is a command, and this plan runs none")
	}
	command := sideCommand(exec, args)
	if err := p.runnable(command); err != nil {
		return false, err
	}
	_, err = p.Host.Run(ctx, command)
	// A missing program fails the guard, as it does in a shell, unless an earlier step of a plan may bring it.
	missing := errors.Is(err, host.ErrNoProgram) && (!p.Plan || len(p.Changed) == 0)
	if _, exited := errors.AsType[*host.ExitError](err); exited || missing {
		return false, nil
	}
	return err == nil, err
}

// runnable skips a command that a root cannot run within itself. Outside, it would change the wrong machine.
func (p provider) runnable(command host.Command) error {
	if p.Host.Live() || p.Host.Can(command) || p.Host.Privileged() && p.Awaits(manifest.TypePackage) {
		return nil
	}
	if !p.Host.Privileged() {
		return resource.Skip("only root can run a command inside another root")
	}
	return resource.Skip("the root has no " + command.Args[0] + " to run")
}

func mainCommand(exec *manifest.Exec) host.Command {
	command := sideCommand(exec, exec.Command)
	command.Stdin, command.DirMayBeGone = exec.Input, false
	return command
}

// sideCommand is a guard or the undo. Those may run long after a build directory has been cleared away.
func sideCommand(exec *manifest.Exec, args []string) host.Command {
	env := make([]string, 0, len(exec.Env))
	for _, name := range slices.Sorted(maps.Keys(exec.Env)) {
		env = append(env, name+"="+exec.Env[name])
	}
	return host.Command{Args: args, Env: env, Dir: exec.Cwd, DirMayBeGone: true, User: exec.User, Timeout: exec.Timeout}
}
