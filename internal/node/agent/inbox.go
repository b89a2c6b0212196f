package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

var (
	errPaused = errors.New("the machine was paused")
	errYanked = errors.New("the release was yanked")
)

// orders are the source's latest word. Only the latest matters, so they replace each other.
type orders struct {
	// heard is false until the source has answered. Till then the ledger stands.
	heard bool
	trial.Offered
	pause *state.Pause
	// preview is on disk, and not yet answered.
	preview *protocol.PreviewOrder
	// previewed is the last preview that has been answered.
	previewed string
	problem   string
}

// hint says that a resource may have drifted.
type hint struct {
	// since is the time of the first event, and due that at which a look is worthwhile.
	since, due time.Time
	service    serviceEvent
}

type serviceEvent int

const (
	serviceQuiet serviceEvent = iota
	serviceCrashed
	// serviceHandled means that somebody stopped or started it.
	serviceHandled
)

// standing is what the loop tells its source.
type standing struct {
	protocol.AgentStatus
	// commit is that of the work that the machine is on.
	commit string
	// spentAccept is Ledger.SpentAccept.
	spentAccept string
}

// inbox passes news between the loop and the goroutines around it.
type inbox struct {
	// These hold one pending signal each. sourceBack ends the source's wait for a server that was out of reach.
	wakeLoop, wakeSource, sourceBack chan struct{}

	mu     sync.Mutex
	orders orders
	hints  map[string]hint
	// crashes counts those of each service resource.
	crashes map[string]int
	// yankable is the release whose yank interrupts what is running, if any.
	yankable string
	// settled is for orders that the loop has yet to take, and settling for those that it is acting on.
	settled, settling chan struct{}
	interrupt         context.CancelCauseFunc
	standing          standing
	answer            *protocol.PreviewAnswer
}

func newInbox() *inbox {
	return &inbox{wakeLoop: make(chan struct{}, 1), wakeSource: make(chan struct{}, 1), sourceBack: make(chan struct{}, 1)}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// order edits the orders. The channel is closed once the loop has acted on them and is idle.
func (in *inbox) order(edit func(*orders)) <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	edit(&in.orders)
	if in.orders.pause != nil && in.interrupt != nil {
		in.interrupt(errPaused)
	}
	if in.yankable != "" && slices.Contains(in.orders.Yanked, in.yankable) {
		in.interrupt(errYanked)
	}
	if in.settled == nil {
		in.settled = make(chan struct{})
	}
	signal(in.wakeLoop)
	return in.settled
}

// complain shows why no new work can come; nil withdraws that. It reports whether this is news.
func (in *inbox) complain(err error) bool {
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if in.peek().problem == problem {
		return false
	}
	in.order(func(o *orders) { o.problem = problem })
	return true
}

func (in *inbox) peek() orders {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.orders
}

func (in *inbox) hint(ref string, h hint) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.hints == nil {
		in.hints = map[string]hint{}
	}
	in.hints[ref] = h.after(in.hints[ref])
	signal(in.wakeLoop)
}

func (in *inbox) crashed(ref string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.crashes == nil {
		in.crashes = map[string]int{}
	}
	in.crashes[ref]++
	signal(in.wakeLoop)
}

func (in *inbox) takeCrashes() map[string]int {
	in.mu.Lock()
	defer in.mu.Unlock()
	crashes := in.crashes
	in.crashes = nil
	return crashes
}

// after merges h into an earlier hint, which may be zero.
func (h hint) after(earlier hint) hint {
	if earlier.due.IsZero() {
		return h
	}
	h.since = earlier.since
	if earlier.due.Before(h.due) {
		h.due = earlier.due
	}
	if h.service == serviceQuiet {
		h.service = earlier.service
	}
	return h
}

// take hands the news to the loop; fresh says whether the orders were edited since the last call.
func (in *inbox) take() (o orders, fresh bool, hints map[string]hint) {
	in.mu.Lock()
	defer in.mu.Unlock()
	hints, in.hints = in.hints, nil
	if fresh = in.settled != nil; fresh {
		in.closeSettling()
		in.settling, in.settled = in.settled, nil
	}
	return in.orders, fresh, hints
}

// idle tells the source that its orders have been acted on.
func (in *inbox) idle() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closeSettling()
}

func (in *inbox) closeSettling() {
	if in.settling != nil {
		close(in.settling)
		in.settling = nil
	}
}

// beginPass lets a pause interrupt the coming pass. It is false if there are orders to take first.
func (in *inbox) beginPass(interrupt context.CancelCauseFunc) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.interrupt = interrupt
	return in.settled == nil
}

// interruptOnYank lets a yank of release interrupt the pass too, until the function that it returns is called.
func (in *inbox) interruptOnYank(release string) (end func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.yankable = release
	return func() { in.interruptOnYank("") }
}

// awaitNews reports whether the loop has been woken, or at has come, before ctx ends. A zero at never comes.
// The loop is still woken afterwards.
func (in *inbox) awaitNews(ctx context.Context, at time.Time) bool {
	var reached <-chan time.Time
	if !at.IsZero() {
		reached = time.After(time.Until(at))
	}
	select {
	case <-in.wakeLoop:
		signal(in.wakeLoop)
	case <-reached:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// pausePass interrupts the pass that is running, if any.
func (in *inbox) pausePass() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.interrupt != nil {
		in.interrupt(errPaused)
	}
}

func (in *inbox) publish(now standing) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !reflect.DeepEqual(in.standing, now) {
		in.standing = now
		signal(in.wakeSource)
	}
}

func (in *inbox) published() standing {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.standing
}

// answerPreview closes a preview order and leaves its answer for the source.
func (in *inbox) answerPreview(answer protocol.PreviewAnswer) {
	in.order(func(o *orders) {
		if o.preview != nil && o.preview.UUID == answer.UUID {
			o.preview = nil
		}
		o.previewed, in.answer = answer.UUID, &answer
		signal(in.wakeSource)
	})
}

func (in *inbox) takeAnswer() *protocol.PreviewAnswer {
	in.mu.Lock()
	defer in.mu.Unlock()
	answer := in.answer
	in.answer = nil
	return answer
}
