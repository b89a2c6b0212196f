package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Changes is what has happened since the last Drain.
type Changes struct {
	// Rollouts, Machines and Reapplies (unless nil) must be stored. They are the Fleet's own objects.
	Rollouts  []*Rollout
	Machines  []*Machine
	Reapplies *Reapplies
	Events    []Event
	// Wake lists the machines whose assignment may have changed. WakeAll stands for all of them.
	Wake    []string
	WakeAll bool
}

// EventKind names an event in the log and in webhooks.
type EventKind string

// The kinds of event.
const (
	EventStarted          EventKind = "rollout.started"
	EventAwaitingApproval EventKind = "rollout.awaiting_approval"
	EventApproved         EventKind = "rollout.approved"
	EventAwaitingWindow   EventKind = "rollout.awaiting_window"
	EventSoaking          EventKind = "rollout.soaking"
	EventTolerated        EventKind = "rollout.tolerated"
	EventPromoted         EventKind = "rollout.promoted"
	EventRingHalted       EventKind = "rollout.ring_halted"
	EventHalted           EventKind = "rollout.halted"
	EventCancelled        EventKind = "rollout.cancelled"
	EventSuperseded       EventKind = "rollout.superseded"
	EventCompleted        EventKind = "rollout.completed"
	EventStalled          EventKind = "machine.stalled"
	EventRetired          EventKind = "machine.retired"
	EventRejoined         EventKind = "machine.rejoined"
)

// Event is something that the rules did. Fields that do not apply are empty.
type Event struct {
	Kind        EventKind
	RolloutUUID string
	ReleaseUUID string
	MachineUUID string
	Environment string
	Ring        string
	// Text is a sentence that stands on its own.
	Text string
	// stops means that the rollout was running until now.
	stops bool
}

type changeLog struct {
	rollouts, machines, wake map[string]bool
	reapplies, wakeAll       bool
	events                   []Event
}

// Drain returns the changes, and forgets them.
func (f *Fleet) Drain() Changes {
	log := f.changes
	f.changes = changeLog{}
	changes := Changes{Events: log.events, WakeAll: log.wakeAll}
	for _, uuid := range slices.Sorted(maps.Keys(log.rollouts)) {
		changes.Rollouts = append(changes.Rollouts, f.rollouts[uuid])
	}
	for _, uuid := range slices.Sorted(maps.Keys(log.machines)) {
		if n := f.machines[uuid]; n != nil {
			changes.Machines = append(changes.Machines, n.Machine)
		}
	}
	if log.reapplies {
		changes.Reapplies = &f.reapplies
	}
	if !log.wakeAll {
		changes.Wake = slices.Sorted(maps.Keys(log.wake))
	}
	return changes
}

// touch notes that the rules may now say something else of one machine.
func (f *Fleet) touch(n *node) {
	f.books.markStale(n)
	if !f.changes.wakeAll {
		set(&f.changes.wake, n.UUID, true)
	}
}

// touchAll notes that the rules may now say something else of any machine.
func (f *Fleet) touchAll() { f.books.rescan, f.changes.wakeAll = true, true }

func (f *Fleet) saveMachine(n *node) {
	set(&f.changes.machines, n.UUID, true)
	f.touch(n)
}

// saveRollout follows a change that bears on what machines are told.
func (f *Fleet) saveRollout(r *Rollout) {
	f.saveBookkeeping(r)
	f.PutRollout(r)
}

// saveBookkeeping follows a change that no machine can notice.
func (f *Fleet) saveBookkeeping(r *Rollout) { set(&f.changes.rollouts, r.UUID, true) }

// announce logs an event about a rollout. The text follows "The rollout of VERSION".
func (f *Fleet) announce(r *Rollout, event Event, format string, args ...any) {
	event.RolloutUUID, event.ReleaseUUID = r.UUID, r.ReleaseUUID
	event.Text = fmt.Sprintf("The rollout of %s %s.", f.version(r.ReleaseUUID), fmt.Sprintf(format, args...))
	f.changes.events = append(f.changes.events, event)
}

// announceMachine logs an event about a machine. The text follows its hostname.
func (f *Fleet) announceMachine(n *node, kind EventKind, text string) {
	f.changes.events = append(f.changes.events, Event{
		Kind: kind, MachineUUID: n.UUID, Environment: n.Environment, Ring: n.Ring, Text: n.Hostname + " " + text + ".",
	})
}

// Every error of this package is one of these to errors.Is, and has a message of its own for the user.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
	ErrInvalid  = errors.New("invalid")
)

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}
