package control

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/store"
)

// log records an event in the transaction that causes it.
func (c *txn) log(kind, subject, format string, args ...any) error {
	return c.record(protocol.Event{Type: kind, Subject: subject, Text: fmt.Sprintf(format, args...)}, false)
}

// logEdit records how an object's public view has changed, if it has. Nil stands for no object.
func (c *txn) logEdit(kind, verb, subject, name string, before, after any) error {
	changes, err := difference(before, after)
	if err != nil || len(changes) == 0 {
		return err
	}
	if name == subject {
		name = fmt.Sprintf("%.8s", name) // the ID by which lists show what has no name
	}
	text := fmt.Sprintf("The %s %s was %s", strings.Replace(kind, kindEnrollmentToken, "enrolment token", 1), name, verb)
	if before != nil && after != nil {
		text += ": " + strings.Join(slices.Sorted(maps.Keys(changes)), ", ")
	}
	// The log is the history of values, so those events are never pruned.
	permanent := kind == c.secrets.Kind || kind == c.variables.Kind || changes["config_values"] != nil || changes["config_list_merge"] != nil
	return c.record(protocol.Event{Type: kind + "." + verb, Subject: subject, Text: text + ".", Changes: changes}, permanent)
}

func (c *txn) record(event protocol.Event, permanent bool) error {
	event.CreatedAt, event.Actor = c.now, c.actor
	if err := c.tx.AddEvent(&event, permanent); err != nil {
		return err
	}
	return c.notify(event)
}

// difference maps each top-level JSON field that differs to its "from" and "to".
func difference(before, after any) (protocol.Values, error) {
	var sides [2]protocol.Values
	for i, view := range []any{before, after} {
		text, err := json.Marshal(view)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &sides[i]); err != nil {
			return nil, err
		}
	}
	changes := protocol.Values{}
	for _, side := range sides {
		for field := range side {
			from, to := sides[0][field], sides[1][field]
			if field != "uuid" && field != "created_at" && !reflect.DeepEqual(from, to) && (!blank(from) || !blank(to)) {
				changes[field] = fieldChange(field, from, to)
			}
		}
	}
	return changes, nil
}

// maxLoggedBytes bounds what an event holds of either side of one field, and loggedKeys the keys that it names instead.
const (
	maxLoggedBytes = 8 << 10
	loggedKeys     = 20
)

// fieldChange has, of a layer of values, only the keys that differ. A side that is too large becomes a sentence.
func fieldChange(field string, from, to any) map[string]any {
	sides := map[string]revision.Document{"from": {}, "to": {}}
	for side, value := range map[string]any{"from": from, "to": to} {
		if value != nil {
			sides[side][field] = value
		}
	}
	keys, change := revision.Diff(sides["from"], sides["to"]), map[string]any{}
	for side, document := range sides {
		if field == "config_values" {
			document = document.Only(keys)
		}
		change[side] = document[field]
		if encoded, _ := json.Marshal(change[side]); len(encoded) > maxLoggedBytes { // it came from JSON
			change[side] = fmt.Sprintf("(%d bytes are too many to log; %s: %s)",
				len(encoded), phrase.Count(len(keys), "key"), strings.Join(keys.Names(loggedKeys), ", "))
		}
	}
	return change
}

func blank(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	default:
		return v == nil || v == "" || v == false || v == json.Number("0")
	}
}

// EventQuery selects events. Search looks in their text and actor.
type EventQuery struct {
	Query
	// Type is a whole type, or its part before the dot.
	Type    string
	Subject string
}

// Events lists the account's log, newest first.
func (s *Session) Events(ctx context.Context, query EventQuery) ([]protocol.Event, error) {
	return s.store().Events(ctx, store.EventFilter{
		Account: s.account.uuid, Type: query.Type, Subject: query.Subject, Search: query.Search, Page: query.storePage(),
	})
}
