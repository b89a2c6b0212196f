package rollout_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// changeOracle keeps its own account of what each machine may be given. The Fleet works back from the stored
// values; this works forward from the proven ones. It takes the Fleet's word only for that a change opened a
// wave, entered or left an environment or halted, and then checks that it was allowed to.
//
// Its messages name the rule that was broken:
//
//  1. A change is its keys. It supersedes changes of those keys, and neither waits for nor carries any other.
//  2. Only machines that it alters make up its waves.
//  3. No machine gets it before the waves and environments ahead have applied it.
//  4. A failure halts it, and those that it did not reach keep their values.
//  5. Offline and paused machines are passed over, and a second silence halts it.
//  6. A failing machine gets it at once, on the release that it runs, and only its success counts.
//  7. Only work with a new release is charged to the release.
//  8. Gates hold it, but for windows on a secret, and nothing holds an undo or an immediate change.
//  9. A rollout waits for the earlier changes that are moving, and for no others.
type changeOracle struct {
	w    *world
	seen map[string]int
	// proven is what every machine is given, unless one of the open changes has reached it.
	proven  map[slot]string
	edits   []*edit
	records map[*agent]*record
	// admitted and entered are from the commit before: which releases each environment may run, and the cursor.
	admitted map[[2]string]bool
	cursor   rollout.Cursor
	sequence int64
	// silencesBefore is as a commit began, for the changes that it halted.
	silencesBefore map[*edit]int
}

// edit is the history of one change.
type edit struct {
	number    int64
	scope     revision.Scope
	immediate bool
	// values are what it sets, and earlier what its undo brings back.
	values, earlier map[slot]string
	status          protocol.ChangeState
	// successor is the change that superseded it, while that one is unfinished.
	successor *edit
	// afterRollout is the Sequence of the last rollout before it.
	afterRollout int64
	// These are by environment slug. has says whether it was given to an environment that it has left.
	approved, entered, has, skipped map[string]bool
	convergedAt                     time.Time
	reached                         map[[2]string]int
	// mustHalt and mayHalt follow a failure, until the next commit.
	mustHalt, mayHalt bool
}

func (e *edit) unfinished() bool {
	return e.status == protocol.ChangeRunning || e.status == protocol.ChangeHalted
}

func (e *edit) staged() bool { return e.unfinished() && !e.immediate }

// record is the history of one machine.
type record struct {
	env, ring string
	// sent is the last new work, and verdict its latest result: "", "ok" or "failed".
	sent, good protocol.WorkID
	verdict    string
	works      map[protocol.WorkID]*attempt
	given      string
	// failure is the work of the latest result for the given release, if that failed.
	failure *attempt
	// These are its parts in changes. picked has the time.
	applied, failed, first, excused map[*edit]bool
	// late has those that had skipped its environment before it came.
	late   map[*edit]bool
	picked map[*edit]time.Time
	told   rollout.Decision
}

// attempt is one piece of work as it was sent.
type attempt struct {
	protocol.WorkID
	// trial is nil once its result no longer counts for the change that it tried.
	trial, tried *edit
	// brings means that its release was new to the machine, and excused that a failure says nothing of the trial.
	brings, excused bool
	// takenBack means that it failed as a trial, from which the machine goes back.
	takenBack bool
	blamed    *edit
}

func (o *changeOracle) fail(rule int, format string, args ...any) {
	o.w.tb.Fatalf("rule %d: "+format, append([]any{rule}, args...)...)
}

func (o *changeOracle) recordOf(a *agent) *record {
	r := o.records[a]
	if r == nil {
		r = &record{works: map[protocol.WorkID]*attempt{}}
		o.records[a] = r
	}
	if r.applied == nil || r.env != a.env || r.ring != a.ring {
		r.env, r.ring, r.picked = a.env, a.ring, map[*edit]time.Time{}
		r.applied, r.failed, r.first, r.excused = map[*edit]bool{}, map[*edit]bool{}, map[*edit]bool{}, map[*edit]bool{}
		for _, work := range r.works {
			work.trial, work.tried = nil, nil
		}
		r.late = map[*edit]bool{}
		for _, e := range o.edits {
			r.late[e] = e.skipped[a.env]
		}
	}
	return r
}

// edited follows an edit, before its commit.
func (o *changeOracle) edited(number int64, scope revision.Scope, values map[string]string, immediate bool) {
	e := &edit{
		number: number, scope: scope, immediate: immediate, status: protocol.ChangeRunning, afterRollout: o.sequence,
		values: map[slot]string{}, earlier: map[slot]string{},
		approved: map[string]bool{}, entered: map[string]bool{}, has: map[string]bool{}, skipped: map[string]bool{},
		reached: map[[2]string]int{},
	}
	for key, text := range values {
		e.values[slot{scope, key}] = text
	}
	for _, old := range slices.Clone(o.edits) {
		if old.unfinished() && slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(key string) bool { return old.values[slot{scope, key}] != "" }) {
			o.supersede(old, e)
		}
	}
	for s, text := range e.values {
		if e.earlier[s] = o.proven[s]; immediate {
			o.proven[s] = text
		}
	}
	o.edits = append(o.edits, e)
}

func (o *changeOracle) supersede(old, e *edit) {
	switch {
	case old.immediate:
		old.status = protocol.ChangeSuperseded
	case e.immediate:
		for _, other := range o.edits {
			if other == old || other.successor == old {
				maps.DeleteFunc(other.values, func(s slot, _ string) bool { return e.values[s] != "" })
				maps.DeleteFunc(other.earlier, func(s slot, _ string) bool { return e.values[s] != "" })
			}
		}
		if len(old.values) == 0 {
			o.end(old, protocol.ChangeSuperseded)
		} else {
			o.seen["keys left behind by an immediate change"]++
		}
	default:
		for s, text := range old.values {
			if e.values[s] == "" {
				e.values[s] = text
				o.seen["keys taken over"]++
			}
		}
		for _, other := range o.edits {
			if other == old || other.successor == old {
				other.successor = e
			}
		}
		old.status = protocol.ChangeSuperseded
	}
}

func (o *changeOracle) end(e *edit, status protocol.ChangeState) {
	e.status = status
	for _, other := range o.edits {
		if other.successor == e {
			other.successor = nil
		}
	}
}

func (o *changeOracle) undone(e *edit) {
	maps.Copy(o.proven, e.earlier)
	o.end(e, protocol.ChangeUndone)
}

func (o *changeOracle) retried(e *edit) {
	halted := e.status == protocol.ChangeHalted
	if halted {
		e.status, e.reached, e.convergedAt = protocol.ChangeRunning, map[[2]string]int{}, time.Time{}
	}
	for _, a := range o.w.agents {
		r := o.recordOf(a)
		if !halted && !r.excused[e] {
			continue
		}
		r.first[e] = r.first[e] || r.failed[e] && !e.has[a.env] && !e.immediate
		delete(r.failed, e)
		delete(r.excused, e)
		delete(r.picked, e)
		for _, work := range r.works {
			if work.trial == e && !r.applied[e] {
				if work.trial = nil; !work.excused {
					work.blamed = e
				}
			}
		}
	}
}

// due is what a machine is given, with one more change on trial unless that is nil.
func (o *changeOracle) due(a *agent, trial *edit) given {
	r := o.recordOf(a)
	return merge(a, func(s slot) string {
		text := o.proven[s]
		for _, e := range o.edits {
			if e.scope != s.scope || !e.staged() && e.successor == nil || e.values[s] == "" {
				continue
			}
			if e == trial || r.applied[e] || o.holds(a, e) || e.has[a.env] && (!r.late[e] || e.status == protocol.ChangeRunning && !e.mustHalt) {
				text = e.values[s]
			}
		}
		return text
	})
}

// holds reports whether a machine keeps a change that it has failed on.
func (o *changeOracle) holds(a *agent, e *edit) bool {
	return o.recordOf(a).failed[e] && o.placed(a) && o.w.ring(a.ring).OnFailure == protocol.OnFailureHold
}

func (o *changeOracle) placed(a *agent) bool { return o.w.env(a.env) != nil && o.w.ring(a.ring) != nil }

func (o *changeOracle) paused(a *agent) bool {
	return a.paused || a.heard.LocalPause || o.w.env(a.env).ConfigPaused || o.w.ring(a.ring).ConfigPaused
}

func (o *changeOracle) silentSince(at time.Time) bool {
	return o.w.now.Sub(at) >= 10*time.Minute && o.w.now.Sub(o.w.upSince) >= 10*time.Minute
}

func (o *changeOracle) present(a *agent) bool {
	return !o.paused(a) && !o.silentSince(a.heardAt) && !o.w.machines[a.name].Disconnected
}

// basis is the release that a machine is known to run, or else one that has failed on it.
func (o *changeOracle) basis(a *agent) string {
	r := o.recordOf(a)
	if r.good.ReleaseUUID == "" && r.failure != nil {
		return r.failure.ReleaseUUID
	}
	return r.good.ReleaseUUID
}

// effect reports whether a change that has not reached a machine would alter it, and whether it would not render.
func (o *changeOracle) effect(a *agent, e *edit) (alters, unfit bool) {
	release := o.basis(a)
	if !o.placed(a) || a.heard.Observing || !o.admitted[[2]string{release, a.env}] {
		return false, false
	}
	before, wasErr := o.w.manifest(a, release, o.due(a, nil))
	after, err := o.w.manifest(a, release, o.due(a, e))
	if wasErr != nil {
		return err == nil, false
	}
	return err != nil || before != after, err != nil
}

// failing reports whether a machine is failing, and not on this change or one that it supersedes.
func (o *changeOracle) failing(a *agent, e *edit) bool {
	failure := o.recordOf(a).failure
	return failure != nil && !failure.takenBack && (failure.blamed == nil || failure.blamed != e && !o.w.supersedes(e, failure.blamed))
}

func (w *world) supersedes(e, old *edit) bool {
	return old.successor == e && slices.Contains(w.changes[e.number].Supersedes, old.number)
}

// trying reports whether a machine has been sent a change, and has not answered.
func (o *changeOracle) trying(a *agent, e *edit) bool {
	r := o.recordOf(a)
	return r.verdict == "" && r.works[r.sent] != nil && r.works[r.sent].trial == e
}

// chosen reports whether a wave has taken a machine.
func (o *changeOracle) chosen(a *agent, e *edit) bool {
	_, picked := o.recordOf(a).picked[e]
	return picked || o.trying(a, e) || o.recordOf(a).excused[e] || bucket(a.name, o.w.changes[e.number].UUID) < e.reached[[2]string{a.env, a.ring}]
}

func (o *changeOracle) sent(a *agent, d rollout.Decision) {
	if d.Action == rollout.Keep {
		return
	}
	r, release := o.recordOf(a), d.Work.ReleaseUUID
	var trial *edit
	if d.Work.ValuesHash != o.due(a, nil).hash() {
		i := slices.IndexFunc(o.edits, func(e *edit) bool { return e.staged() && d.Work.ValuesHash == o.due(a, e).hash() })
		if i < 0 {
			o.fail(1, "%s was sent %q, which is not %q with at most one change", a.name, d.Work.ValuesHash, o.due(a, nil).hash())
		}
		trial = o.edits[i]
		o.checkTrial(a, trial, d.Work)
	}
	if d.Action == rollout.Take {
		r.given = release
	}
	if d.Work == r.sent || d.Action == rollout.Stay && d.Work == r.good {
		return
	}
	o.checkNewWork(a, d, trial)
	work := &attempt{WorkID: d.Work, trial: trial, tried: trial, brings: release != r.good.ReleaseUUID}
	work.excused = work.brings || trial != nil && o.failing(a, trial)
	r.sent, r.verdict, r.works[d.Work] = d.Work, "", work
}

func (o *changeOracle) checkTrial(a *agent, e *edit, work protocol.WorkID) {
	r, env := o.recordOf(a), o.w.env(a.env)
	alters, unfit := o.effect(a, e)
	begun := r.works[r.sent] != nil && r.works[r.sent].trial == e
	switch {
	case e.status != protocol.ChangeRunning:
		o.fail(4, "%s was sent change %d, which is halted", a.name, e.number)
	case !e.entered[a.env] || o.w.changes[e.number].Cursor != env.UUID:
		o.fail(3, "%s was sent change %d, which is not in %s", a.name, e.number, a.env)
	case !alters:
		o.fail(2, "%s was sent change %d, which does not alter it", a.name, e.number)
	case unfit:
		o.seen["a release carries what the last cannot render"]++
	case work.ReleaseUUID != r.good.ReleaseUUID && (r.failure == nil || r.failure.ReleaseUUID != work.ReleaseUUID):
		o.fail(1, "%s carried change %d to %s", work.ReleaseUUID, e.number, a.name)
	case !begun && e.scope != secretScope && !inside(env.MaintenanceWindows, o.w.now):
		o.fail(8, "%s was sent change %d outside a window", a.name, e.number)
	case o.failing(a, e) || r.excused[e]:
		o.seen["a failing machine goes at once"]++
	case !o.chosen(a, e):
		o.fail(3, "%s was sent change %d before its wave", a.name, e.number)
	case !inside(env.MaintenanceWindows, o.w.now):
		o.seen["a secret outside the windows"]++
	}
}

func (o *changeOracle) checkNewWork(a *agent, d rollout.Decision, trial *edit) {
	r := o.recordOf(a)
	if o.w.ring(a.ring).MaxInFlight > 0 && o.w.machines[a.name].Slot == nil {
		o.fail(3, "%s was sent work without a slot", a.name)
	}
	// A value that an immediate change replaced must not come back, if the machine's good work uses it.
	var was given
	if r.good.ReleaseUUID != "" && !a.heard.Observing && !o.w.moved[a] {
		was, _ = o.w.manifest(a, r.good.ReleaseUUID, givenIn(r.good))
	}
	for _, e := range o.edits {
		for s, text := range e.values {
			at := slices.Index(was[:], e.earlier[s])
			if !e.immediate || e.status == protocol.ChangeUndone || e.earlier[s] == "" || at < 0 || o.due(a, nil)[at] != text {
				continue
			}
			if o.seen["no revert"]++; !d.NoRevert {
				o.fail(8, "%s may go back to %s, which change %d withdrew", a.name, e.earlier[s], e.number)
			}
		}
	}
	if d.NoRevert && !slices.ContainsFunc(o.edits, func(e *edit) bool { return e.immediate }) {
		o.fail(8, "%s may not revert, though no change was immediate", a.name)
	}
	if trial == nil && d.Work.ReleaseUUID != r.given && r.given != "" && d.Action == rollout.Stay {
		o.seen["values for the release that it fell back to"]++
	}
}

func (o *changeOracle) reported(a *agent, result protocol.Result) {
	r := o.recordOf(a)
	work := r.works[result.WorkID]
	if work == nil {
		return
	}
	if a.heardAt = o.w.now; result.Observed {
		return
	}
	failed := result.Pass.Outcome == protocol.OutcomeFailed
	work.brings = work.brings && (result.ReleaseUUID != r.good.ReleaseUUID || result.WorkID == r.good)
	if e := work.trial; e != nil && (e.staged() || e.successor != nil) {
		o.settle(r, work, failed)
	} else if failed && !work.brings {
		for _, e := range o.edits {
			e.mayHalt = e.mayHalt || e.immediate || e.has[a.env]
		}
	}
	if e := work.tried; e != nil {
		has := r.applied[e] || e.has[a.env] && (!r.late[e] || e.status == protocol.ChangeRunning)
		held := o.holds(a, e) && (e.staged() || e.successor != nil)
		work.takenBack = failed && !work.excused && !has && !held
	}
	if !failed {
		r.good = result.WorkID
	}
	if result.WorkID == r.sent {
		r.verdict = map[bool]string{true: "failed", false: "ok"}[failed]
	}
	if result.ReleaseUUID == r.given {
		if r.failure = nil; failed {
			r.failure = work
		}
	}
}

func (o *changeOracle) settle(r *record, work *attempt, failed bool) {
	switch e := work.trial; {
	case !failed && work.WorkID == r.sent:
		r.applied[e], r.failed[e], r.excused[e], r.first[e] = true, false, false, false
		delete(r.picked, e)
	case failed && !work.excused:
		r.applied[e], r.failed[e], work.blamed = false, true, e
		e.mustHalt = e.status == protocol.ChangeRunning
		delete(r.picked, e)
	case failed && !r.applied[e]:
		r.excused[e], r.failed[e], r.first[e] = true, false, false
		o.seen["a failure that does not count"]++
		delete(r.picked, e)
	}
}

// checkSecrets fails if a version of the secret is gone while a machine has it, for then nothing would redact it.
func (o *changeOracle) checkSecrets() {
	known := func(document revision.Document, text string) bool {
		return slices.ContainsFunc(append([]string{""}, envSlugs...), func(env string) bool { return slot{secretScope, env}.in(document) == text })
	}
	for _, a := range o.w.agents {
		for _, work := range []protocol.WorkID{a.enforced, a.good} {
			text := work.ValuesHash[strings.LastIndexByte(work.ValuesHash, ',')+1:]
			kept := text == "" || known(o.w.documents[secretScope], text)
			for _, c := range o.w.changes {
				kept = kept || c.Scope == secretScope && (known(c.Before, text) || known(c.After, text))
			}
			if !kept {
				o.w.tb.Fatalf("%s has the secret %s, which has been forgotten", a.name, text)
			}
		}
	}
}
