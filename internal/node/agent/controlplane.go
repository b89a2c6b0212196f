package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"kedge/internal/client"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/version"
)

const (
	// maxReconnectWait keeps a machine from staying away long after an outage.
	maxReconnectWait = time.Minute
	// quickPass is how long the next poll waits for a pass. Reporting in the middle of a poll costs the connection.
	quickPass = 2 * time.Second
	// pollBurst is how many polls may follow each other with no pause.
	pollBurst = 10
)

// controlPlane is the source of an enrolled machine. It also delivers the reports, on the same connection.
type controlPlane struct {
	*shared
	credentials client.Credentials
	client      *client.Agent
	polls       *rate.Limiter
	bootID      string

	// etag is that of the last assignment. Polling without it gets a fresh pull credential.
	etag string
	// answer is that to a preview, until it is delivered.
	answer *protocol.PreviewAnswer
	// pulling is the work whose downloads pull counts.
	pulling protocol.WorkID
	// Each of these fails and backs off alone, so that none keeps a pause from being heard.
	pull, delivery, renewal retry
}

// retry is when something that failed may be tried again.
type retry struct {
	failures int
	at       time.Time
}

func (r *retry) fail(timings Timings, err error) {
	r.failures++
	asked := client.RetryAfter(err)
	r.at = time.Now().Add(max(jitter(timings.backoff(r.failures)), asked+rand.N(asked/2+1)))
}

func (r *retry) due() bool { return !time.Now().Before(r.at) }

func newControlPlane(s *shared) (*controlPlane, error) {
	c := &controlPlane{shared: s, polls: rate.NewLimiter(rate.Every(s.beat()), pollBurst), bootID: host.BootID()}
	err := c.loadIdentity()
	if errors.Is(err, state.ErrNotEnrolled) {
		return nil, fmt.Errorf("%w: run kedge enroll first, or follow a repository with --git", err)
	}
	if err == nil {
		s.outbox, err = s.store.Outbox()
	}
	return c, err
}

// loadIdentity switches to the stored identity if that has changed, as after a renewal or a new enrolment.
func (c *controlPlane) loadIdentity() error {
	credentials, err := c.store.Credentials()
	if err != nil || credentials == c.credentials {
		return err
	}
	next, err := client.NewAgent(credentials, c.Dial)
	if err != nil {
		return err
	}
	if c.client != nil {
		c.client.Close()
	}
	c.credentials, c.client, c.etag = credentials, next, ""
	return nil
}

func (c *controlPlane) follow(ctx context.Context) {
	defer func() { c.client.Close() }()
	if c.inbox.published().ReleaseUUID != "" {
		sleep(ctx, rand.N(c.beat()+1)) // a fleet that boots together
	}
	timings := c.Timings
	timings.RetryMax = min(timings.RetryMax, maxReconnectWait)
	var reconnect retry
	for c.polls.Wait(ctx) == nil {
		round, end := c.untilSourceIsBack(ctx)
		err := c.exchange(round, reconnect.failures > 0)
		switch {
		case round.Err() != nil:
		case err == nil:
			reconnect = retry{}
		default:
			if client.Status(err) == http.StatusUnauthorized {
				err = fmt.Errorf("the control plane does not know this machine, so enrol it again: %w", err)
			}
			c.complain(err)
			reconnect.fail(timings, err)
			sleep(round, time.Until(reconnect.at))
			c.delivery.at = time.Time{}
		}
		if end() {
			c.client.Close()
			c.etag, c.delivery.at = "", time.Time{}
		}
	}
}

// untilSourceIsBack returns a context that also ends when the loop finds the server back, since what is under
// way is then a backoff or hangs on a dead connection. end reports whether that has happened.
func (c *controlPlane) untilSourceIsBack(ctx context.Context) (_ context.Context, end func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	back := make(chan bool, 1)
	go func() {
		select {
		case <-c.inbox.sourceBack:
			cancel()
			back <- true
		case <-ctx.Done():
			back <- false
		}
	}()
	return ctx, func() bool {
		cancel()
		return <-back
	}
}

// link reads the identity itself, as the follower's copy belongs to another goroutine.
func (c *controlPlane) link() (link, error) {
	credentials, err := c.store.Credentials()
	if err != nil {
		return nil, err
	}
	return client.NewLink(credentials, c.Dial)
}

func (s *shared) complain(err error) {
	if s.inbox.complain(err) && err != nil {
		s.Log.Warn("cannot get new work; keeping to what is on disk", "error", err)
	}
}

// exchange delivers what is waiting, polls once and acts on the answer. An error means that the poll failed.
func (c *controlPlane) exchange(ctx context.Context, reconnecting bool) error {
	if err := c.loadIdentity(); err != nil {
		return err
	}
	select {
	case <-c.inbox.wakeSource: // what it announces is dealt with below
	default:
	}
	if c.delivery.due() {
		if err := c.deliver(ctx); err != nil {
			c.Log.Debug("cannot deliver a report yet", "error", err)
			c.delivery.fail(c.Timings, err)
			if client.RetryAfter(err) > 0 {
				return err
			}
		} else {
			c.delivery = retry{}
		}
	}
	// After a failure, an answer at once shows that the server is back.
	if reconnecting || c.pull.failures > 0 && c.pull.due() {
		c.etag = ""
	}
	assignment, err := c.poll(ctx)
	if err != nil {
		return err
	}
	if assignment != nil {
		c.etag = assignment.ETag
		select {
		case <-c.accept(ctx, assignment):
		case <-time.After(quickPass):
		case <-ctx.Done():
		}
	}
	c.renew(ctx)
	return nil
}

// poll returns nil when nothing has changed, and early when the machine has something to say.
func (c *controlPlane) poll(ctx context.Context) (*protocol.Assignment, error) {
	wait := jitter(protocol.MaxPollWait)
	for _, pending := range []retry{c.pull, c.delivery} {
		if pending.failures > 0 {
			wait = min(wait, time.Until(pending.at))
		}
	}
	poll := protocol.Poll{ETag: c.etag, WaitSeconds: max(int((wait+time.Second-1)/time.Second), 0), Status: c.inbox.published().AgentStatus}
	poll.Status.BootID, poll.Status.Version = c.bootID, version.Get().Version
	if poll.ETag == "" {
		return c.client.Poll(ctx, poll)
	}

	pollCtx, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-c.inbox.wakeSource:
			cancel()
		case <-pollCtx.Done():
		}
	}()
	assignment, err := c.client.Poll(pollCtx, poll)
	if pollCtx.Err() != nil {
		err = ctx.Err()
	}
	cancel()
	<-watched
	return assignment, err
}

// deliver sends the queued reports and the answer to a preview.
func (c *controlPlane) deliver(ctx context.Context) error {
	for c.outbox.Len() > 0 {
		report, done, err := c.outbox.Next()
		if err != nil {
			c.Log.Error("dropping a damaged report", "error", err)
		}
		if err := c.unlessRefused(c.client.Report(ctx, report)); err != nil {
			return err
		}
		done()
		signal(c.inbox.wakeLoop)
	}
	if c.answer = cmp.Or(c.inbox.takeAnswer(), c.answer); c.answer != nil {
		if err := c.unlessRefused(c.client.AnswerPreview(ctx, *c.answer)); err != nil {
			return err
		}
		c.answer = nil
	}
	return nil
}

// unlessRefused gives up on what the server will never take, since it would hold up all behind it.
func (c *controlPlane) unlessRefused(err error) error {
	switch client.Status(err) {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		c.Log.Error("dropping a report that the control plane refuses", "error", err)
		return nil
	}
	return err
}

// renew replaces a certificate that is past half its life. The new key is used only once it is on disk.
func (c *controlPlane) renew(ctx context.Context) {
	if !c.client.RenewalDue() || !c.renewal.due() {
		return
	}
	credentials, err := c.client.Renew(ctx)
	if err == nil {
		err = c.store.SaveCredentials(credentials)
	}
	if err != nil {
		c.Log.Warn("cannot renew the certificate yet", "error", err)
		c.renewal.fail(c.Timings, err)
		return
	}
	c.Log.Info("renewed the certificate")
	c.renewal = retry{at: time.Now().Add(c.RetryMax)}
}
