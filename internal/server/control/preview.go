package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/store"
)

const (
	defaultPreviewSeconds = 120
	maxPreviewSeconds     = 3600
	keptPreviews          = 20
)

// preview is a stored preview. Its answers have a table of their own.
type preview struct {
	protocol.Preview
	// Asked maps the UUID of each machine in scope, other than the paused ones, to its hostname.
	Asked map[string]string `json:"asked"`
	// Edit is set while the preview of an edit runs.
	Edit *previewedEdit `json:"edit,omitempty"`
}

// header is the preview without what grows with the fleet.
func (p *preview) header() protocol.Preview {
	header := p.Preview
	header.Groups, header.Silent, header.Paused = []protocol.PreviewGroup{}, []string{}, []string{}
	return header
}

func newestPreviewFirst(a, b *preview) int {
	return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(a.UUID, b.UUID))
}

func (s *model) previewReplaced(old, row *preview) {
	s.secretsChanged()
	if row != nil && row.Status == protocol.PreviewRunning {
		s.preview, s.wakeAll = row, true
	} else if old != nil && s.preview == old {
		s.preview = nil
	}
}

// StartPreview has the machines plan a release against their real state.
func (s *Session) StartPreview(ctx context.Context, releaseKey string, request protocol.PreviewRequest) (protocol.Preview, error) {
	return writing(ctx, s, func(c *txn) (protocol.Preview, error) {
		r, err := c.findRelease(releaseKey)
		if err != nil {
			return protocol.Preview{}, err
		}
		if err := c.checkPreview(r, request); err != nil {
			return protocol.Preview{}, err
		}
		p := c.newPreview(request)
		p.ReleaseUUID, p.Version = r.UUID, r.Version
		return c.startPreview(p, func(m *machine) (asked bool, cause error) {
			if asked = m.placed() && !m.Retired && unsetOr(p.EnvironmentSlug, m.Environment); asked && !c.paused(m) {
				job, _ := c.previewJob(p, m)
				_, cause = job.summary()
			}
			return asked, cause
		})
	})
}

func (c *txn) newPreview(request protocol.PreviewRequest) *preview {
	return &preview{Asked: map[string]string{}, Preview: protocol.Preview{
		UUID: uuid.NewString(), EnvironmentSlug: request.EnvironmentSlug, AllowExecution: request.AllowExecution,
		Status: protocol.PreviewRunning, CreatedAt: c.now, Paused: []string{},
		Deadline: c.now.Add(time.Duration(cmp.Or(request.TimeoutSeconds, defaultPreviewSeconds)) * time.Second),
	}}
}

// startPreview takes a function that says whether a machine is in scope and, if so, why its values do not render.
func (c *txn) startPreview(p *preview, inScope func(*machine) (bool, error)) (protocol.Preview, error) {
	if running := c.preview; running != nil {
		return protocol.Preview{}, conflict("a preview of %s is still running, until %s at the latest", running.Subject(), running.Deadline.Format(time.RFC3339))
	}
	if err := cmp.Or(c.ask(p, inScope), c.prunePreviews()); err != nil {
		return protocol.Preview{}, err
	}
	c.previews.Put(c, p)
	return p.header(), c.log("preview.started", p.UUID, "A preview of %s was started.", p.Subject())
}

func checkExecution(engine protocol.Engine, allowed bool) error {
	if engine != protocol.EngineNative && !allowed {
		return invalid("allow_execution: the engine %s runs a release's code even in test mode, so its previews need this", engine)
	}
	return nil
}

func (s *model) checkPreview(r *storedRelease, request protocol.PreviewRequest) error {
	switch {
	case r.Yanked:
		return invalid("%s is yanked, so no machine may pull it", r.Version)
	case request.TimeoutSeconds < 0 || request.TimeoutSeconds > maxPreviewSeconds:
		return invalid("timeout_seconds: it must be from 1 to %d", maxPreviewSeconds)
	}
	return cmp.Or(checkExecution(r.Engine, request.AllowExecution), s.environments.CheckName("environment_slug", request.EnvironmentSlug))
}

// ask picks a preview's machines, and answers for those whose values do not render.
func (c *txn) ask(p *preview, inScope func(*machine) (bool, error)) error {
	for _, m := range c.machines.Rows {
		asked, cause := inScope(m)
		if !asked {
			continue
		}
		p.Machines++
		if c.paused(m) {
			p.Paused = append(p.Paused, m.Hostname)
			continue
		}
		p.Asked[m.UUID] = m.Hostname
		if cause != nil {
			if err := c.answer(p, m, protocol.FailedPass(m.Hostname, "values", cause).Resources); err != nil {
				return err
			}
		}
	}
	slices.Sort(p.Paused)
	return nil
}

func (c *txn) prunePreviews() error {
	previews := slices.SortedFunc(maps.Values(c.previews.Rows), newestPreviewFirst)
	for _, old := range previews[min(len(previews), keptPreviews-1):] {
		c.previews.Remove(c, old)
		if err := c.tx.DeletePreviewAnswers(old.UUID); err != nil {
			return err
		}
	}
	return nil
}

// previewJob renders what a machine is to plan. ok is false if it may not pull the release.
func (s *model) previewJob(p *preview, m *machine) (job renderJob, ok bool) {
	if p.Edit != nil {
		_, job, ok = p.Edit.jobs(s, m)
		return job, ok && checkExecution(job.release.Engine, p.AllowExecution) == nil
	}
	r := s.releases.Rows[p.ReleaseUUID]
	return s.renderJob(m, r, s.rules.Settled(&m.Machine)), !r.Yanked
}

// previewAsking returns the UUID of the preview that a machine should answer now, or "".
func (s *model) previewAsking(m *machine) string {
	p := s.preview
	if p == nil || p.Asked[m.UUID] == "" || m.Previewed == p.UUID || s.paused(m) || !unsetOr(p.EnvironmentSlug, m.Environment) {
		return ""
	}
	job, ok := s.previewJob(p, m)
	if !ok {
		return ""
	}
	if _, err := job.summary(); err != nil {
		return ""
	}
	return p.UUID
}

// previewOrder returns a function that needs no lock, or nil if the machine is not being asked.
func (s *model) previewOrder(m *machine) func() (*protocol.PreviewOrder, error) {
	if s.previewAsking(m) == "" {
		return nil
	}
	p := s.preview
	job, _ := s.previewJob(p, m)
	return func() (*protocol.PreviewOrder, error) {
		work, err := job.work()
		if err != nil {
			return nil, err
		}
		pull, err := s.plane.registry.Pull(s.uuid, work.Artifact.SHA256, p.Deadline)
		return &protocol.PreviewOrder{UUID: p.UUID, Work: work, Pull: pull, AllowExecution: p.AllowExecution}, err
	}
}

// AnswerPreview stores a machine's plan. One that comes too late is dropped.
func (a Agent) AnswerPreview(ctx context.Context, answer protocol.PreviewAnswer) error {
	if err := checkUnits(len(answer.Units)); err != nil {
		return err
	}
	err := a.read(ctx, func(s *model, _ *machine) error {
		s.redactor().Units(answer.Units)
		return nil
	})
	if err != nil {
		return err
	}
	return a.write(ctx, func(c *txn, m *machine) error {
		if p := c.preview; p != nil && p.UUID == answer.UUID && p.Asked[m.UUID] != "" {
			return c.answer(p, m, answer.Units)
		}
		return nil
	})
}

func (c *txn) answer(p *preview, m *machine, units []protocol.Unit) error {
	for i := range units {
		units[i].DurationMS = 0 // so that equal plans are equal bytes
	}
	m.Previewed = p.UUID
	c.machines.Save(c, m)
	return c.tx.AddPreviewAnswer(p.UUID, m.UUID, units)
}

// previewOver reports whether the running preview has nobody left to wait for.
func (s *model) previewOver(now time.Time) bool {
	if s.preview == nil {
		return false
	}
	for id := range s.preview.Asked {
		if m := s.machines.Rows[id]; m != nil && m.online(now) && s.previewAsking(m) != "" {
			return !now.Before(s.preview.Deadline)
		}
	}
	return true
}

func (c *txn) finishPreview() error {
	if !c.previewOver(c.now) {
		return nil
	}
	p := c.previews.Edit(c, c.preview, func(p *preview) { p.Status, p.Edit = protocol.PreviewDone, nil })
	return c.log("preview.done", p.UUID, "The preview of %s is done.", p.Subject())
}

// Previews lists previews, newest first and without their answers. Search looks in versions and layers.
func (s *Session) Previews(ctx context.Context, query Query) (List[protocol.Preview], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Preview], error) {
		return list(s.previews, query, func(p *preview) bool { return query.matches(p.Version, p.Layer) }, newestPreviewFirst, (*preview).header), nil
	})
}

// Preview folds the answers so far into one review.
func (s *Session) Preview(ctx context.Context, id string) (protocol.Preview, error) {
	p, err := reading(ctx, s, func(s *model) (*preview, error) { return s.previews.Find(id) })
	if err != nil {
		return protocol.Preview{}, err
	}
	answers, err := s.store().PreviewAnswers(ctx, p.UUID)
	return p.fold(answers), err
}

func (p *preview) fold(answers []*store.SharedAnswer) protocol.Preview {
	type effect struct {
		ref, reason, diff, triggers string
		action                      protocol.Action
		state                       protocol.UnitState
	}
	review, silent := p.Preview, maps.Clone(p.Asked)
	review.Groups = []protocol.PreviewGroup{}
	index := map[effect]int{}
	for _, answer := range answers {
		var hostnames []string
		for _, id := range answer.Machines {
			hostnames = addHostname(hostnames, p.Asked[id])
			delete(silent, id)
		}
		review.Answered += len(answer.Machines)
		affected := false
		for _, unit := range answer.Units {
			key := effect{unit.Ref, unit.Reason, unit.Diff, strings.Join(unit.Triggers, "\n"), unit.Action, unit.State}
			if _, known := index[key]; !known {
				index[key] = len(review.Groups)
				review.Groups = append(review.Groups, protocol.PreviewGroup{
					Ref: unit.Ref, Action: unit.Action, State: unit.State, Reason: unit.Reason, Diff: unit.Diff,
					Triggers: append([]string{}, unit.Triggers...),
				})
			}
			group := &review.Groups[index[key]]
			group.Machines += len(answer.Machines)
			for _, hostname := range hostnames {
				group.Hostnames = addHostname(group.Hostnames, hostname)
			}
			affected = affected || !group.Leftover()
		}
		if !affected {
			review.Unchanged += len(answer.Machines)
		}
	}
	slices.SortFunc(review.Groups, func(a, b protocol.PreviewGroup) int {
		return cmp.Or(cmp.Compare(b.Machines, a.Machines), strings.Compare(a.Ref, b.Ref), slices.Compare(a.Hostnames, b.Hostnames))
	})
	review.Silent = sortedSet(slices.Collect(maps.Values(silent)))
	return review
}
