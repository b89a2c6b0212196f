package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"kedge/internal/protocol"
	"kedge/internal/server/store"
)

// Tables holds an account's tables by kind.
type Tables map[string]interface {
	load(id string, body []byte) error
}

// Load puts a stored object into its table.
func (tables Tables) Load(object store.Object) error {
	t := tables[object.Kind]
	if t == nil {
		return fmt.Errorf("the database holds a %q, which is from a newer Kedge", object.Kind)
	}
	return t.load(object.ID, object.Body)
}

// Table holds an account's objects of one kind. Only its methods may change Rows and Names.
type Table[T any] struct {
	// Kind names the objects in the database and in events.
	Kind string
	// Identify gives a row's ID and its unique name, if it has one.
	Identify    func(*T) (id, name string)
	Rows, Names map[string]*T

	replaced func(old, row *T)
}

// NewTable adds a table. replaced, unless nil, keeps what is derived from the rows up to date. Either of its
// rows may be nil.
func NewTable[T any](tables Tables, kind string, identify func(*T) (id, name string), replaced func(old, row *T)) *Table[T] {
	t := &Table[T]{Kind: kind, Identify: identify, replaced: replaced, Rows: map[string]*T{}, Names: map[string]*T{}}
	tables[kind] = t
	return t
}

func (t *Table[T]) load(id string, body []byte) error {
	var row *T
	if body != nil {
		if err := json.Unmarshal(body, &row); err != nil {
			return fmt.Errorf("cannot read %s %s: %w", t.Kind, id, err)
		}
	}
	t.set(id, row)
	return nil
}

func (t *Table[T]) set(id string, row *T) {
	old := t.Rows[id]
	if old == nil && row == nil {
		return
	}
	if old != nil {
		// Rows load in any order, so the name may already belong to a successor.
		if _, name := t.Identify(old); t.Names[name] == old {
			delete(t.Names, name)
		}
		delete(t.Rows, id)
	}
	if row != nil {
		t.Rows[id] = row
		if _, name := t.Identify(row); name != "" {
			t.Names[name] = row
		}
	}
	if t.replaced != nil {
		t.replaced(old, row)
	}
}

// Put adds or replaces a row.
func (t *Table[T]) Put(w Writer, row *T) {
	id, _ := t.Identify(row)
	t.set(id, row)
	t.Save(w, row)
}

// Save stores a row that was changed in place.
func (t *Table[T]) Save(w Writer, row *T) {
	id, _ := t.Identify(row)
	w.note(Key{t.Kind, id}, row)
}

// Adopt is Put for a row that is in use already, so that nothing derived from it needs to be told.
func (t *Table[T]) Adopt(w Writer, row *T) {
	id, name := t.Identify(row)
	if t.Rows[id] = row; name != "" {
		t.Names[name] = row
	}
	t.Save(w, row)
}

// Remove deletes a row.
func (t *Table[T]) Remove(w Writer, row *T) {
	id, _ := t.Identify(row)
	t.set(id, nil)
	w.note(Key{t.Kind, id}, nil)
}

// Edit puts a changed copy of a row, and returns it.
func (t *Table[T]) Edit(w Writer, row *T, change func(*T)) *T {
	edited := *row
	change(&edited)
	t.Put(w, &edited)
	return &edited
}

// Find takes an ID or a name. A miss is a 404.
func (t *Table[T]) Find(key string) (*T, error) {
	if row := cmp.Or(t.Rows[key], t.Names[key]); row != nil {
		return row, nil
	}
	return nil, &protocol.Problem{Status: http.StatusNotFound, Detail: fmt.Sprintf("there is no %s %.300q", t.Kind, key)}
}

// CheckName is Find for a name in a request's body, which makes a miss a 422. Empty is no miss.
func (t *Table[T]) CheckName(field, name string) error {
	if name != "" && t.Names[name] == nil {
		return &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: fmt.Sprintf("%s: there is no %s %.300q", field, t.Kind, name)}
	}
	return nil
}

// Label is what to call a row in a sentence.
func (t *Table[T]) Label(row *T) string {
	id, name := t.Identify(row)
	return cmp.Or(name, id)
}

// Single holds a kind of which each account has one object, stored under the account's UUID.
type Single[T any] struct{ *Table[T] }

// NewSingle is NewTable for a Single.
func NewSingle[T any](tables Tables, account, kind string, replaced func(old, row *T)) Single[T] {
	return Single[T]{NewTable(tables, kind, func(*T) (string, string) { return account, "" }, replaced)}
}

// Get returns the zero value before the first Put.
func (s Single[T]) Get() *T {
	for _, row := range s.Rows {
		return row
	}
	return new(T)
}
