package control

import (
	"cmp"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"kedge/internal/fleet"
	"kedge/internal/protocol"
	"kedge/internal/server/render"
	"kedge/internal/server/rollout"
	"kedge/internal/server/state"
	"kedge/internal/values"
)

// The kinds of object that are looked up before their account is known.
const (
	kindToken           = "token"
	kindEnrollmentToken = "enrollment_token"
)

// model is one account at one version. The JSON of every row is a storage format. Except for machines and what
// the rollout rules own, a row never changes once it is in a table: an edit puts a changed copy.
type model struct {
	plane    *Plane
	uuid     string
	presence *presence
	// invalid means that a read of the database failed where no error could be returned, so what is
	// derived may be wrong. The model is then loaded afresh.
	invalid atomic.Bool

	rules *rollout.Fleet
	// These are made when they are first needed, since many rows may change together.
	renderers func() *renderers
	redactor  func() *values.Redactor
	// repositories maps a release's UUID to its *parsedRelease.
	repositories sync.Map
	// yieldAt is when the rules have had their share of a commit.
	yieldAt time.Time
	// wakeAll means that assignments have changed for a reason that the rules do not know of.
	wakeAll bool
	preview *preview // the running one

	state.Tables
	settings     state.Single[settings]
	tags         state.Single[trackedTags]
	tagPoll      state.Single[lease]
	reapplies    state.Single[rollout.Reapplies]
	tokens       *state.Table[token]
	enrollments  *state.Table[enrollment]
	environments *state.Table[protocol.Environment]
	rings        *state.Table[protocol.Ring]
	roles        *state.Table[protocol.Role]
	secrets      *state.Table[secret]
	variables    *state.Table[protocol.Variable]
	machines     *state.Table[machine]
	builds       *state.Table[build]
	releases     *state.Table[storedRelease]
	rollouts     *state.Table[rollout.Rollout]
	changes      *state.Table[rollout.Change]
	previews     *state.Table[preview]
	webhooks     *state.Table[storedWebhook]
}

func newModel(a *account) *model {
	p := a.plane
	s := &model{plane: p, uuid: a.uuid, presence: &a.presence, Tables: state.Tables{}, wakeAll: true}
	p.mu.Lock()
	s.rules = rollout.New(rollout.Inputs{
		Render: s.rendering, NewUUID: uuid.NewString, UpSince: p.upSince, Yield: func() bool { return time.Now().After(s.yieldAt) },
	})
	p.mu.Unlock()

	s.settings = state.NewSingle(s.Tables, s.uuid, "account", s.settingsReplaced)
	s.tags = state.NewSingle[trackedTags](s.Tables, s.uuid, "tags", nil)
	s.tagPoll = state.NewSingle[lease](s.Tables, s.uuid, "tag_poll", nil)
	s.reapplies = state.NewSingle(s.Tables, s.uuid, "reapplies", func(_, row *rollout.Reapplies) { s.rules.PutReapplies(*row) })
	s.tokens = state.NewTable(s.Tables, kindToken, func(t *token) (string, string) { return t.Hash, t.Name }, noteHolder[token](s, kindToken))
	s.enrollments = state.NewTable(s.Tables, kindEnrollmentToken, func(e *enrollment) (string, string) { return e.Hash, e.UUID },
		noteHolder[enrollment](s, kindEnrollmentToken))
	s.environments = state.NewTable(s.Tables, "environment",
		func(e *protocol.Environment) (string, string) { return e.UUID, e.Slug }, s.environmentReplaced)
	s.rings = state.NewTable(s.Tables, "ring", func(r *protocol.Ring) (string, string) { return r.UUID, r.Slug }, s.ringReplaced)
	s.roles = state.NewTable(s.Tables, "role", func(r *protocol.Role) (string, string) { return r.UUID, r.Name },
		func(_, _ *protocol.Role) { s.valuesChanged() })
	s.secrets = state.NewTable(s.Tables, "secret", func(r *secret) (string, string) { return r.UUID, r.Name },
		func(_, _ *secret) { s.valuesChanged() })
	s.variables = state.NewTable(s.Tables, "variable", func(v *protocol.Variable) (string, string) { return v.UUID, v.Name },
		func(_, _ *protocol.Variable) { s.valuesChanged() })
	s.machines = state.NewTable(s.Tables, "machine", func(m *machine) (string, string) { return m.UUID, m.Hostname }, s.machineReplaced)
	s.builds = state.NewTable(s.Tables, "build", func(b *build) (string, string) { return b.UUID, "" }, nil)
	s.releases = state.NewTable(s.Tables, "release", func(r *storedRelease) (string, string) { return r.UUID, r.Version },
		s.releaseReplaced)
	s.rollouts = state.NewTable(s.Tables, "rollout", func(r *rollout.Rollout) (string, string) { return r.UUID, "" },
		func(_, row *rollout.Rollout) { s.rules.PutRollout(row) })
	s.changes = state.NewTable(s.Tables, "change", identifyChange, s.changeReplaced)
	s.previews = state.NewTable(s.Tables, "preview", func(p *preview) (string, string) { return p.UUID, "" }, s.previewReplaced)
	s.webhooks = state.NewTable(s.Tables, "webhook", func(w *storedWebhook) (string, string) { return w.UUID, "" }, nil)
	return s
}

// noteHolder keeps Plane.holders up to date.
func noteHolder[T any](s *model, kind string) func(old, row *T) {
	return func(old, row *T) {
		hash, _ := s.Tables[kind].(*state.Table[T]).Identify(cmp.Or(row, old))
		if row == nil {
			s.plane.holders.Delete(state.Key{Kind: kind, ID: hash})
		} else {
			s.plane.holders.Store(state.Key{Kind: kind, ID: hash}, s.uuid)
		}
	}
}

func (s *model) settingsReplaced(old, row *settings) {
	s.rules.PutPolicy(rollout.Policy{
		AutoDeploy:    row.AutoDeploy,
		TrackTags:     row.TrackConfigTags,
		TagsByDate:    row.TagOrder == protocol.TagOrderDate,
		PinnedRelease: row.PinnedReleaseUUID,
	})
	if old == nil || old.ConfigListMerge != row.ConfigListMerge || !reflect.DeepEqual(old.ConfigValues, row.ConfigValues) {
		s.valuesChanged()
	}
}

// differBeyond reports whether two rows differ in more than their values. The rules wake every machine for that.
func differBeyond[R any](old, row *R, values func(*R) *protocol.Values) bool {
	if old == nil {
		return true
	}
	rest := *old
	*values(&rest) = *values(row)
	return !reflect.DeepEqual(&rest, row)
}

func (s *model) environmentReplaced(old, row *protocol.Environment) {
	if row == nil {
		s.rules.RemoveEnvironment(old.UUID)
	} else if differBeyond(old, row, func(env *protocol.Environment) *protocol.Values { return &env.ConfigValues }) {
		s.rules.PutEnvironment(*row)
	}
	if old == nil || row == nil || !reflect.DeepEqual(old.ConfigValues, row.ConfigValues) {
		s.valuesChanged()
	}
}

func (s *model) ringReplaced(old, row *protocol.Ring) {
	if row == nil {
		s.rules.RemoveRing(old.UUID)
	} else if differBeyond(old, row, func(ring *protocol.Ring) *protocol.Values { return &ring.ConfigValues }) {
		s.rules.PutRing(*row)
	}
	if old == nil || row == nil || !reflect.DeepEqual(old.ConfigValues, row.ConfigValues) {
		s.valuesChanged()
	}
}

func (s *model) changeReplaced(old, row *rollout.Change) {
	if s.changesChanged(); row == nil {
		s.rules.RemoveChange(old.Number)
	} else {
		s.rules.PutChange(row)
	}
}

func (s *model) machineReplaced(old, row *machine) {
	if row == nil {
		s.rules.RemoveMachine(old.UUID)
	} else {
		row.memo = &render.Memo{}
		s.rules.PutMachine(&row.Machine)
	}
}

func (s *model) releaseReplaced(_, row *storedRelease) {
	row.renderable = render.Release{Release: &row.Release, Repository: func() (*fleet.Repository, error) { return s.repository(row) }}
	s.rules.PutRelease(row.Release)
}
