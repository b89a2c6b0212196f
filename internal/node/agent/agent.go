// Package agent keeps one machine converged, from a control plane or a git remote, and without either.
//
// The rules for new work are the state machine in package trial. One goroutine, the loop, feeds it events,
// carries out its effects and runs every pass. The source and the watchers only leave news in its inbox,
// so nothing that happens to them can stop the machine from converging.
package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// source finds work and leaves it in the inbox, until ctx ends.
type source interface {
	follow(ctx context.Context)
	// link may be called from any goroutine.
	link() (link, error)
}

// shared is what the loop and its source both use. All of it is safe for concurrent use.
type shared struct {
	Config
	store    state.Store
	inbox    *inbox
	releases *releases
	metrics  *metrics.Registry
	// outbox is nil when there is nobody to report to.
	outbox *state.Outbox
}

// agent is the loop's own state.
type agent struct {
	*shared
	machine *host.Host
	dir     *host.State
	source  source
	watches watches
	// trimmer is nil unless TrimMemory is set.
	trimmer *time.Timer
	// background holds every goroutine but the loop.
	background sync.WaitGroup

	// state changes only through step.
	state   trial.State
	orders  orders
	pauses  state.Pauses
	view    *view
	drift   *drift
	health  *health
	lookout lookout
	// resolver is the settings of name look-up that are sure to be in force.
	resolver [sha256.Size]byte
	lock     passLock
	disk     disk
	// onPass, if set, sees each pass that is reported.
	onPass func(protocol.WorkID, protocol.Pass)
}

// Run keeps the machine converged until ctx ends. It fails only if it cannot start.
func Run(ctx context.Context, config Config) error {
	a, closeAgent, err := open(ctx, config)
	if err != nil {
		return err
	}
	defer closeAgent()
	a.awaitCloudInit(ctx)
	a.serve(ctx, func() bool { return false })
	return nil
}

// Once waits for work from the source, tries it once, reports, and returns that pass.
func Once(ctx context.Context, config Config) (protocol.Pass, error) {
	config.NoWatch, config.Service = true, nil
	a, closeAgent, err := open(ctx, config)
	if err != nil {
		return protocol.Pass{}, err
	}
	defer closeAgent()
	var last protocol.Result
	a.onPass = func(id protocol.WorkID, pass protocol.Pass) { last.WorkID, last.Pass = id, pass }
	tried := func() bool { return a.orders.Work != nil && last.WorkID == a.orders.Work.WorkID }
	a.serve(ctx, func() bool { return a.state.Waiting != nil || tried() && (a.outbox == nil || a.outbox.Len() == 0) })
	if tried() {
		return last.Pass, nil
	}
	if waiting := a.state.Waiting; waiting != nil {
		return protocol.Pass{}, fmt.Errorf("cannot converge the machine: %s", waiting)
	}
	why := errors.New(cmp.Or(a.state.SourceProblem, "no release has reached it; has it an environment and a ring, and has one been rolled out?"))
	if a.orders.Work != nil {
		why = errors.New("its pass did not finish")
	}
	return protocol.Pass{}, fmt.Errorf("cannot converge the machine: %w", cmp.Or(a.pauses.Stopped(), why))
}

func openMachine(config Config) (*host.Host, *host.State, error) {
	machine, err := host.Open(cmp.Or(config.Root, "/"))
	if err != nil {
		return nil, nil, err
	}
	if config.StateDir == "" {
		config.StateDir, err = machine.DefaultStateDir()
	}
	var dir *host.State
	if err == nil {
		dir, err = host.OpenState(config.StateDir)
	}
	if err != nil {
		machine.Close()
		return nil, nil, err
	}
	return machine, dir, nil
}

// newAgent has neither read nor claimed the state directory. The caller closes its machine.
func newAgent(config Config) (*agent, error) {
	config.Timings = config.withDefaults()
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	machine, dir, err := openMachine(config)
	if err != nil {
		return nil, err
	}
	if config.Engines == nil {
		config.Engines = builtInEngines(machine, dir, config)
	}
	store := state.In(dir)
	return &agent{
		shared: &shared{
			Config: config, store: store, inbox: newInbox(),
			releases: &releases{dir: store.ReleasesDir()}, metrics: &metrics.Registry{},
		},
		machine: machine, dir: dir, drift: newDrift(config.Timings), health: newHealth(), resolver: resolverSettings(),
	}, nil
}

func open(ctx context.Context, config Config) (_ *agent, closeAgent func(), err error) {
	a, err := newAgent(config)
	if err != nil {
		return nil, nil, err
	}
	a.awaitGuard(ctx)
	release, err := a.store.Claim()
	if err != nil {
		a.machine.Close()
		return nil, nil, err
	}
	closeAgent = func() {
		release()
		a.machine.Close()
	}
	if config.Git != nil {
		a.source, err = newGitFollower(a.shared)
	} else {
		a.source, err = newControlPlane(a.shared)
	}
	if err == nil {
		err = a.recall()
	}
	if err == nil {
		err = a.checkWayBack()
	}
	if err != nil {
		closeAgent()
		return nil, nil, err
	}
	return a, closeAgent, nil
}

// serve runs the loop until ctx ends, or until finished says so at a moment with nothing to do.
func (a *agent) serve(ctx context.Context, finished func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer a.background.Wait()
	defer cancel()
	a.startWatches()
	defer a.watches.close()
	a.absorb()
	_ = a.exportMetrics() // true from the first scrape, however long the first pass takes; the next flush logs an error
	if a.MetricsListen != "" {
		// Any user can take the port, and that must not stop the machine from converging.
		if stop, err := a.metrics.Listen(a.MetricsListen); err != nil {
			a.Log.Error("going on without metrics", "error", err)
		} else {
			defer stop()
		}
	}
	if a.TrimMemory {
		a.trimmer = time.AfterFunc(trimAfter, trim)
		defer a.trimmer.Stop()
	}
	a.background.Go(func() { a.source.follow(ctx) })
	a.loop(ctx, finished)
	a.stop(ctx)
	a.flush()
}

// awaitCloudInit lets cloud-init finish rewriting files. The wait is bounded, and is not in the unit file,
// because cloud-init may itself be waiting for the agent.
func (a *agent) awaitCloudInit(ctx context.Context) {
	const limit = 2 * time.Minute
	running := func() bool {
		return a.machine.Exists("/run/cloud-init/status.json") && !a.machine.Exists("/run/cloud-init/result.json")
	}
	if !running() {
		return
	}
	a.Log.Info("waiting for cloud-init to finish", "limit", limit)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for running() && ctx.Err() == nil {
		sleep(ctx, a.beat())
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
