package agent

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
)

// Service is the agent's own service in the init system.
type Service interface {
	// Changed reports whether it would start as another program, or with other settings, now that
	// these paths have been written.
	Changed(paths []string) bool
	// StartGuard has this very program call Guard, outside the service.
	StartGuard(ctx context.Context) error

	// The rest is for the guard.

	// AtRest reports whether it is stopped, and the init system is not trying to start it.
	AtRest(ctx context.Context) bool
	// LastWords is the end of its log, if there is one.
	LastWords(ctx context.Context) string
	Stop(ctx context.Context) error
	// Restart reads its definition again, and does not wait.
	Restart(ctx context.Context) error
}

func (a *agent) changesSelf(recorded engine.Recorded) bool {
	return recorded.RestartSelf || recorded.Changed && a.Service != nil && a.Service.Changed(recorded.Paths)
}

func (a *agent) restart(ctx context.Context, task trial.Restart) trial.Event {
	ctx = context.WithoutCancel(ctx) // the ledger already says that it happens
	if task.Guarded {
		a.startGuard(ctx)
	}
	a.Log.Info("restarting the agent")
	err := errors.New("it has no engine that can do that")
	if undoer := a.undoer(); undoer != nil {
		err = undoer.RestartSelf(ctx)
	}
	if err != nil {
		a.Log.Error("cannot restart the agent", "error", err)
		return trial.Restarting{Error: clip(err.Error(), maxRemarkBytes)}
	}
	return trial.Restarting{}
}

// checkWayBack fails an agent that work has restarted without the means to change that work's paths again, as
// with ProtectSystem. The guard then undoes the work, which no later release could.
func (a *agent) checkWayBack() error {
	if a.state.Guard == nil || !a.store.GuardClaimed() || a.undoer() == nil {
		return nil
	}
	recorded, _ := a.undoer().Recorded(engine.AgentJournal) // the guard could not read them either
	for _, name := range recorded.Paths {
		if dir := path.Dir(name); errors.Is(unix.Access(path.Join(a.Root, dir), unix.W_OK), unix.EROFS) {
			return fmt.Errorf("cannot go on: %s is read-only for the agent now, so no release could take this change back", dir)
		}
	}
	return nil
}

func (a *agent) startGuard(ctx context.Context) {
	if err := a.Service.StartGuard(ctx); err != nil {
		a.Log.Error("no guard will undo this work if the agent does not come back", "error", err)
	}
}

// stop leaves a guard behind if work that is still on trial has changed the agent.
func (a *agent) stop(ctx context.Context) {
	var stopping trial.Stopping
	if undoer := a.undoer(); undoer != nil && a.state.Journal != nil && a.lock.abandoned.Load() == 0 {
		recorded, _ := undoer.Recorded(engine.AgentJournal) // a guard could not read them either
		stopping.SelfChanged = a.changesSelf(recorded)
	}
	if a.step(stopping) != nil {
		a.startGuard(context.WithoutCancel(ctx))
	}
}
