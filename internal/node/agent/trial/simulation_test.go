package trial_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

const (
	seeds = 200
	turns = 150
)

// A failure names its seed, and the same seed gives the same history.
func TestAnyHistoryKeepsTheInvariants(t *testing.T) {
	covered := map[string]int{}
	for seed := range uint64(seeds) {
		w := &world{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
			covered: covered, stories: map[protocol.WorkID]*story{},
		}
		w.disk, w.upSince = w.text(trial.Ledger{}), w.now.Add(-time.Hour)
		if seed%5 == 0 {
			w.offer.OnFailure = protocol.OnFailureHold
		}
		for turn := range turns {
			w.meddle(turn)
			w.turn()
		}
		w.checkRecovery()
	}
	for _, situation := range []string{
		"a kill before trial.Save", "a kill before trial.Report", "a kill before trial.Apply", "a kill before trial.Undo",
		"a kill before trial.Commit", "an undo that is given up", "a takeover", "a cut-off", "an outage in mid-trial", "a yank in mid-trial",
		"a wait for a paused resource",
	} {
		if covered[situation] == 0 {
			t.Errorf("no history has %s", situation)
		}
	}
}

func (w *world) settings() trial.Settings {
	return trial.Settings{
		Interval: 30 * time.Minute, ConfirmTimeout: confirmTimeout, Supervised: true, Seed: w.seed,
		Trim:    func(pass protocol.Pass) protocol.Pass { return pass },
		Backoff: func(failures int) time.Duration { return 5 * time.Second << min(max(failures-1, 0), 6) },
	}
}

func (w *world) publish(k kind, number int) {
	name := fmt.Sprint(k, " ", number)
	w.offer.Work = &protocol.Work{WorkID: protocol.WorkID{ReleaseUUID: name}, Artifact: protocol.Artifact{Version: name, SHA256: name}}
	w.log = append(w.log, "on offer: "+name)
}

// meddle is what people do.
func (w *world) meddle(turn int) {
	switch work := w.offer.Work; {
	case w.chance(8):
		w.publish(kinds[w.random.IntN(len(kinds))], turn)
	case w.chance(1) && work != nil:
		w.offer.Work = new(*work)
		w.offer.Work.Generation++
	case w.chance(1):
		w.offer.Work = nil // a halt
	case w.chance(2) && work != nil:
		w.offer.Work, w.offer.Yanked = nil, append(slices.Clone(w.offer.Yanked), work.ReleaseUUID)
		if w.state.Yankable() == work.ReleaseUUID {
			w.covered["a yank in mid-trial"]++
		}
	case w.chance(2):
		w.paused = true
		w.step(trial.Interrupted{})
	case w.chance(1) && !w.resourcePaused:
		w.resourcePaused = true
	case (w.paused || w.resourcePaused) && w.chance(30):
		w.unpause()
	}
}

func (w *world) unpause() {
	w.paused, w.resourcePaused = false, false
	w.step(trial.ResourceUnpaused{})
	for _, story := range w.stories {
		story.latched = false
	}
	w.step(trial.Unpaused{})
}

// turn is one round of the agent's loop.
func (w *world) turn() {
	if !w.alive && !w.start() {
		return
	}
	if w.reachable() {
		w.step(trial.SourceChanged{})
		w.step(w.offer)
	} else {
		w.step(trial.SourceChanged{Problem: "no answer"})
	}
	if w.alive && w.state.AwaitsSource() && w.reachable() {
		w.step(trial.Reached{Uptime: w.now.Sub(w.upSince) + time.Millisecond})
	}
	if at, ever := w.state.Due(); w.paused || !ever || at.After(w.now) {
		w.now = w.now.Add(20 * time.Second)
		return
	}
	w.run(w.step(trial.Begin{}))
}

func (w *world) run(task trial.Task) {
	if task == nil {
		return
	}
	switch event := w.perform(task); {
	case event != nil:
		w.step(event)
		if watched, ok := event.(trial.Watched); ok && len(watched.Failed) > 0 && w.alive {
			w.story(task.(trial.Probation).Work).latched = true
		}
	case w.alive && w.chance(50):
		w.kill()
	default:
		w.step(trial.Interrupted{})
	}
}

// start is the init system's turn, and the guard's if the agent cannot start.
func (w *world) start() bool {
	w.now = w.now.Add(time.Second)
	w.state, w.alive = trial.New(w.stored(), w.settings()), true
	if w.state.Guard == nil || !w.has(bricks) {
		w.step(trial.Started{})
		return w.alive
	}
	w.covered["a takeover"]++
	w.now = w.now.Add(confirmTimeout)
	for w.step(trial.GuardExpired{}); w.alive && w.state.Reversal != nil; w.now = w.now.Add(time.Minute) {
		w.run(w.step(trial.Begin{}))
	}
	w.alive = false
	return false
}

func (w *world) checkTask(task trial.Task) {
	switch task := task.(type) {
	case trial.Load:
		if story := w.story(task.Work); story.latched {
			w.failf("%s has failed its probation, and is tried again", task.Work.ReleaseUUID)
		}
		if task.NewJournal {
			w.checkCommit()
		}
	case trial.Apply:
		w.checkPass(task.Work)
		if w.state.Journal == nil {
			w.failf("a pass records changes that the ledger does not know of")
		}
		if story := w.story(task.Work); task.Options.Forced {
			if story.forced++; story.forced > 1 {
				w.failf("a retry of %s forgives its failed commands", task.Work.ReleaseUUID)
			}
		}
	case trial.Maintain:
		if w.checkPass(task.Work); !trial.Same(task.Work, w.state.Good) {
			w.failf("%s is enforced, and never applied", task.Work.ReleaseUUID)
		}
	case trial.Undo:
		if w.holds() {
			w.failf("a ring that holds has something undone")
		}
	case trial.Commit:
		w.checkCommit()
	}
}

func (w *world) checkPass(work *protocol.Work) {
	if w.halfUndone {
		w.failf("%s passes over an undo that is half done", work.ReleaseUUID)
	}
	if !trial.Same(work, w.stored().Current) {
		w.failf("%s is applied, and the disk does not say so", work.ReleaseUUID)
	}
}

func (w *world) checkCommit() {
	if w.recorded > 0 && !w.changes[len(w.changes)-1].accepted && !w.holds() {
		w.failf("the records of work that has not applied are dropped")
	}
}

func (w *world) checkReport(result trial.Result) {
	work, story := result.Work, w.story(result.Work)
	if result.Pass.Outcome != protocol.OutcomeFailed {
		k := kindOf(work)
		if excused := story.untested && (k == firewall || k == blackhole) || k == bricks && w.holds(); !isSound(work) && !excused {
			w.failf("%s is reported as applied", work.ReleaseUUID)
		}
		return
	}
	story.reported = true
	// Sound work that finds the machine cut off already cannot be told from the cause.
	if isSound(work) && story.deaths < trial.MaxFailures && story.outages < trial.MaxFailures && !story.untested {
		w.failf("%s is sound, and reported as failed", work.ReleaseUUID)
	}
	if result.Pass.Undone && w.recorded > 0 {
		w.failf("%s is reported as undone, and is not", work.ReleaseUUID)
	}
	if kindOf(work) == firewall && story.deaths == 0 {
		w.covered["a cut-off"]++
	}
}

func (w *world) checkLedger(ledger trial.Ledger) {
	if !ledger.Restoring && ledger.Journal == nil && trial.Same(ledger.Current, ledger.Good) && !trial.Same(w.enforced, ledger.Good) {
		w.failf("the ledger says that the machine is on %s, and no pass has put it there", ledger.Good.ReleaseUUID)
	}
	if offered := ledger.Trial; offered != nil && offered.CutOff != nil && isSound(offered.Work) && w.down() {
		w.covered["an outage in mid-trial"]++
	}
}

// checkRecovery lets the machine come to rest, and then sends it a sound release.
func (w *world) checkRecovery() {
	const enough = 150
	w.calm = true
	if w.paused || w.resourcePaused {
		w.unpause()
	}
	for range enough {
		w.turn()
	}
	ledger := w.stored()
	switch offered := ledger.Trial; {
	case ledger.Reversal != nil || ledger.Guard != nil || ledger.Restoring:
		w.failf("the machine stays half way")
	case offered != nil && offered.Error != "" && !w.story(offered.Work).reported:
		w.failf("the failure of %s is never reported", offered.Work.ReleaseUUID)
	case offered != nil && !offered.Latched() && !offered.Withdrawn && !offered.Yanked && w.reachable():
		w.failf("%s neither applies nor latches", offered.Work.ReleaseUUID)
	case ledger.Good != nil && !w.holds() && (w.recorded > 0 || !trial.Same(w.enforced, ledger.Good)):
		w.failf("the machine is not back on %s", ledger.Good.ReleaseUUID)
	}
	if !w.reachable() {
		if last := w.changes[len(w.changes)-1]; !w.holds() && !last.accepted && !w.story(last.work).untested {
			w.failf("%s leaves the machine cut off", last.work.ReleaseUUID)
		}
		return
	}
	w.publish(sound, turns)
	for range 20 {
		w.turn()
	}
	if !trial.Same(w.stored().Good, w.offer.Work) || w.recorded > 0 {
		w.failf("a sound release does not apply")
	}
}
