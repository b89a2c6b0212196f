package control

import (
	"context"
	"net/http"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/limit"
)

// Wait is a long poll in progress: Check, and while that gives nothing, Sleep and Check again.
type Wait struct {
	agent   Agent
	etag    string
	until   time.Time
	changed <-chan struct{}
	woken   bool
}

// BeginPoll hears what the machine says of itself.
func (a Agent) BeginPoll(ctx context.Context, poll protocol.Poll) (*Wait, error) {
	if err := a.hear(ctx, poll.Status); err != nil {
		return nil, err
	}
	limit.Vouch(ctx)
	seconds := min(max(poll.WaitSeconds, 0), int(protocol.MaxPollWait.Seconds()))
	return &Wait{agent: a, etag: poll.ETag, until: time.Now().Add(time.Duration(seconds) * time.Second)}, nil
}

// Poll is a poll that does not wait.
func (a Agent) Poll(ctx context.Context, poll protocol.Poll) (*protocol.Assignment, error) {
	wait, err := a.BeginPoll(ctx, poll)
	if err != nil {
		return nil, err
	}
	return wait.Check(ctx)
}

// Check returns the machine's assignment, or nil while that has the poll's ETag.
func (w *Wait) Check(ctx context.Context) (*protocol.Assignment, error) {
	w.changed = w.agent.account.presence.subscribe(w.agent.uuid)
	return w.agent.assignment(ctx, w.etag, w.woken)
}

// Sleep reports whether the assignment may have changed since Check, or else that the poll is over.
func (w *Wait) Sleep(ctx context.Context) (woken bool, err error) {
	a := w.agent.account
	a.openPolls.Add(1)
	defer a.openPolls.Add(-1)
	timeout := time.NewTimer(time.Until(w.until))
	defer timeout.Stop()
	select {
	case <-w.changed:
	case <-ctx.Done():
	case <-timeout.C:
		return false, nil
	}
	if ctx.Err() != nil {
		a.presence.drop(w.agent.uuid, a.plane.now())
		// A machine that has not hung up reads this.
		return false, refuse(http.StatusServiceUnavailable, "the server is stopping")
	}
	w.woken = true
	return true, nil
}
