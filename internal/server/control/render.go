package control

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/server/render"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// valuesChanged drops all that is derived from the shared values, secrets and variables.
func (s *model) valuesChanged() {
	s.changesChanged()
	s.rules.AllValuesChanged()
}

// changesChanged drops all that is derived from the patches of changes.
func (s *model) changesChanged() {
	s.renderers = sync.OnceValue(func() *renderers { return &renderers{account: s.renderAccount(), stored: s.storedRevision()} })
	s.secretsChanged()
}

func (s *model) secretsChanged() { s.redactor = sync.OnceValue(s.newRedactor) }

func (s *model) renderAccount() render.Account {
	return render.Account{
		Name:   s.settings.Get().Name,
		Hash:   func(text []byte) string { return s.plane.config.Keys.Hash("values", text)[:32] },
		Unseal: s.unsealSecret,
	}
}

// renderers holds a render.Renderer for each view of one stored revision that is in use.
type renderers struct {
	account render.Account
	stored  *revision.Revision
	byView  sync.Map
}

func (r *renderers) through(view revision.View, key string) *render.Renderer {
	known, ok := r.byView.Load(key)
	if !ok {
		known, _ = r.byView.LoadOrStore(key, render.New(r.account, r.stored.Through(view)))
	}
	return known.(*render.Renderer)
}

// viewKeys tell a view from others by its overlays on the shared documents, and by those on the machine's own.
func viewKeys(view revision.View) (shared, own string) {
	var keys [2][]byte
	for _, o := range view {
		key := &keys[0]
		if o.Scope.Kind == revision.Machine {
			key = &keys[1]
		}
		*key = strconv.AppendBool(strconv.AppendInt(*key, o.Number, 10), o.Reverse)
	}
	return string(keys[0]), string(keys[1])
}

// renderJob holds all that a rendering needs, and nothing that changes. It can run after the lock is released.
type renderJob struct {
	renderer *render.Renderer
	machine  render.Machine
	release  render.Release
	memo     *render.Memo
	// memoSize is how many of the machine's renderings are worth remembering.
	memoSize int
}

func (s *model) renderJob(m *machine, r *storedRelease, view revision.View) renderJob {
	// Beside its views there are the release that a machine is due, and one in preview.
	job := renderJob{memo: m.memo, memoSize: s.rules.Views(&m.Machine) + 2, machine: render.Machine{
		UUID: m.UUID, Hostname: m.Hostname, Environment: m.Environment, Ring: m.Ring, MachineProfile: m.MachineProfile,
	}}
	shared, own := viewKeys(view)
	if job.renderer = s.renderers().through(view, shared); own != "" {
		job.machine.Variant, job.machine.MachineProfile = own, view.Of(documentOf(m)).Profile()
	}
	if r != nil {
		job.release = r.renderable
	}
	return job
}

func (j *renderJob) work() (protocol.Work, error) { return j.renderer.Work(&j.machine, j.release) }

func (j *renderJob) summary() (render.Summary, error) {
	return j.renderer.Summary(&j.machine, j.release, j.memo, j.memoSize)
}

// rendering answers the rollout rules.
func (s *model) rendering(of *rollout.Machine, releaseUUID string, view revision.View) (rollout.Rendering, error) {
	r := s.releases.Rows[releaseUUID]
	if r == nil {
		return rollout.Rendering{}, fmt.Errorf("there is no release %s", releaseUUID)
	}
	job := s.renderJob(s.machines.Rows[of.UUID], r, view)
	summary, err := job.summary()
	return rollout.Rendering{Hash: summary.ValuesHash, Manifest: summary.Manifest}, err
}

// MergedValues returns the values that a machine is given and the layer of each, with secrets masked, and what
// the changes that have not reached it would make of them.
func (s *Session) MergedValues(ctx context.Context, key string) (protocol.MergedValues, error) {
	var given renderJob
	var awaited []renderJob
	waiting, err := reading(ctx, s, func(s *model) ([]protocol.WaitingChange, error) {
		return get(s.machines, key, func(m *machine) []protocol.WaitingChange {
			now := s.plane.now()
			_, view := s.rules.Given(m.UUID, now)
			given = s.renderJob(m, nil, view)
			waiting := []protocol.WaitingChange{}
			for _, c := range s.rules.Awaited(m.UUID, now) {
				waiting = append(waiting, protocol.WaitingChange{Number: c.Number, Status: c.Status, Layer: c.Layer, Keys: c.KeyNames()})
				awaited = append(awaited, s.renderJob(m, nil, c.View))
			}
			return waiting
		})
	})
	if err != nil {
		return protocol.MergedValues{}, err
	}
	merged := given.renderer.Explain(&given.machine)
	for i, job := range awaited {
		waiting[i].Values = render.Altered(given.renderer, &given.machine, job.renderer, &job.machine)
	}
	merged.Waiting = waiting
	return merged, nil
}
