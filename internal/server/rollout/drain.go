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
	// Staged must be stored too, and Dropped deleted.
	Staged, Dropped []*Change
	Events          []Event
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

	EventChangeStarted          EventKind = "change.started"
	EventChangeAwaitingApproval EventKind = "change.awaiting_approval"
	EventChangeApproved         EventKind = "change.approved"
	EventChangeAwaitingWindow   EventKind = "change.awaiting_window"
	EventChangeSoaking          EventKind = "change.soaking"
	EventChangePromoted         EventKind = "change.promoted"
	EventChangeHalted           EventKind = "change.halted"
	EventChangeRetried          EventKind = "change.retried"
	EventChangeSuperseded       EventKind = "change.superseded"
	EventChangeUndone           EventKind = "change.undone"
	EventChangeCompleted        EventKind = "change.completed"
)

// Event is something that the rules did. Fields that do not apply are empty.
type Event struct {
	Kind        EventKind
	RolloutUUID string
	ReleaseUUID string
	ChangeUUID  string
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
	staged                   map[int64]*Change
	dropped                  []*Change
}

// Drain returns the changes, and forgets them.
func (f *Fleet) Drain() Changes {
	log := f.changes
	f.changes = changeLog{}
	changes := Changes{Events: log.events, WakeAll: log.wakeAll, Dropped: log.dropped}
	for _, number := range slices.Sorted(maps.Keys(log.staged)) {
		changes.Staged = append(changes.Staged, log.staged[number])
	}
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
	f.wake(n)
}

func (f *Fleet) wake(n *node) {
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

// saveChange follows a step of a change that bears on the machines of one environment, or of all.
func (f *Fleet) saveChange(c *change, environment string) {
	f.noteChange(c)
	f.reviewScope(c, environment)
}

// noteChange follows a step for which the caller marks any machines itself.
func (f *Fleet) noteChange(c *change) {
	set(&f.changes.staged, c.Number, c.Change)
	f.indexChange(c.Change)
	f.books.steer = true
}

// announceChange logs an event about a change. The text follows its title.
func (f *Fleet) announceChange(c *change, kind EventKind, environment, text string) {
	f.changes.events = append(f.changes.events, Event{Kind: kind, ChangeUUID: c.UUID, Environment: environment, Text: c.title() + " " + text + "."})
}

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
