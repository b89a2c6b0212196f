package rollout

import (
	"fmt"
	"slices"
	"time"

	"kedge/internal/protocol"
)

// gate is a condition on which an environment lets a release or a change go on.
type gate interface {
	checkpoint() checkpoint
	// check is cheap. again is when time alone may change the answer, or zero for never.
	check(p *passage, now time.Time) (open bool, again time.Time)
	// explain says why a shut gate is shut.
	explain(p *passage, now time.Time) hold
}

// gates is every gate, in the order in which a passage meets them.
var gates = []gate{approvalGate{}, changeGate{}, windowGate{}, soakGate{}}

// checkpoint is the step that a gate guards.
type checkpoint int

const (
	atEntry checkpoint = iota // entering the environment
	atStart                   // a machine's taking new work
	atExit                    // passing the environment, once its machines have applied
)

// passage is what the gates know of a release or a change in one environment.
type passage struct {
	fleet *Fleet
	env   *environment
	// subject begins a sentence, as in "The rollout".
	subject           string
	approved, entered bool
	// convergedAt is when every machine had applied, if none has failed since.
	convergedAt time.Time
	// anyTime means that the windows do not hold it.
	anyTime bool
	// awaitsChange is as in a Cursor.
	awaitsChange int64
}

// hold is a shut gate.
type hold struct {
	protocol.Gate
	// event and news make the event that announces the wait, if it has one. They follow "rollout." or "change."
	// and the subject.
	event, news string
}

// open reports whether every gate of a checkpoint is open.
func (p *passage) open(at checkpoint, now time.Time) bool {
	for _, g := range gates {
		if g.checkpoint() != at {
			continue
		}
		if open, _ := g.check(p, now); !open {
			return false
		}
	}
	return true
}

// holdsAt explains the shut gates of a checkpoint.
func (p *passage) holdsAt(at checkpoint, now time.Time) (holds []hold) {
	for _, g := range gates {
		if g.checkpoint() != at {
			continue
		}
		if open, _ := g.check(p, now); !open {
			holds = append(holds, g.explain(p, now))
		}
	}
	return holds
}

// reason is that of a checkpoint's first shut gate, or empty.
func (p *passage) reason(at checkpoint, now time.Time) string {
	if holds := p.holdsAt(at, now); len(holds) > 0 {
		return holds[0].Reason
	}
	return ""
}

// shut lists the shut gates for a status, without those that are behind the passage or not yet in sight.
func (p *passage) shut(now time.Time) protocol.Gates {
	shut := protocol.Gates{}
	for at, ahead := range [...]bool{atEntry: !p.entered, atStart: true, atExit: !p.convergedAt.IsZero()} {
		if ahead {
			for _, h := range p.holdsAt(checkpoint(at), now) {
				shut = append(shut, h.Gate)
			}
		}
	}
	return shut
}

// askAgain is when time alone may open or shut a gate, or zero for never.
func (p *passage) askAgain(now time.Time) (at time.Time) {
	for _, g := range gates {
		_, again := g.check(p, now)
		at = sooner(at, again)
	}
	return at
}

// approvalGate waits for a person.
type approvalGate struct{}

func (approvalGate) checkpoint() checkpoint { return atEntry }

func (approvalGate) check(p *passage, _ time.Time) (bool, time.Time) {
	return !p.env.RequiresApproval || p.approved, time.Time{}
}

func (approvalGate) explain(p *passage, _ time.Time) hold {
	news := "needs approval to enter " + p.env.Slug
	return hold{protocol.Gate{Name: protocol.GateApproval, Reason: p.subject + " " + news + "."}, "awaiting_approval", news}
}

// awaitsApproval reports whether an approval would count now. There is none in advance.
func (p *passage) awaitsApproval() bool {
	open, _ := approvalGate{}.check(p, time.Time{})
	return !open && !p.entered
}

// checkApproval refuses an approval that might have been meant for another environment, as when two people
// send the same one. The passage may be nil.
func (f *Fleet) checkApproval(p *passage, slug string) error {
	another := func(env *environment) bool { return env.RequiresApproval && env != p.env }
	switch {
	case p == nil || !p.awaitsApproval():
		return refuse(ErrConflict, "it is not waiting for approval")
	case slug == "" && slices.ContainsFunc(f.order, another):
		return refuse(ErrInvalid, "several environments require approval, so name the one that you mean; it waits at %s", p.env.Slug)
	case slug != "" && slug != p.env.Slug:
		return refuse(ErrConflict, "it waits at %s, not at %.80q", p.env.Slug, slug)
	default:
		return nil
	}
}

// changeGate keeps a rollout behind the changes that were made before it, whose values it may need.
type changeGate struct{}

func (changeGate) checkpoint() checkpoint { return atEntry }

func (changeGate) check(p *passage, _ time.Time) (bool, time.Time) {
	return p.awaitsChange == 0, time.Time{}
}

func (changeGate) explain(p *passage, _ time.Time) hold {
	reason := fmt.Sprintf("%s waits for change %d before it enters %s.", p.subject, p.awaitsChange, p.env.Slug)
	return hold{Gate: protocol.Gate{Name: protocol.GateChange, Reason: reason}}
}

// windowGate is open inside the environment's maintenance windows.
type windowGate struct{}

func (windowGate) checkpoint() checkpoint { return atStart }

func (windowGate) check(p *passage, now time.Time) (bool, time.Time) {
	if p.anyTime {
		return true, time.Time{}
	}
	return p.env.inWindow(now)
}

func (windowGate) explain(p *passage, now time.Time) hold {
	news := "waits for " + p.env.nextWindow(now)
	h := hold{protocol.Gate{Name: protocol.GateWindow, Reason: p.subject + " " + news + "."}, "awaiting_window", news}
	if at, ok := p.env.schedule.afterOpen(now, 0); ok {
		h.OpensAt = &at
	}
	return h
}

// soakGate opens once the environment has stayed converged for its soak.
type soakGate struct{}

func (soakGate) checkpoint() checkpoint { return atExit }

func (soakGate) check(p *passage, now time.Time) (bool, time.Time) {
	if end := p.soakEnd(); now.Before(end) {
		return false, end
	}
	return p.env.SoakSeconds == 0 || !p.convergedAt.IsZero(), time.Time{}
}

func (soakGate) explain(p *passage, _ time.Time) hold {
	slug, end := p.env.Slug, p.soakEnd()
	return hold{
		protocol.Gate{Name: protocol.GateSoak, Reason: fmt.Sprintf("Environment %s is soaking until %s.", slug, clock(end)), OpensAt: &end},
		"soaking", fmt.Sprintf("has converged in %s, and soaks there until %s", slug, clock(end)),
	}
}

// soakEnd is the zero time unless a soak has begun.
func (p *passage) soakEnd() time.Time {
	if p.convergedAt.IsZero() {
		return time.Time{}
	}
	return p.fleet.deadline(p.convergedAt, p.env.SoakSeconds)
}
