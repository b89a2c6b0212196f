package agent

import (
	"context"
	"crypto/sha256"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"kedge/internal/client"
	"kedge/internal/node/agent/trial"
)

// link is a way to the source that no earlier call has used.
type link interface {
	// Ping returns how long the source has been running, or 0 if it does not say.
	Ping(ctx context.Context) (time.Duration, error)
	Close()
}

// pingLimit is how long one try may take. Several fit into the time to confirm, as a lost packet is no verdict.
func (t Timings) pingLimit() time.Duration {
	return max(t.ConfirmTimeout/4, min(t.ConfirmTimeout, 5*time.Second))
}

func (s *shared) ping(ctx context.Context, over link) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, s.pingLimit())
	defer cancel()
	return over.Ping(ctx)
}

// reach tries new connections until one works, at most longest apart. When ctx ends it returns the last failure.
func (a *agent) reach(ctx context.Context, longest time.Duration) (uptime time.Duration, err error) {
	for wait := a.beat(); ; wait = min(2*wait, longest) {
		over, failure := a.source.link()
		if failure == nil {
			uptime, failure = a.ping(ctx, over)
			over.Close()
		}
		if failure == nil {
			return uptime, nil
		}
		if err == nil || ctx.Err() == nil { // a try that was cut short says less than the one before it
			err = failure
		}
		if sleep(ctx, jitter(min(wait, longest))); ctx.Err() != nil {
			return 0, err
		}
	}
}

// confirm tests that new work has not cut the machine off. old may be nil.
func (a *agent) confirm(ctx context.Context, old *witness) (trial.Confirmed, error) {
	if now := resolverSettings(); a.Git == nil && now != a.resolver {
		if sleep(ctx, resolverCacheTime); ctx.Err() == nil {
			a.resolver = now
		}
	}
	limited, cancel := context.WithTimeout(ctx, a.ConfirmTimeout)
	defer cancel()
	_, err := a.reach(limited, a.ConfirmTimeout/6)
	if err == nil {
		old.close()
		return trial.Confirmed{}, nil
	}
	oldWorked := old != nil && old.works(ctx)
	return trial.Confirmed{Error: clip(err.Error(), maxRemarkBytes), OldWorked: oldWorked, Refused: refused(err)}, context.Cause(ctx)
}

// resolverCacheTime is how long Go's resolver may go by an old reading of its files.
const resolverCacheTime = 5 * time.Second

// resolverSettings is a digest of those files. They are this process's own, whichever root it manages.
func resolverSettings() (digest [sha256.Size]byte) {
	hash := sha256.New()
	for _, name := range []string{"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"} {
		text, _ := os.ReadFile(name) // the resolver too takes it for empty
		hash.Write(text)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// refusals are how Go, git, curl and ssh say that a host or a proxy answered, and nothing serves behind it.
var refusals = []string{
	"connection refused", "connect to server", "bad gateway", "service unavailable", "error: 502", "error: 503", "response 502", "response 503",
}

func refused(err error) bool {
	text := strings.ToLower(err.Error())
	return client.Status(err) >= http.StatusInternalServerError ||
		slices.ContainsFunc(refusals, func(refusal string) bool { return strings.Contains(text, refusal) })
}

// witness is a connection from before a pass. A stateful firewall spares it and an outage does not, which tells
// the two apart. The poll's own connection cannot serve: it is silent for minutes, and closed to send news.
type witness struct {
	*shared
	link link
	stop context.CancelFunc

	mu     sync.Mutex
	broken bool
}

// newWitness returns nil if the source does not answer.
func (a *agent) newWitness(ctx context.Context) *witness {
	over, err := a.source.link()
	if err != nil {
		return nil
	}
	if _, err := a.ping(ctx, over); err != nil {
		over.Close()
		return nil
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	// git keeps no connection from one call to the next.
	w := &witness{shared: a.shared, link: over, stop: stop, broken: a.Git != nil}
	a.background.Go(func() {
		defer over.Close()
		for {
			if sleep(ctx, min(a.ConfirmTimeout/4, time.Minute)); ctx.Err() != nil || !w.works(ctx) {
				return
			}
		}
	})
	return w
}

// works reports whether the connection has answered each time, and does now.
func (w *witness) works(ctx context.Context) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.broken {
		_, err := w.ping(ctx, w.link)
		w.broken = err != nil
	}
	return !w.broken
}

// deliver sends the queued reports, since a machine that stays cut off has no other connection to say so.
func (w *witness) deliver(ctx context.Context) {
	server, ok := w.link.(*client.Link)
	ctx, cancel := context.WithTimeout(ctx, w.pingLimit())
	defer cancel()
	for ok && w.outbox.Len() > 0 {
		report, done, _ := w.outbox.Next() // a damaged one is lost either way
		if ok = server.Report(ctx, report) == nil; ok {
			done()
		}
	}
}

func (w *witness) close() {
	if w != nil {
		w.stop()
	}
}

// lookout tries the source in the background for as long as the state machine awaits it.
type lookout struct {
	// stop is nil while it rests.
	stop    context.CancelFunc
	reached chan trial.Reached
}

// lookOut passes on what the lookout has seen, and starts or stops it.
func (a *agent) lookOut(ctx context.Context) {
	select {
	case reached := <-a.lookout.reached:
		a.lookout.rest()
		a.step(reached)
		a.flushSoon()
	default:
	}
	if !a.state.AwaitsSource() {
		a.lookout.rest()
		return
	}
	if a.lookout.stop != nil {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	reached, restarted := make(chan trial.Reached, 1), a.state.Guard != nil
	a.lookout = lookout{stop: stop, reached: reached}
	a.background.Go(func() {
		if restarted {
			sleep(ctx, a.beat()) // a service whose start fails may still have run for a moment
		}
		// The verdict depends on whether the source is back in time. After that a fleet need not hurry.
		timely, cancel := context.WithTimeout(ctx, a.ConfirmTimeout)
		defer cancel()
		uptime, err := a.reach(timely, a.ConfirmTimeout/6)
		if err != nil {
			uptime, err = a.reach(ctx, min(a.RetryMax, maxReconnectWait))
		}
		if err == nil {
			reached <- trial.Reached{Uptime: uptime}
			signal(a.inbox.wakeLoop)
		}
	})
}

func (l *lookout) rest() {
	if l.stop != nil {
		l.stop()
	}
	*l = lookout{}
}
