package state

import (
	"encoding/json"

	"kedge/internal/server/store"
)

// Key names an object across all accounts.
type Key struct{ Kind, ID string }

// Writer is a transaction that embeds Unsaved. A table cannot be changed without one.
type Writer interface{ note(key Key, row any) }

// Unsaved gathers the rows that a transaction has changed, so that each is encoded and written once.
type Unsaved struct {
	// rows holds nil for a deletion.
	rows map[Key]any
}

func (u *Unsaved) note(key Key, row any) {
	if u.rows == nil {
		u.rows = map[Key]any{}
	}
	u.rows[key] = row
}

// Flush writes the rows as they now are.
func (u *Unsaved) Flush(tx *store.Tx) error {
	objects := make([]store.Object, 0, len(u.rows))
	for key, row := range u.rows {
		object := store.Object{Kind: key.Kind, ID: key.ID}
		if row != nil {
			var err error
			if object.Body, err = json.Marshal(row); err != nil {
				return err
			}
		}
		objects = append(objects, object)
	}
	return tx.Save(objects)
}
