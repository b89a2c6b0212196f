package control

import (
	"context"
	"strings"

	"kedge/internal/server/revision"
	"kedge/internal/server/state"
)

// Collection is a kind of object that operators create, edit and delete. V is how it is shown, and C a
// change to it.
type Collection[V, C any] interface {
	List(ctx context.Context, query Query) (List[V], error)
	Get(ctx context.Context, key string) (V, error)
	Create(ctx context.Context, change C) (V, error)
	Update(ctx context.Context, key string, change C) (V, error)
	Delete(ctx context.Context, key string) error
}

// maxObjects bounds each Collection of an account.
const maxObjects = 10_000

// collection is a Collection whose stored rows are R.
type collection[R, V, C any] struct {
	session *Session
	table   func(*model) *state.Table[R]
	// fresh is a row with its defaults, before the change that creates it is applied.
	fresh func(c *txn, edit C) R
	// apply edits and checks a copy of a row.
	apply func(c *txn, row *R, edit C) error
	view  func(*R) V
	// order is by name unless it is set.
	order func(a, b *R) int
	// removing may refuse a deletion, or do what goes with it.
	removing func(c *txn, row *R) error
	// named is set for secrets and variables, which machines refer to by name. It gives the keys that an edit sets.
	named func(edit C) revision.Keys
}

// put stores a row in the place of another, and starts the change for that. Either may be nil.
func (k collection[R, V, C]) put(c *txn, old, row *R, edit C) error {
	var named revision.Keys
	if k.named != nil {
		named = k.named(edit)
	}
	return stage(c, k.session, old, row, named, func() error { return replace(c, k.table(c.model), old, row, k.view) })
}

func (k collection[R, V, C]) List(ctx context.Context, query Query) (List[V], error) {
	return reading(ctx, k.session, func(s *model) (List[V], error) {
		t := k.table(s)
		order := k.order
		if order == nil {
			order = func(a, b *R) int { return strings.Compare(t.Label(a), t.Label(b)) }
		}
		return list(t, query, func(row *R) bool { return query.matches(t.Label(row)) }, order, k.view), nil
	})
}

func (k collection[R, V, C]) Get(ctx context.Context, key string) (V, error) {
	return reading(ctx, k.session, func(s *model) (V, error) { return get(k.table(s), key, k.view) })
}

func (k collection[R, V, C]) Create(ctx context.Context, edit C) (V, error) {
	return editing(ctx, k.session, func(c *txn) (view V, err error) {
		t, row := k.table(c.model), k.fresh(c, edit)
		if err := k.apply(c, &row, edit); err != nil {
			return view, err
		}
		_, name := t.Identify(&row)
		if t.Names[name] != nil {
			return view, conflict("the %s %q already exists", t.Kind, name)
		}
		if len(t.Rows) >= maxObjects {
			return view, invalid("an account can have at most %d of the kind %s", maxObjects, t.Kind)
		}
		return k.view(&row), k.put(c, nil, &row, edit)
	})
}

func (k collection[R, V, C]) Update(ctx context.Context, key string, edit C) (V, error) {
	return editing(ctx, k.session, func(c *txn) (view V, err error) {
		t := k.table(c.model)
		old, err := t.Find(key)
		if err != nil {
			return view, err
		}
		row := *old
		if err := k.apply(c, &row, edit); err != nil {
			return view, err
		}
		return k.view(&row), k.put(c, old, &row, edit)
	})
}

func (k collection[R, V, C]) Delete(ctx context.Context, key string) error {
	_, err := editing(ctx, k.session, func(c *txn) (none C, err error) {
		row, err := k.table(c.model).Find(key)
		if err == nil && k.removing != nil {
			err = k.removing(c, row)
		}
		if err != nil {
			return none, err
		}
		return none, k.put(c, row, nil, none)
	})
	return err
}

// assignName applies a field that is required at first and can never change.
func assignName(field string, name, value *string, check func(string) error) error {
	switch {
	case value == nil && *name == "":
		return invalid("%s is required", field)
	case value == nil || *value == *name && *name != "":
		return nil
	case *name != "":
		return invalid("%s: it cannot change from %q", field, *name)
	}
	*name = *value
	return inField(field, check(*value))
}
