package trial_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

const confirmTimeout = time.Minute

// kind is what a release does to a machine.
type kind string

const (
	sound       kind = "sound"
	restarts    kind = "restarts" // the agent, and is sound too
	invalid     kind = "invalid"
	breaks      kind = "breaks" // its pass fails
	dies        kind = "dies"   // on probation
	killsInLoad kind = "kills-in-load"
	firewall    kind = "firewall"  // it blocks new connections
	blackhole   kind = "blackhole" // it blocks all
	wrecks      kind = "wrecks"    // its pass fails, and it blocks all connections
	bricks      kind = "bricks"    // the restarted agent does not start
)

var kinds = []kind{sound, sound, sound, restarts, invalid, breaks, dies, killsInLoad, firewall, blackhole, wrecks, bricks}

func kindOf(work *protocol.Work) kind {
	name, _, _ := strings.Cut(work.ReleaseUUID, " ")
	return kind(name)
}

func isSound(work *protocol.Work) bool { return kindOf(work) == sound || kindOf(work) == restarts }

// change is what one pass of new work has done to the machine.
type change struct {
	work *protocol.Work
	// accepted means that a ledger on disk has called this work, or later work, good.
	accepted bool
}

// story is what has happened to one piece of work.
type story struct {
	deaths, outages, forced int
	// untested means that the source was down before its pass, so that nothing showed what it does to the network.
	untested bool
	// latched means that it must not be tried again as things stand.
	latched  bool
	reported bool
}

// world is a machine, its engine, its disk and its source, which knows the truth that the state machine must infer.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	now    time.Time
	log    []string
	// calm turns off the kills and interruptions.
	calm bool
	// covered counts the situations that have come up.
	covered map[string]int

	state trial.State
	alive bool
	disk  []byte

	// changes are on the machine, oldest first, and the last recorded of them are in the journal.
	changes  []change
	recorded int
	// halfUndone means that an undo has begun and not ended.
	halfUndone bool
	// enforced is the work of the last whole pass that succeeded, unless something has changed since.
	enforced *protocol.Work

	offer            trial.Offered
	paused           bool
	resourcePaused   bool
	upSince, downTil time.Time
	stories          map[protocol.WorkID]*story
}

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("seed %d: %s\n%s\nledger: %s", w.seed, fmt.Sprintf(format, args...), strings.Join(w.log[max(len(w.log)-40, 0):], "\n"), w.disk)
}

func (w *world) chance(percent int) bool { return !w.calm && w.random.IntN(100) < percent }

func (w *world) story(work *protocol.Work) *story {
	if w.stories[work.WorkID] == nil {
		w.stories[work.WorkID] = &story{}
	}
	return w.stories[work.WorkID]
}

func (w *world) stored() (ledger trial.Ledger) {
	if err := json.Unmarshal(w.disk, &ledger); err != nil {
		w.failf("%v", err)
	}
	return ledger
}

func (w *world) text(ledger trial.Ledger) []byte {
	text, err := json.Marshal(ledger)
	if err != nil {
		w.failf("%v", err)
	}
	return text
}

// has reports whether the newest change on the machine is of that kind. Each release replaces the one before.
func (w *world) has(k kind) bool {
	return len(w.changes) > 0 && kindOf(w.changes[len(w.changes)-1].work) == k
}

func (w *world) down() bool { return w.now.Before(w.downTil) }

func (w *world) reachable() bool {
	return !w.down() && !w.has(firewall) && !w.has(blackhole) && !w.has(wrecks)
}

func (w *world) holds() bool { return w.offer.OnFailure == protocol.OnFailureHold }

func (w *world) kill() {
	w.alive, w.log = false, append(w.log, "killed")
	if offered := w.stored().Trial; offered != nil {
		w.story(offered.Work).deaths++
	}
}

// step feeds in an event, and may kill the agent before any effect. It returns the task, if the agent lives to begin one.
func (w *world) step(event trial.Event) (task trial.Task) {
	if !w.alive {
		return nil
	}
	old, before := w.state, w.text(w.state.Ledger)
	var effects []trial.Effect
	w.state, effects = trial.Step(w.state, event, w.now)
	if len(effects) > 0 {
		w.log = append(w.log, fmt.Sprintf("%s %T", w.now.Format(time.TimeOnly), event))
	}
	if !slices.Equal(before, w.text(old.Ledger)) {
		w.failf("Step has changed the state that it was given")
	}
	for _, effect := range effects {
		if w.chance(3) {
			w.covered[fmt.Sprintf("a kill before %T", effect)]++
			w.kill()
			return nil
		}
		w.log = append(w.log, fmt.Sprintf("\t%T", effect))
		switch effect := effect.(type) {
		case trial.Save:
			w.save()
		case trial.Report:
			w.checkReport(effect.Result)
		case trial.Task:
			task = effect
		}
	}
	if !slices.Equal(w.disk, w.text(w.state.Ledger)) {
		w.failf("the ledger has changed and is not saved")
	}
	return task
}

func (w *world) save() {
	was, now := w.stored(), w.state.Ledger
	w.disk = w.text(now)
	if now.Good != nil && !trial.Same(was.Good, now.Good) {
		for i := range w.changes {
			w.changes[i].accepted = true
		}
	}
	if was.Trial != nil && (now.Trial == nil || !trial.Same(was.Trial.Work, now.Trial.Work)) {
		story := w.story(was.Trial.Work)
		story.latched, story.forced = false, 0 // the agent remembers one trial
	}
	if was.Reversal != nil && now.Reversal == nil && was.Reversal.Tries >= trial.MaxFailures && w.recorded > 0 {
		w.covered["an undo that is given up"]++
		w.halfUndone = false
		for i := range w.changes {
			w.changes[i].accepted = true
		}
	}
	w.checkLedger(now)
}

// perform returns the event that ends a task, or nil if that is cut short.
func (w *world) perform(task trial.Task) trial.Event {
	w.checkTask(task)
	w.now = w.now.Add(time.Second)
	cutShort := w.chance(10)
	switch task := task.(type) {
	case trial.Load:
		return w.load(task, cutShort)
	case trial.Apply:
		w.changes, w.recorded, w.enforced = append(w.changes, change{work: task.Work}), w.recorded+1, nil
		if cutShort {
			return nil
		}
		k := kindOf(task.Work)
		failed := k == breaks || k == wrecks
		if !failed {
			w.enforced = task.Work
		}
		return trial.Applied{Pass: pass(failed), Changed: true, Restart: k == restarts || k == bricks}
	case trial.Probation:
		w.mayGoDown()
		return unless(cutShort, trial.Watched{Failed: pass(kindOf(task.Work) == dies).Resources[1:]})
	case trial.Confirm:
		return unless(cutShort, w.confirm())
	case trial.Undo:
		return w.undo(cutShort || w.chance(20))
	case trial.Commit:
		w.recorded = 0
		return unless(cutShort, trial.Committed{})
	case trial.Restart:
		w.step(trial.Restarting{})
		w.step(trial.Stopping{})
		w.alive = false
		w.mayGoDown()
		return nil
	case trial.Maintain:
		failed := w.chance(15)
		if !failed && !cutShort {
			w.enforced = task.Work
			w.changes = slices.Insert(w.changes, len(w.changes)-w.recorded, change{work: task.Work, accepted: true})
		}
		return unless(cutShort, trial.Maintained{Failed: failed})
	}
	panic(task)
}

func unless(cutShort bool, event trial.Event) trial.Event {
	if cutShort {
		return nil
	}
	return event
}

func pass(failed bool) protocol.Pass {
	units := []protocol.Unit{{Ref: "file", Action: protocol.ActionUpdate, State: protocol.UnitConverged}}
	if failed {
		units = append(units, protocol.Unit{Ref: "app", Action: protocol.ActionNone, State: protocol.UnitFailed, Reason: "it broke"})
	}
	return protocol.NewPass("web-1", "", units, false)
}

func (w *world) load(task trial.Load, cutShort bool) trial.Event {
	if task.NewJournal {
		w.recorded = 0
	}
	switch kindOf(task.Work) {
	case killsInLoad:
		w.kill()
		return nil
	case invalid:
		return unless(cutShort, trial.Loaded{Failure: new(pass(true))})
	}
	if w.resourcePaused && w.state.Good != nil {
		w.covered["a wait for a paused resource"]++
		return unless(cutShort, trial.Loaded{Paused: []string{"File[app]"}})
	}
	story := w.story(task.Work)
	story.untested = story.untested || !w.reachable()
	return unless(cutShort, trial.Loaded{Undoable: true, SourceAnswers: w.reachable()})
}

func (w *world) confirm() trial.Event {
	if w.down() && w.downTil.Sub(w.now) < confirmTimeout {
		w.now = w.downTil
	}
	if w.reachable() {
		return trial.Confirmed{}
	}
	failure := trial.Confirmed{Error: "no answer", OldWorked: !w.down() && w.has(firewall), Refused: w.down()}
	w.now = w.now.Add(confirmTimeout)
	return failure
}

// undo takes the changes back one by one, so that a kill can fall between them.
func (w *world) undo(cutShort bool) trial.Event {
	for w.halfUndone = true; w.recorded > 0; w.recorded-- {
		last := w.changes[len(w.changes)-1]
		if last.accepted {
			w.failf("the undo takes back %s, which was final", last.work.ReleaseUUID)
		}
		if cutShort && w.chance(70) {
			return nil
		}
		w.changes, w.enforced = w.changes[:len(w.changes)-1], nil
	}
	w.halfUndone = false
	return unless(cutShort, trial.Undone{})
}

func (w *world) mayGoDown() {
	if w.down() || !w.chance(10) {
		return
	}
	w.downTil = w.now.Add(time.Duration(10+w.random.IntN(400)) * time.Second)
	w.upSince, w.log = w.downTil, append(w.log, "down until "+w.downTil.Format(time.TimeOnly))
	if offered := w.stored().Trial; offered != nil {
		w.story(offered.Work).outages++
	}
}
