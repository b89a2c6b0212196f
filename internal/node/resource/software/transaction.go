package software

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// job is one package's share of a batch.
type job struct {
	change *resource.Change
	want   *manifest.Package
	// back is nil unless the job is an undo or prunes.
	back *restoring
	// had is how the batch found the package, and have is as of the last pick.
	had, have status
	// remark is a warning to report along with the change.
	remark string
	// answered means that debconf has been told something.
	answered bool
	// withdrawn are the questions that go back to their defaults.
	withdrawn []string
}

func (j *job) fail(err error) { j.change.Err = cmp.Or(j.change.Err, err) }

func (j *job) failed() bool { return j.change.Err != nil }

func (j *job) endsHeld() bool {
	hold, managed := j.have.wantsHold(j.want)
	if j.failed() || !managed {
		return j.had.held
	}
	return hold
}

func failAll(jobs []*job, err error) {
	for _, j := range jobs {
		j.fail(err)
	}
}

// each maps jobs to the arguments of a command.
func each(jobs []*job, argument func(*job) string) []string {
	arguments := make([]string, len(jobs))
	for i, j := range jobs {
		arguments[i] = argument(j)
	}
	return arguments
}

func nameOf(j *job) string { return j.want.Name }

// ApplyAll lifts the holds that are in the way, makes one transaction, and then sets the marks.
func (p *packages) ApplyAll(ctx context.Context, changes []*resource.Change) {
	jobs := make([]*job, len(changes))
	for i, change := range changes {
		jobs[i] = &job{change: change, want: change.Desired.(*manifest.Package)}
		if back, is := change.Detail.(*restoring); is {
			jobs[i].back, jobs[i].want, jobs[i].withdrawn = back, back.want, back.withdrawn
		}
	}
	p.batch = jobs
	failAll(jobs, p.awaitIdle(ctx))
	for _, j := range p.pick(ctx, jobs, func(*job) bool { return true }) {
		j.had = j.have
	}
	p.markWhere(ctx, markReleased, jobs, func(j *job) bool { return j.have.held && p.pending(j) })
	for _, j := range p.pick(ctx, jobs, func(j *job) bool { return !j.failed() }) {
		j.fail(p.giveAnswers(ctx, j))
	}
	p.moveAll(ctx, p.pick(ctx, jobs, p.pending))
	for _, j := range p.pick(ctx, jobs, func(j *job) bool { return j.answered && !j.failed() }) {
		j.fail(p.takeAnswers(ctx, j))
	}

	// A stop signal must not leave a hold lifted.
	ctx = context.WithoutCancel(ctx)
	p.markWhere(ctx, markRequested, jobs, func(j *job) bool { return j.have.unrequested && !j.want.Absent && !j.failed() && !j.endsUnrequested() })
	p.markWhere(ctx, markReleased, jobs, func(j *job) bool { return j.have.held && !j.endsHeld() })
	p.markWhere(ctx, markHeld, jobs, func(j *job) bool { return !j.have.held && j.have.installed() && j.endsHeld() })
	p.finishRestoring(ctx, jobs)
	for _, j := range jobs {
		j.change.Note(j.remark)
		if j.failed() && !j.answered && slices.Equal(j.had.versions, j.have.versions) {
			j.change.Err = resource.Untouched{Err: j.change.Err}
		}
	}
}

func (p *packages) pending(j *job) bool { return !j.failed() && p.mustMove(j.want, j.have) }

// pick looks at the packages again, and returns those that meet a condition.
func (p *packages) pick(ctx context.Context, jobs []*job, condition func(*job) bool) (picked []*job) {
	for _, j := range jobs {
		var err error
		if j.have, err = p.manager.find(context.WithoutCancel(ctx), j.want.Name); err != nil {
			j.fail(err)
		} else if condition(j) {
			picked = append(picked, j)
		}
	}
	return picked
}

func (p *packages) markWhere(ctx context.Context, mark mark, jobs []*job, condition func(*job) bool) {
	if jobs = p.pick(ctx, jobs, condition); jobs != nil {
		if err := p.manager.mark(ctx, mark, jobs); err != nil {
			failAll(p.pick(ctx, jobs, condition), err)
		}
	}
}

// move makes one transaction. If that fails, the database tells which jobs are left, whatever the
// tool said; they are tried again in halves until each failure has its own package.
func (p *packages) move(ctx context.Context, jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	err := p.transact(ctx, jobs)
	if along := p.goingToo(ctx, err); along != nil {
		err = p.transact(ctx, slices.Concat(jobs, along))
	}
	if err == nil {
		return
	}
	switch left := p.pick(ctx, jobs, p.pending); {
	case errors.Is(err, errLookAgain):
		p.move(ctx, left)
	case len(jobs) == 1 || !isRefusal(err):
		failAll(left, p.explain(err))
	case len(left) < len(jobs):
		p.move(ctx, left)
	default:
		p.move(ctx, left[:len(left)/2])
		p.move(ctx, p.pick(ctx, left[len(left)/2:], p.pending))
	}
}

func (p *packages) transact(ctx context.Context, jobs []*job) error {
	var install, remove []*job
	for _, j := range jobs {
		if j.want.Absent {
			remove = append(remove, j)
		} else {
			install = append(install, j)
		}
	}
	fixed := p.fixed(ctx)
	err := p.manager.transact(ctx, install, remove, fixed)
	if err == nil {
		failAll(install, p.checkFixed(ctx, fixed))
	}
	return err
}

// fixed lists the declared packages that are rightly absent or at their version, which a
// transaction for others must not undo.
func (p *packages) fixed(ctx context.Context) (fixed []*manifest.Package) {
	for _, want := range p.declared() {
		if !want.Absent && want.Version == "" {
			continue
		}
		if have, err := p.manager.find(ctx, want.Name); err == nil && !p.mustMove(want, have) {
			fixed = append(fixed, want)
		}
	}
	return fixed
}

// checkFixed has the last word where a manager cannot be told to leave a package alone. Those resources have been
// reported as converged by now.
func (p *packages) checkFixed(ctx context.Context, fixed []*manifest.Package) error {
	for _, want := range fixed {
		if have, err := p.manager.find(context.WithoutCancel(ctx), want.Name); err == nil && have.broken == "" && p.mustMove(want, have) {
			return fmt.Errorf("the transaction also changed %s, which is no longer as declared", want.Name)
		}
	}
	return nil
}

// declared lists the manifest's packages that are fit to be handed to a tool.
func (t *tools) declared() (wants []*manifest.Package) {
	for _, r := range t.Manifest.Resources {
		if want, is := r.Desired.(*manifest.Package); is && r.Err == nil && checkPackage(want) == nil {
			wants = append(wants, want)
		}
	}
	return wants
}

// errLookAgain asks for a new transaction with the jobs that are left. Whoever returns it has failed
// a job, or has done something that happens once a pass.
var errLookAgain = errors.New("look again")

// refusal is Kedge's own objection to a transaction.
type refusal string

func (r refusal) Error() string { return string(r) }

// isRefusal reports whether fewer packages might fare better. After a timeout or a stop signal they would not.
func isRefusal(err error) bool {
	_, byTool := errors.AsType[*host.ExitError](err)
	_, byKedge := errors.AsType[refusal](err)
	return byTool || byKedge || errors.Is(err, errDowngrade)
}

// installThenRemove serves managers that take two commands. Installing goes first, so that a
// replacement is there for what depends on it, and again last if what was removed stood in its way.
func installThenRemove(install, remove []*job, installAll, removeAll func() error) error {
	switch {
	case len(remove) == 0:
		return installAll()
	case len(install) == 0:
		return removeAll()
	}
	installErr := installAll()
	if installErr != nil && !isRefusal(installErr) {
		return installErr
	}
	if err := removeAll(); err != nil || installErr == nil {
		return err
	}
	return installAll()
}
