package control

import (
	"cmp"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/server/store"
)

// The kinds of object that are looked up before their account is known.
const (
	kindToken           = "token"
	kindEnrollmentToken = "enrollment_token"
)

// state is one account at one version. The JSON of every row is a storage format.
type state struct {
	plane     *Plane
	uuid      string
	committed store.Version
	// spoiled means that a read of the database failed where no error could be returned, so what is
	// derived may be wrong. The state is then loaded afresh.
	spoiled atomic.Bool

	rules  *rollout.Fleet
	values *valueCache
	// wakeAll means that assignments have changed for a reason that the rules do not know of.
	wakeAll bool
	preview *preview // the running one

	tables       map[string]loader
	settings     single[settings]
	tags         single[trackedTags]
	tagPoll      single[lease]
	reapplies    single[rollout.Reapplies]
	tokens       *table[token]
	enrollments  *table[enrollment]
	environments *table[protocol.Environment]
	rings        *table[protocol.Ring]
	roles        *table[protocol.Role]
	secrets      *table[secret]
	variables    *table[protocol.Variable]
	machines     *table[machine]
	builds       *table[build]
	releases     *table[storedRelease]
	rollouts     *table[rollout.Rollout]
	previews     *table[preview]
	webhooks     *table[storedWebhook]
}

func newState(p *Plane, account string) *state {
	s := &state{plane: p, uuid: account, tables: map[string]loader{}, values: &valueCache{}}
	p.mu.Lock()
	s.rules = rollout.New(rollout.Inputs{Render: s.valuesHash, NewUUID: uuid.NewString, UpSince: p.upSince})
	p.mu.Unlock()

	s.settings = newSingle(s, "account", s.settingsReplaced)
	s.tags = newSingle[trackedTags](s, "tags", nil)
	s.tagPoll = newSingle[lease](s, "tag_poll", nil)
	s.reapplies = newSingle(s, "reapplies", func(_, row *rollout.Reapplies) { s.rules.PutReapplies(*row) })
	s.tokens = newTable(s, kindToken, func(t *token) (string, string) { return t.Hash, t.Name }, noteHolder[token](s, kindToken))
	s.enrollments = newTable(s, kindEnrollmentToken, func(e *enrollment) (string, string) { return e.Hash, e.UUID },
		noteHolder[enrollment](s, kindEnrollmentToken))
	s.environments = newTable(s, "environment",
		func(e *protocol.Environment) (string, string) { return e.UUID, e.Slug }, s.environmentReplaced)
	s.rings = newTable(s, "ring", func(r *protocol.Ring) (string, string) { return r.UUID, r.Slug }, s.ringReplaced)
	s.roles = newTable(s, "role", func(r *protocol.Role) (string, string) { return r.UUID, r.Name },
		func(_, _ *protocol.Role) { s.valuesChanged() })
	s.secrets = newTable(s, "secret", func(r *secret) (string, string) { return r.UUID, r.Name },
		func(_, _ *secret) { s.valuesChanged() })
	s.variables = newTable(s, "variable", func(v *protocol.Variable) (string, string) { return v.UUID, v.Name },
		func(_, _ *protocol.Variable) { s.valuesChanged() })
	s.machines = newTable(s, "machine", func(m *machine) (string, string) { return m.UUID, m.Hostname }, s.machineReplaced)
	s.builds = newTable(s, "build", func(b *build) (string, string) { return b.UUID, "" }, nil)
	s.releases = newTable(s, "release", func(r *storedRelease) (string, string) { return r.UUID, r.Version },
		func(_, row *storedRelease) { s.rules.PutRelease(row.Release) })
	s.rollouts = newTable(s, "rollout", func(r *rollout.Rollout) (string, string) { return r.UUID, "" },
		func(_, row *rollout.Rollout) { s.rules.PutRollout(row) })
	s.previews = newTable(s, "preview", func(p *preview) (string, string) { return p.UUID, "" }, s.previewReplaced)
	s.webhooks = newTable(s, "webhook", func(w *storedWebhook) (string, string) { return w.UUID, "" }, nil)
	return s
}

// noteHolder keeps Plane.holders up to date.
func noteHolder[T any](s *state, kind string) func(old, row *T) {
	return func(old, row *T) {
		hash, _ := s.tables[kind].(*table[T]).identify(cmp.Or(row, old))
		if row == nil {
			s.plane.holders.Delete(objectKey{kind, hash})
		} else {
			s.plane.holders.Store(objectKey{kind, hash}, s.uuid)
		}
	}
}

func (s *state) load(object store.Object) error {
	t := s.tables[object.Kind]
	if t == nil {
		return fmt.Errorf("the database holds a %q, which is from a newer Kedge", object.Kind)
	}
	return t.load(object.ID, object.Body)
}

func (s *state) settingsReplaced(old, row *settings) {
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

func (s *state) environmentReplaced(old, row *protocol.Environment) {
	if row == nil {
		s.rules.RemoveEnvironment(old.UUID)
	} else {
		s.rules.PutEnvironment(*row)
	}
	if old == nil || row == nil || !reflect.DeepEqual(old.ConfigValues, row.ConfigValues) {
		s.valuesChanged()
	}
}

func (s *state) ringReplaced(old, row *protocol.Ring) {
	if row == nil {
		s.rules.RemoveRing(old.UUID)
	} else {
		s.rules.PutRing(*row)
	}
	if old == nil || row == nil || !reflect.DeepEqual(old.ConfigValues, row.ConfigValues) {
		s.valuesChanged()
	}
}

func (s *state) machineReplaced(old, row *machine) {
	if row == nil {
		s.rules.RemoveMachine(old.UUID)
	} else {
		s.rules.PutMachine(&row.Machine)
	}
}

func (s *state) valuesChanged() {
	s.values.forget()
	s.rules.AllValuesChanged()
}
