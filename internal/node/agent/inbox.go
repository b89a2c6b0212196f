package agent

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

var errPaused = errors.New("the machine was paused")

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
	// wakeLoop and wakeSource hold one pending signal each.
	wakeLoop, wakeSource chan struct{}

	mu     sync.Mutex
	orders orders
	hints  map[string]hint
	// settled is for orders that the loop has yet to take, and settling for those that it is acting on.
	settled, settling chan struct{}
	interrupt         context.CancelCauseFunc
	standing          standing
	answer            *protocol.PreviewAnswer
}

func newInbox() *inbox {
	return &inbox{wakeLoop: make(chan struct{}, 1), wakeSource: make(chan struct{}, 1)}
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
