package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

const probationTime = 10 * time.Second

// undoer is a scripted engine with a journal, which notes its undos and commits among the passes.
// Words in a release's version choose what the release does:
//
//	service   starts a service, so it has a probation
//	dies      has that service die after four seconds
//	unwell    fails a Check that was failing before
//	firewall  drops new connections
//	sticky    makes a change that cannot be undone, and the firewall stays too
//	self      restarts the agent
type undoer struct {
	*script

	lock sync.Mutex
	// before is what the machine had when the journal began, or nil when that is empty.
	before *string
	stuck  bool
	// options and previous are those of the last pass.
	options  engine.Options
	previous *protocol.Work
	// undoing, if set, runs at the start of each undo, which its error ends.
	undoing func(context.Context) error
	restart func() error
	// probe, if set, makes the probes of the Check, which repeats every 30 seconds.
	probe func(context.Context) error
}

func inUndoTimeline(t *testing.T, test func(*testing.T, *timeline, *undoer)) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		u := &undoer{script: tl.script}
		tl.config.Engines[protocol.EngineNative] = u
		tl.plane.edit(func(s *planeState) { s.filtered = func() bool { return u.has("firewall") } })
		test(t, tl, u)
	})
}

func (u *undoer) edit(change func()) {
	u.lock.Lock()
	defer u.lock.Unlock()
	change()
}

func (u *undoer) machine() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.applied
}

func (u *undoer) has(word string) (found bool) {
	u.edit(func() { found = u.stuck && word == "firewall" })
	return found || strings.Contains(u.machine(), word)
}

func (u *undoer) note(what string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.runs, u.times = append(u.runs, what), append(u.times, time.Now())
}

func (u *undoer) Load(ctx context.Context, input engine.Input) (engine.Program, error) {
	program, err := u.script.Load(ctx, input)
	return journaled{scripted: program.(scripted), engine: u}, err
}

func (u *undoer) Recorded(engine.Journal) (recorded engine.Recorded, _ error) {
	u.edit(func() { recorded.Changed = u.before != nil && *u.before != u.machine() })
	recorded.RestartSelf = recorded.Changed && u.has("self")
	return recorded, nil
}

func (u *undoer) Undo(ctx context.Context, _ engine.Journal, options engine.UndoOptions) (undone engine.Undone, _ error) {
	u.note(map[bool]string{false: "undo", true: "undo downgrade"}[options.Downgrade])
	var undoing func(context.Context) error
	if u.edit(func() { undoing = u.undoing }); undoing != nil {
		if err := undoing(ctx); err != nil {
			return undone, err
		}
	}
	u.edit(func() {
		was := u.machine()
		if strings.Contains(was, "sticky") {
			undone.Remnants = []protocol.Remnant{{Ref: "Exec[migrate]", Reason: "it has no undo, and ran with hunter2"}}
			u.stuck = strings.Contains(was, "firewall")
		}
		if u.before != nil {
			u.mu.Lock()
			u.applied, u.before = *u.before, nil
			u.mu.Unlock()
		}
	})
	return undone, nil
}

// Commit is noted only when it makes a failed or unfinished release final.
func (u *undoer) Commit(engine.Journal) error {
	u.edit(func() {
		if was := u.machine(); u.before != nil && !strings.HasPrefix(was, "v") {
			u.note("commit")
		}
		u.before = nil
	})
	return nil
}

func (u *undoer) RestartSelf(context.Context) error {
	u.note("restart")
	if u.restart == nil {
		return errors.New("it runs in no service")
	}
	return u.restart()
}

type journaled struct {
	scripted
	engine *undoer
}

const checkRef = "Check[up]"

func (p journaled) Targets() (targets []engine.Target) {
	p.engine.edit(func() {
		if p.engine.probe != nil {
			targets = []engine.Target{{Ref: checkRef, Every: 30 * time.Second}}
		}
	})
	return targets
}

var _ engine.Watchable = journaled{}

func (journaled) Alters(engine.Program, []string) []string { return nil }

func (p journaled) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	u, check := p.engine, protocol.Unit{Ref: checkRef, Action: protocol.ActionNone, State: protocol.UnitConverged}
	if options.Plan && options.NoExecution && !options.New {
		return passOf(check), nil // the look for drift before new work, which finds none
	}
	if len(options.Only) > 0 {
		var probe func(context.Context) error
		u.edit(func() { probe = u.probe })
		if err := probe(ctx); err != nil {
			check.State, check.Reason = protocol.UnitFailed, err.Error()
		}
		return passOf(check), nil
	}
	u.edit(func() {
		u.options, u.previous = options, p.input.Previous
		if options.Journal != "" && u.before == nil {
			u.before = new(u.machine())
		}
	})
	pass, err := p.scripted.Run(ctx, options)
	if strings.Contains(p.version, "unwell") {
		check.State, check.Reason, check.FailedBefore = protocol.UnitFailed, "no answer", true
	}
	pass = passOf(append(pass.Resources, check)...)
	pass.Leftovers = []protocol.Leftover{{Ref: "File[old]", Reason: "it stays"}, {Ref: "File[" + p.version + "]", Reason: "it would stay", New: true}}
	return pass, err
}

func (p journaled) Probation(ctx context.Context, _ engine.Options) ([]protocol.Unit, error) {
	var failed []protocol.Unit
	wait := time.Duration(0)
	if strings.Contains(p.version, "dies") {
		wait, failed = 4*time.Second, []protocol.Unit{{Ref: "app", Action: protocol.ActionNone, State: protocol.UnitFailed, Reason: "it died"}}
	} else if strings.Contains(p.version, "service") {
		wait = probationTime
	}
	select {
	case <-time.After(wait):
		return failed, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
