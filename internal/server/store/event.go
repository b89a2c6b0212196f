package store

import (
	"context"
	"encoding/json"
	"strings"

	"kedge/internal/protocol"
)

// keptEvents bounds an account's log. Permanent events stay beyond it.
const keptEvents = 100_000

// AddEvent appends to the account's log, and sets the event's ID.
func (t *Tx) AddEvent(event *protocol.Event, permanent bool) error {
	if t.lastEvent == 0 {
		err := one(t.ctx, t, `SELECT COALESCE(MAX(id), 0) FROM events WHERE account = $1`, []any{t.account}, &t.lastEvent)
		if err != nil {
			return err
		}
	}
	t.lastEvent++
	event.ID = t.lastEvent
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	err = t.run(`INSERT INTO events (account, id, type, subject, words, permanent, body) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		t.account, event.ID, event.Type, event.Subject, storable(strings.ToLower(event.Actor+" "+event.Text)), bit(permanent), string(body))
	if err != nil || event.ID <= keptEvents {
		return err
	}
	return t.run(`DELETE FROM events WHERE account = $1 AND id = $2 AND permanent = 0`, t.account, event.ID-keptEvents)
}

// EventFilter selects an account's events.
type EventFilter struct {
	Account string
	// Type is a whole type, or its part before the dot.
	Type    string
	Subject string
	Search  string
	Page
}

// Events lists events, newest first.
func (s *Store) Events(ctx context.Context, selected EventFilter) ([]protocol.Event, error) {
	var f filter
	f.and("account = ?", selected.Account)
	f.equal("subject", selected.Subject)
	f.contains("words", selected.Search)
	if selected.Type != "" {
		f.and("(type = ? OR type LIKE ? || '.%')", storable(selected.Type))
	}
	query, args := f.paged(`SELECT body FROM events`, "id DESC", selected.Page)
	events := []protocol.Event{}
	var body []byte
	err := each(ctx, s.history, query, args, []any{&body}, func() error {
		events = append(events, protocol.Event{})
		return json.Unmarshal(body, &events[len(events)-1])
	})
	return events, err
}
