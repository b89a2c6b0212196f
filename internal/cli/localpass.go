package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/engine/native"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// passFlags are the flags of the commands that make a pass over a local checkout.
type passFlags struct {
	fleet   fleetFlags
	machine machineFlags
	timeout time.Duration
	prune   bool
}

func (f *passFlags) register(cmd *cobra.Command) {
	f.fleet.register(cmd)
	f.machine.register(cmd)
	f.machine.registerSecrets(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Hour, "stop the pass after this long")
	cmd.Flags().BoolVar(&f.prune, "prune", false, "also take away the leftovers, except where the repository says prune: false")
	// An agent and a pass by hand must mean the same machine, and share one lock.
	useSettings(cmd, "root", "state", "secrets")
}

// localPass is a repository that is ready to run on this machine.
type localPass struct {
	program engine.Program
	state   *host.State
	timeout time.Duration
	prune   bool
}

// load changes nothing, so neither does a repository with an error in it.
func (f *passFlags) load(ctx context.Context) (*localPass, error) {
	if _, err := f.fleet.repo.Open(); err != nil {
		return nil, err
	}
	target, err := f.fleet.target()
	if err != nil {
		return nil, err
	}
	machine, dir, err := f.machine.open()
	if err != nil {
		return nil, err
	}
	if err := refuseCachedRelease(string(f.fleet.repo), state.In(dir).ReleasesDir()); err != nil {
		return nil, err
	}
	local := native.New(machine, dir, f.machine.secrets)
	local.CheckSettings = checkSettings
	program, err := local.Load(ctx, engine.Input{
		Dir: string(f.fleet.repo), Host: target.Host, Labels: target.Labels, Values: target.Values, Facts: target.Facts,
		Secret: host.Secrets(f.machine.secrets),
	})
	if err != nil {
		return nil, f.fleet.repo.Explain(err)
	}
	return &localPass{program: program, state: dir, timeout: f.timeout, prune: f.prune}, nil
}

// refuseCachedRelease keeps a search from above from settling on one of the agent's releases, which would
// run without its values and labels. One that is named by its own directory is meant.
func refuseCachedRelease(repo, releases string) error {
	repo, releases = realPath(repo), realPath(releases)
	if !host.Within(releases, repo) {
		return nil
	}
	found, _ := fleet.Find(os.DirFS(repo)) // loading meets the same error
	if len(found) > 0 && host.Within(filepath.Join(repo, found[0]), releases) {
		return fmt.Errorf("cannot read the repository %s: the fleet below it is the agent's copy of a release; name a checkout with --repo", repo)
	}
	return nil
}

func realPath(name string) string {
	name, _ = filepath.Abs(name) // it has been opened
	resolved, _ := filepath.EvalSymlinks(name)
	return cmp.Or(resolved, name)
}

// run honours the pauses. An apply holds the lock first, since kedge pause waits for it and then
// promises that nothing runs.
func (l *localPass) run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	pauses, err := state.In(l.state).Pauses(time.Now())
	if err != nil {
		return protocol.Pass{}, err
	}
	if err := pauses.Stopped(); err != nil && !options.Plan {
		return protocol.Pass{}, fmt.Errorf("cannot apply: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	options.Leave, options.New, options.Prune = pauses.Leave(), true, l.pruning()
	return l.program.Run(ctx, options)
}

func (l *localPass) pruning() engine.Pruning {
	if l.prune {
		return engine.PruneLeftovers
	}
	// A checkout need not hold all that an agent's release does, nor is it given the agent's labels.
	if ledger, err := state.In(l.state).Ledger(); err != nil || ledger.Current != nil {
		return engine.PruneNothing
	}
	return engine.PruneDropped
}

// print returns the failure of a pass that has failed.
func (f *passFlags) print(cmd *cobra.Command, pass protocol.Pass, view passView) (err error) {
	if out := cmd.OutOrStdout(); f.fleet.json {
		err = terminal.JSON(out, pass)
	} else {
		err = view.print(out, pass)
	}
	if err == nil && pass.Outcome == protocol.OutcomeFailed {
		return terminal.Exit{Code: terminal.ExitFailed}
	}
	return err
}
