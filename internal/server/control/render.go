package control

import (
	"context"
	"fmt"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/server/render"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// valuesChanged drops all that is derived from the shared values, secrets and variables.
func (s *model) valuesChanged() {
	s.epoch++
	s.renderer = sync.OnceValue(func() *render.Renderer { return render.New(s.renderAccount(), s.storedRevision()) })
	s.redactor = sync.OnceValue(s.newRedactor)
	s.rules.AllValuesChanged()
}

func (s *model) storedRevision() *revision.Revision {
	account := s.settings.Get()
	documents := map[revision.Scope]revision.Document{{Kind: revision.Account}: revision.OfAccount(account.ConfigValues, account.ConfigListMerge)}
	add := func(kind revision.Kind, name string, document revision.Document) {
		documents[revision.Scope{Kind: kind, Name: name}] = document
	}
	for _, env := range s.environments.Rows {
		add(revision.Environment, env.Slug, revision.OfLayer(env.ConfigValues))
	}
	for _, ring := range s.rings.Rows {
		add(revision.Ring, ring.Slug, revision.OfLayer(ring.ConfigValues))
	}
	for _, role := range s.roles.Rows {
		add(revision.Role, role.Name, revision.OfRole(role.ConfigValues, role.MergePriority))
	}
	for _, variable := range s.variables.Rows {
		add(revision.Variable, variable.Name, revision.OfVariable(variable.Value))
	}
	for _, secret := range s.secrets.Rows {
		add(revision.Secret, secret.Name, revision.OfSecret(map[string]revision.Version{"": {Sealed: secret.Sealed[0]}}))
	}
	return revision.New(documents)
}

func (s *model) renderAccount() render.Account {
	return render.Account{
		Name:   s.settings.Get().Name,
		Hash:   func(text []byte) string { return s.plane.config.Keys.Hash("values", text)[:32] },
		Unseal: s.unsealSecret,
	}
}

// renderJob holds all that a rendering needs, and nothing that changes. It can run after the lock is released.
type renderJob struct {
	renderer *render.Renderer
	machine  render.Machine
	release  render.Release
	memo     *render.Memo
}

func (s *model) renderJob(m *machine, r *storedRelease) renderJob {
	job := renderJob{renderer: s.renderer(), memo: m.memo, machine: render.Machine{
		UUID: m.UUID, Hostname: m.Hostname, Environment: m.Environment, Ring: m.Ring, MachineProfile: m.MachineProfile,
	}}
	if r != nil {
		job.release = r.renderable
	}
	return job
}

func (j *renderJob) work() (protocol.Work, error) { return j.renderer.Work(&j.machine, j.release) }

func (j *renderJob) summary() (render.Summary, error) {
	return j.renderer.Summary(&j.machine, j.release, j.memo)
}

// valuesHash answers the rollout rules.
func (s *model) valuesHash(of *rollout.Machine, releaseUUID string) (string, error) {
	r := s.releases.Rows[releaseUUID]
	if r == nil {
		return "", fmt.Errorf("there is no release %s", releaseUUID)
	}
	job := s.renderJob(s.machines.Rows[of.UUID], r)
	summary, err := job.summary()
	return summary.ValuesHash, err
}

// MergedValues returns a machine's values and the layer of each, with secrets masked.
func (s *Session) MergedValues(ctx context.Context, key string) (protocol.MergedValues, error) {
	job, err := reading(ctx, s, func(s *model) (renderJob, error) {
		return get(s.machines, key, func(m *machine) renderJob { return s.renderJob(m, nil) })
	})
	if err != nil {
		return protocol.MergedValues{}, err
	}
	return job.renderer.Explain(&job.machine), nil
}
