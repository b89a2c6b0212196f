package exec

import (
	"context"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// runningFile notes the command that is running, in the state directory.
const runningFile = "running.json"

// runner runs the commands of an Exec or a Script.
type runner struct{ *resource.Env }

// opener waits for the command of a pass that was killed. Until that ends, a look would have it run again.
func opener[P resource.Provider](provider func(runner) P) func(context.Context, *resource.Env) (resource.Provider, error) {
	return func(ctx context.Context, env *resource.Env) (resource.Provider, error) {
		orphan := host.FindOrphan(env.State.Path(runningFile))
		if orphan == nil || env.Plan {
			return provider(runner{env}), nil
		}
		defer env.Host.Forget()
		return provider(runner{env}), orphan.Await(ctx)
	}
}

func (runner) Name() string { return "command" }

// running is the difference that runs one of a resource's commands.
func (p runner) running(r *manifest.Resource, command host.Command, action protocol.Action, reason string) (resource.Difference, error) {
	if err := p.runnable(command); err != nil {
		return resource.Difference{}, err
	}
	command.Note, command.Verbose = p.State.Path(runningFile), !r.Sensitive
	return resource.Difference{Action: action, Reason: reason, Apply: func(ctx context.Context) error {
		_, err := p.Host.Run(ctx, command)
		return resource.Discreet(err, r.Sensitive)
	}}, nil
}

// ask runs a command that only looks, and so runs in a plan too. what names it for a plan that may run none.
func (p runner) ask(ctx context.Context, what string, command host.Command) (host.Output, error) {
	if p.NoExecution {
		return host.Output{}, resource.Skip("its " + what + " is a command, and this plan runs none")
	}
	if err := p.runnable(command); err != nil {
		return host.Output{}, err
	}
	return p.Host.Run(ctx, command)
}

// tooEarly reports whether this is a plan that has passed over changes, which a command may need.
func (p runner) tooEarly() bool { return p.Plan && len(p.Changed) > 0 }

// runnable skips a command that a root cannot run within itself. Outside, it would change the wrong machine.
func (p runner) runnable(command host.Command) error {
	if p.Host.Live() || p.Host.Can(command) || p.Host.Privileged() && p.Awaits(manifest.TypePackage) {
		return nil
	}
	if !p.Host.Privileged() {
		return resource.Skip("only root can run a command inside another root")
	}
	return resource.Skip("the root has no " + command.Args[0] + " to run")
}

func environment(variables map[string]string) []string {
	env := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}
