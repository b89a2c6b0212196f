package rollout_test

import (
	"cmp"
	"crypto/sha256"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// oracle keeps its own account of what was sent and reported, and fails the test when the Fleet does
// something that this account does not justify. It takes the Fleet's word only for that a start, a pass, a
// halt or a retirement happened, and then checks that it was allowed to.
type oracle struct {
	w       *world
	seen    map[string]int
	starts  int
	current string // the release last started
	runs    map[string]*run
	ledgers map[*agent]*ledger
	// ticked is how far the ladder's clock has been brought.
	ticked time.Time
}

// run is the history of one release.
type run struct {
	number    int
	automatic int
	// These are by environment UUID. admitted and cleared outlive a reset; cleared holds the run's number.
	admitted, approved map[string]bool
	cleared            map[string]int
	halted             map[string]bool
	reached            map[[2]string]int
	// began has the rings that have come after others, with the ladder's clock at that moment.
	began map[[2]string]time.Duration

	cursor   string
	entered  bool
	windows  []protocol.Window
	elapsed  time.Duration
	healthy  time.Time // since when nothing has failed in the cursor's environment
	finished bool
}

// ledger is the history of one machine.
type ledger struct {
	env, ring string
	// sent is the last new work, and succeeded when it first did so in a row.
	sent      protocol.WorkID
	succeeded time.Time
	offered   map[protocol.WorkID]bool
	applied   protocol.WorkID
	// retry means that the machine owes a pass under a new generation.
	retry bool
	// given is the last release that it could pull, in run givenRun or later, and last in run offeredRun.
	given                string
	givenRun, offeredRun int
	// tried is the release of the last result for a given release, failed its verdict and failedAt its generation.
	tried    string
	failed   bool
	failedAt int64
	// brought has the work that was sent before its release had applied, and charged says that the result was for such.
	brought map[protocol.WorkID]bool
	charged bool
	// latched is whether that result said that the agent has given up.
	latched             bool
	inFlight            bool
	told                rollout.Decision
	retired             bool
	electedIn, pickedIn int
}

// failing reports whether the machine has failed on a release and has not been asked to try again since.
func (l *ledger) failing(release string) bool {
	return l.failed && l.charged && l.tried == release && !l.retry && l.failedAt == l.sent.Generation
}

func newOracle(w *world, seen map[string]int) *oracle {
	return &oracle{w: w, seen: seen, runs: map[string]*run{}, ledgers: map[*agent]*ledger{}}
}

func (o *oracle) fail(format string, args ...any) { o.w.tb.Fatalf(format, args...) }

func (o *oracle) ledgerOf(a *agent) *ledger {
	if o.ledgers[a] == nil {
		o.ledgers[a] = &ledger{offered: map[protocol.WorkID]bool{}, brought: map[protocol.WorkID]bool{}}
	}
	return o.ledgers[a]
}

func (o *oracle) placed(a *agent) bool { return o.w.env(a.env) != nil && o.w.ring(a.ring) != nil }

func (o *oracle) isPaused(a *agent) bool {
	return a.paused || a.heard.LocalPause || o.w.env(a.env).ConfigPaused || o.w.ring(a.ring).ConfigPaused
}

func (o *oracle) isRunning(release string) bool {
	return release != "" && release == o.current && !o.runs[release].finished
}

func (o *oracle) silent(a *agent) bool {
	return o.w.now.Sub(a.heardAt) >= 10*time.Minute && o.w.now.Sub(o.w.upSince) >= 10*time.Minute
}

func (o *oracle) hasApplied(a *agent, release string) bool {
	l := o.ledgerOf(a)
	return l.sent.ReleaseUUID == release && !l.succeeded.IsZero() && !l.retry && !a.missingSecret && l.sent.ValuesHash == o.w.hash(a)
}

func bucket(machine, release string) int {
	sum := sha256.Sum256([]byte(machine + ":" + release))
	n := new(big.Int).SetBytes(sum[:8])
	return int(n.Mod(n, big.NewInt(100)).Int64())
}

// tick divides every window's start and end, and every change of the clocks.
const tick = 30 * time.Minute

var zones = sync.OnceValue(func() map[string]*time.Location {
	zones := map[string]*time.Location{}
	for _, name := range []string{"", "Europe/London", "America/New_York"} {
		zones[name], _ = time.LoadLocation(name)
	}
	return zones
})

// inside compares the wall clock as text.
func inside(windows []protocol.Window, at time.Time) bool {
	for _, w := range windows {
		local := at.In(zones()[w.Timezone])
		on := func(daysAgo int) bool {
			name := ((local.Weekday() + 7 - time.Weekday(daysAgo)) % 7).String()
			return len(w.Days) == 0 || slices.ContainsFunc(w.Days, func(day string) bool { return strings.EqualFold(day[:3], name[:3]) })
		}
		wall := local.Format("15:04")
		if wraps := w.End <= w.Start; on(0) && wall >= w.Start && (wraps || wall < w.End) || wraps && on(1) && wall < w.End {
			return true
		}
	}
	return len(windows) == 0
}

// runClock brings the ladder's clock up to the present, a tick at a time.
func (o *oracle) runClock() {
	r := o.runs[o.current]
	for at := o.ticked; o.isRunning(o.current) && r.entered && at.Before(o.w.now); {
		next := at.Truncate(tick).Add(tick)
		if next.After(o.w.now) || len(r.windows) == 0 {
			next = o.w.now
		}
		if inside(r.windows, at) {
			r.elapsed += next.Sub(at)
			if len(r.windows) > 0 && at.In(zones()[r.windows[0].Timezone]).IsDST() != next.In(zones()[r.windows[0].Timezone]).IsDST() {
				o.seen["ladder across daylight saving"]++
			}
		}
		at = next
	}
	o.ticked = o.w.now
}

// follow puts the cursor on the lowest environment that the run has not passed.
func (o *oracle) follow(r *run) {
	var env *protocol.Environment
	for i := range o.w.envs {
		if next := &o.w.envs[i]; r.cleared[next.UUID] != r.number &&
			(env == nil || cmp.Or(next.PromotionOrder-env.PromotionOrder, strings.Compare(next.Slug, env.Slug)) < 0) {
			env = next
		}
	}
	if env == nil {
		return
	}
	if r.cursor != env.UUID {
		r.cursor, r.entered = env.UUID, false
	}
	if !r.entered && (!env.RequiresApproval || r.approved[env.UUID]) && len(r.halted) == 0 {
		r.entered, r.elapsed, r.healthy, r.admitted[env.UUID] = true, 0, o.w.now, true
	}
	r.windows = env.MaintenanceWindows
	for _, ring := range o.w.rings {
		if r.entered && !r.halted[ring.Slug] {
			o.followRing(r, env, &ring)
		}
	}
}

func (o *oracle) committed(changes rollout.Changes) {
	o.runClock()
	for _, a := range o.w.agents {
		l := o.ledgerOf(a)
		if l.env != a.env || l.ring != a.ring {
			l.env, l.ring, l.inFlight, l.electedIn, l.pickedIn = a.env, a.ring, false, 0, 0
		}
		l.inFlight = l.inFlight && o.placed(a) && o.w.ring(a.ring).MaxInFlight > 0 && !o.settled(a)
	}
	if o.isRunning(o.current) && !slices.ContainsFunc(changes.Events, o.endsAtOnce) {
		o.follow(o.runs[o.current])
	}
	for _, event := range changes.Events {
		o.seen[string(event.Kind)]++
		o.event(event)
	}
	if r := o.runs[o.current]; o.isRunning(o.current) {
		o.checkRunning(r)
		o.checkOpenings(r)
	}
	for _, a := range o.w.agents {
		o.checkWoken(a, changes)
	}
}

// endsAtOnce picks the events that come from a request, before the Fleet has looked at the time.
func (o *oracle) endsAtOnce(event rollout.Event) bool {
	return event.Kind == rollout.EventSuperseded || event.Kind == rollout.EventCancelled
}

func (o *oracle) settled(a *agent) bool {
	at := o.ledgerOf(a).succeeded
	return !at.IsZero() && o.w.now.Sub(at).Seconds() >= float64(o.w.ring(a.ring).MinSettleSeconds)
}

func (o *oracle) event(event rollout.Event) {
	r := o.runs[event.ReleaseUUID]
	switch event.Kind {
	case rollout.EventStarted:
		o.started(event)
	case rollout.EventPromoted:
		o.checkPass(event.ReleaseUUID)
		o.follow(r)
	case rollout.EventCompleted:
		// Deleting the last environment that was left completes a rollout too.
		if find(o.w.envs, func(env *protocol.Environment) bool { return env.UUID == r.cursor }) != nil {
			o.checkPass(event.ReleaseUUID)
		}
		if len(r.halted) > 0 {
			o.fail("%s completed with a halted ring", event.ReleaseUUID)
		}
		for _, env := range o.w.envs {
			if r.cleared[env.UUID] != r.number && r.automatic != 1 {
				o.fail("%s completed without passing %s", event.ReleaseUUID, env.Slug)
			}
		}
		r.finished = true
	case rollout.EventHalted, rollout.EventCancelled, rollout.EventSuperseded:
		r.finished = true
	case rollout.EventRingHalted:
		if r.halted[event.Ring] = true; strings.Contains(event.Text, "of a wave") {
			o.checkWaveHalt(event)
		} else if !strings.Contains(event.Text, "held a slot") && !o.breached(event.ReleaseUUID, event.Environment, event.Ring) {
			o.fail("halted below the threshold: %s", event.Text)
		}
	case rollout.EventRetired:
		a := o.w.agent(event.MachineUUID)
		l := o.ledgerOf(a)
		if l.retired = true; !a.ephemeral || !o.silent(a) || l.inFlight || o.isRunning(l.given) || l.failed && !o.isRunning(o.current) {
			o.fail("%s was retired too readily", a.name)
		}
	case rollout.EventRejoined:
		o.ledgerOf(o.w.agent(event.MachineUUID)).retired = false
	}
}

func (o *oracle) started(event rollout.Event) {
	release := event.ReleaseUUID
	r := o.runs[release]
	if r == nil {
		r = &run{admitted: map[string]bool{}, cleared: map[string]int{}}
		o.runs[release] = r
	}
	if o.isRunning(o.current) && o.current != release || o.w.release(release).Yanked {
		o.fail("%s started beside a running rollout, or yanked", release)
	}
	if strings.Contains(event.Text, "automatically") {
		o.seen["automatic start"]++
		older := slices.IndexFunc(o.w.releases, func(r protocol.Release) bool { return r.UUID == release }) <
			slices.IndexFunc(o.w.releases, func(r protocol.Release) bool { return r.UUID == o.current })
		if r.automatic++; r.automatic > 2 || older || o.isRunning(o.current) {
			o.fail("automation should not have started %s", release)
		}
	}
	o.starts++
	o.current, r.number, r.finished, r.cursor = release, o.starts, false, ""
	r.approved, r.halted, r.reached = map[string]bool{}, map[string]bool{}, map[[2]string]int{}
	r.began = map[[2]string]time.Duration{}
	for _, l := range o.ledgers {
		if l.failed && l.tried == release {
			l.retry = true
		}
	}
	o.follow(r)
}

// checkPass checks every gate of the environment that a release has just left.
func (o *oracle) checkPass(release string) {
	r := o.runs[release]
	env := find(o.w.envs, func(env *protocol.Environment) bool { return env.UUID == r.cursor })
	var members, proven, excused int
	for _, a := range o.w.agents {
		l := o.ledgerOf(a)
		if a.env != env.Slug || !o.placed(a) || l.retired {
			continue
		}
		switch members++; {
		case l.inFlight && !l.succeeded.IsZero():
			o.fail("%s passed %s while %s was settling", release, env.Slug, a.name)
		case o.isPaused(a) && l.applied.ReleaseUUID == release && !l.failed:
		case !o.isPaused(a) && o.hasApplied(a, release):
			proven++
		case o.silent(a) && l.given != release && !o.isPaused(a):
			excused++
		default:
			o.fail("%s passed %s before %s had applied it", release, env.Slug, a.name)
		}
	}
	switch {
	case !r.entered || len(r.halted) > 0:
		o.fail("%s passed %s without approval, or with a halted ring", release, env.Slug)
	case proven == 0:
		o.fail("%s passed %s untested", release, env.Slug)
	case excused*100 > members*env.OfflineTolerancePct:
		o.fail("%s passed %s without %d of %d machines", release, env.Slug, excused, members)
	case o.w.now.Sub(r.healthy).Seconds() < float64(env.SoakSeconds):
		o.fail("%s passed %s before its soak was over", release, env.Slug)
	}
	r.cleared[env.UUID] = r.number
}

func (o *oracle) breached(release, env, slug string) bool {
	var members, failing, latched int
	for _, a := range o.w.agents {
		if l := o.ledgerOf(a); a.env == env && a.ring == slug && !l.retired {
			members++
			if l.failing(release) {
				failing++
			}
			if l.failing(release) && l.latched {
				latched++
			}
		}
	}
	ring := o.w.ring(slug)
	if ring.FailureCountThreshold > failing && latched == members {
		o.seen["halted on latched machines"]++
	}
	return ring.FailureCountThreshold > 0 && (failing >= ring.FailureCountThreshold || latched == members ||
		ring.FailurePctThreshold > 0 && failing >= 2 && failing*100 >= members*ring.FailurePctThreshold)
}

func (o *oracle) checkRunning(r *run) {
	if o.w.release(o.current).Yanked {
		o.fail("the rollout of yanked %s still runs", o.current)
	}
	for _, a := range o.w.agents {
		if o.ledgerOf(a).failing(o.current) && o.placed(a) && !r.halted[a.ring] && o.serves(r, o.w.env(a.env)) && o.breached(o.current, a.env, a.ring) {
			o.fail("ring %s is past its threshold in %s, and not halted", a.ring, a.env)
		}
	}
}

// serves reports whether the run is in an environment or has passed it.
func (o *oracle) serves(r *run, env *protocol.Environment) bool {
	return r.cleared[env.UUID] == r.number || r.entered && r.cursor == env.UUID
}
