package rollout_test

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// A world with documents renders them for real. Each machine is given the values a and b, and the secret s.
// A value that ends in "bad" fails wherever a manifest uses it, and one that ends in "unfit" does not render,
// except with a release whose version ends in an odd digit.

// slot is one key of one document. For the secret, the key is an environment's slug or empty.
type slot struct {
	scope revision.Scope
	key   string
}

var (
	accountScope = revision.Scope{Kind: revision.Account}
	secretScope  = revision.Scope{Kind: revision.Secret, Name: "s"}
	errUnfit     = errors.New("it is of the wrong type")
)

func (s slot) path() revision.Key {
	if s.scope == secretScope {
		return revision.ValueKey(s.key)
	}
	return revision.Key{"config_values", s.key}
}

// in is empty if the document lacks the key.
func (s slot) in(document revision.Document) string {
	var value any = map[string]any(document)
	for _, name := range s.path() {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	text, _ := value.(string)
	return text
}

// given is a machine's a, b and s.
type given [3]string

func (g given) hash() string { return strings.Join(g[:], ",") }

func givenIn(work protocol.WorkID) (g given) {
	copy(g[:], strings.Split(work.ValuesHash, ","))
	return g
}

// merge takes each value from the highest layer that has one.
func merge(a *agent, read func(slot) string) (g given) {
	for i, key := range []string{"a", "b"} {
		for _, scope := range []revision.Scope{
			{Kind: revision.Machine, Name: a.name}, {Kind: revision.Ring, Name: a.ring}, {Kind: revision.Environment, Name: a.env}, accountScope,
		} {
			if g[i] = read(slot{scope, key}); g[i] != "" {
				break
			}
		}
	}
	if g[2] = read(slot{secretScope, a.env}); g[2] == "" {
		g[2] = read(slot{secretScope, ""})
	}
	return g
}

// manifest keeps the values that a release uses on a machine. Unless it is told otherwise, a world has each
// release use three in four of them in each ring.
func (w *world) manifest(a *agent, release string, g given) (given, error) {
	for i := range g {
		sum := fnv.New32a()
		sum.Write([]byte(release + a.ring))
		if !w.usesAll && sum.Sum32()>>(8+2*i)%4 == 0 {
			g[i] = ""
		}
		if strings.HasSuffix(g[i], "unfit") && release[len(release)-1]%2 == 0 {
			return g, errUnfit
		}
	}
	return g, nil
}

func (w *world) render(a *agent, release string, view revision.View) (rollout.Rendering, error) {
	g := merge(a, func(s slot) string {
		text := s.in(w.documents[s.scope])
		// This is View.Of for one key, which is ten times as quick.
		for _, o := range view {
			if o.Scope == s.scope && o.Keys.Overlaps(revision.Keys{s.path()}) {
				if text = s.in(o.After); o.Reverse {
					text = s.in(o.Before)
				}
			}
		}
		return text
	})
	manifest, err := w.manifest(a, release, g)
	return rollout.Rendering{Hash: g.hash(), Manifest: manifest.hash()}, err
}

// spoils reports whether the values of some work make it fail.
func (w *world) spoils(a *agent, work protocol.WorkID) bool {
	if w.documents == nil {
		return false
	}
	manifest, _ := w.manifest(a, work.ReleaseUUID, givenIn(work))
	return strings.Contains(manifest.hash(), "bad")
}

// propose stores an edit of keys of one document, and returns the number of its change. It does not commit.
func (w *world) propose(scope revision.Scope, values map[string]string, immediate bool) int64 {
	before := w.documents[scope]
	after := before
	for key, text := range values {
		path := slot{scope, key}.path()
		leaf := revision.Document{path[len(path)-1]: text}
		if len(path) > 1 {
			leaf = revision.Document{path[0]: map[string]any(leaf)}
		}
		after = after.Graft(leaf, revision.Keys{path})
	}
	number, err := w.fleet.Propose(rollout.Edit{Scope: scope, Layer: scope.String(), Before: before, After: after, Immediate: immediate}, w.now)
	w.must(err)
	w.must(w.store(scope, after))
	return number
}

func (w *world) store(scope revision.Scope, document revision.Document) error {
	w.documents[scope] = document
	w.fleet.AllValuesChanged()
	return nil
}

// tryUndo does not commit.
func (w *world) tryUndo(number int64) error {
	return w.fleet.UndoChange(number, func(scope revision.Scope) revision.Document { return w.documents[scope] }, w.store, w.now)
}

func (w *world) change(number int64) protocol.Change {
	shown, err := w.fleet.Change(number, w.now)
	w.must(err)
	return shown
}

func cloneChange(c *rollout.Change) *rollout.Change {
	clone := *c
	clone.Stages = maps.Clone(c.Stages)
	for env, stage := range clone.Stages {
		stage.Reached = maps.Clone(stage.Reached)
		clone.Stages[env] = stage
	}
	return &clone
}

func (s slot) String() string { return fmt.Sprint(s.scope, " ", s.key) }
