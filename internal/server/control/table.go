package control

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// table holds an account's objects of one kind. Except for machines and what the rollout rules own, a row
// never changes once it is in a table: an edit puts a changed copy.
type table[T any] struct {
	// kind names the objects in the database and in events.
	kind string
	// identify gives a row's ID and its unique name, if it has one.
	identify func(*T) (id, name string)
	// replaced keeps what is derived from the rows up to date. Either row may be nil.
	replaced func(old, row *T)

	rows  map[string]*T
	names map[string]*T
}

// loader is a table of any type.
type loader interface {
	load(id string, body []byte) error
}

func newTable[T any](s *state, kind string, identify func(*T) (id, name string), replaced func(old, row *T)) *table[T] {
	t := &table[T]{kind: kind, identify: identify, replaced: replaced, rows: map[string]*T{}, names: map[string]*T{}}
	s.tables[kind] = t
	return t
}

func (t *table[T]) load(id string, body []byte) error {
	var row *T
	if body != nil {
		if err := json.Unmarshal(body, &row); err != nil {
			return fmt.Errorf("cannot read %s %s: %w", t.kind, id, err)
		}
	}
	t.set(id, row)
	return nil
}

func (t *table[T]) set(id string, row *T) {
	old := t.rows[id]
	if old == nil && row == nil {
		return
	}
	if old != nil {
		// Rows load in any order, so the name may already belong to a successor.
		if _, name := t.identify(old); t.names[name] == old {
			delete(t.names, name)
		}
		delete(t.rows, id)
	}
	if row != nil {
		t.rows[id] = row
		if _, name := t.identify(row); name != "" {
			t.names[name] = row
		}
	}
	if t.replaced != nil {
		t.replaced(old, row)
	}
}

func (t *table[T]) put(c *change, row *T) {
	id, _ := t.identify(row)
	t.set(id, row)
	t.save(c, row)
}

// save stores a row that was changed in place.
func (t *table[T]) save(c *change, row *T) {
	id, _ := t.identify(row)
	c.unsaved[objectKey{t.kind, id}] = row
}

func (t *table[T]) remove(c *change, row *T) {
	id, _ := t.identify(row)
	t.set(id, nil)
	c.unsaved[objectKey{t.kind, id}] = nil
}

// find takes an ID or a name.
func (t *table[T]) find(key string) (*T, error) {
	if row := t.rows[key]; row != nil {
		return row, nil
	}
	if row := t.names[key]; row != nil {
		return row, nil
	}
	return nil, refuse(http.StatusNotFound, "there is no %s %.300q", t.kind, key)
}

// named is find for a name in a request's body, which makes a miss the request's fault. Empty is no miss.
func (t *table[T]) named(field, name string) error {
	if name != "" && t.names[name] == nil {
		return invalid("%s: there is no %s %.300q", field, t.kind, name)
	}
	return nil
}

// edit puts a copy of row, as changed.
func (t *table[T]) edit(c *change, row *T, change func(*T)) *T {
	edited := *row
	change(&edited)
	t.put(c, &edited)
	return &edited
}

// single holds a kind of which each account has one object, stored under the account's UUID.
type single[T any] struct{ *table[T] }

func newSingle[T any](s *state, kind string, replaced func(old, row *T)) single[T] {
	return single[T]{newTable(s, kind, func(*T) (string, string) { return s.uuid, "" }, replaced)}
}

// get returns the zero value before the first put.
func (s single[T]) get() *T {
	for _, row := range s.rows {
		return row
	}
	return new(T)
}
