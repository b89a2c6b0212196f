package control

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/server/limit"
	"kedge/internal/server/pki"
	"kedge/internal/server/state"
	"kedge/internal/server/store"
)

// Session is one caller's access to one account. Wherever its methods take a key, that is a UUID or what
// people call the object: a slug, a name, a hostname or a version.
type Session struct {
	account *account
	// AccountName, Actor and Scope say who is calling.
	AccountName string
	Actor       string
	Scope       protocol.Scope
	// editing is nil unless the session is from With.
	editing *Editing
}

// Authenticate opens a session for an API token. Do it for every request, so that revoking takes effect.
func (p *Plane) Authenticate(ctx context.Context, bearer string) (*Session, error) {
	if bearer == "" {
		return nil, cmp.Or(p.strangers.Take(limit.Origin(ctx), p.now()),
			refuse(http.StatusUnauthorized, "this needs an API token, sent as Authorization: Bearer TOKEN"))
	}
	unknown := refuse(http.StatusUnauthorized, "the API token is unknown or has been revoked")
	hash := pki.HashToken(bearer)
	a, err := p.accountHolding(ctx, kindToken, hash, unknown)
	if err != nil {
		return nil, err
	}
	if err := p.callers.Take(hash, p.now()); err != nil {
		return nil, err
	}
	return reading(ctx, &Session{account: a}, func(s *model) (*Session, error) {
		t := s.tokens.Rows[hash]
		if t == nil {
			return nil, unknown
		}
		return &Session{account: a, AccountName: s.settings.Get().Name, Actor: "token " + t.Name, Scope: t.Scope}, nil
	})
}

// Operator opens a session for whoever runs the server, who needs no token.
func (p *Plane) Operator(ctx context.Context, accountName string) (*Session, error) {
	sessions, err := p.Operators(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sessions, func(s *Session) bool { return s.AccountName == accountName })
	if i < 0 {
		return nil, refuse(http.StatusNotFound, "there is no account %q", accountName)
	}
	return sessions[i], nil
}

// Operators is Operator for every account, by name.
func (p *Plane) Operators(ctx context.Context) ([]*Session, error) {
	rows, err := p.config.Store.Accounts(ctx)
	var sessions []*Session
	for _, row := range rows {
		sessions = append(sessions, &Session{account: p.account(row.UUID), AccountName: row.Name, Actor: operatorActor, Scope: protocol.ScopeWrite})
	}
	return sessions, err
}

const operatorActor = "the server's operator"

func (s *Session) store() *store.Store { return s.account.plane.config.Store }

func (s *Session) write(ctx context.Context, apply func(*txn) error) error {
	if s.Scope != protocol.ScopeWrite {
		return refuse(http.StatusForbidden, "this needs a write token, and %s can only read", s.Actor)
	}
	return s.account.write(ctx, s.Actor, apply)
}

// reading returns what look makes of the current state. That must share nothing that changes in place.
func reading[T any](ctx context.Context, s *Session, look func(*model) (T, error)) (result T, err error) {
	err = s.account.Read(ctx, func(current *model) error {
		result, err = look(current)
		return err
	})
	return result, err
}

// writing is Session.write for a change with a result.
func writing[T any](ctx context.Context, s *Session, apply func(*txn) (T, error)) (result T, err error) {
	err = s.write(ctx, func(c *txn) (err error) {
		result, err = apply(c)
		return err
	})
	return result, err
}

// Query selects part of a list.
type Query struct {
	// Search is a part of the name, in any letter case.
	Search string
	// Limit is 0 for all.
	Limit  int
	Offset int
}

// List is one page of a list.
type List[T any] struct {
	Items []T
	// Total counts what matches, on all pages.
	Total int
}

func (q Query) matches(texts ...string) bool {
	return q.Search == "" || slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(strings.ToLower(text), strings.ToLower(q.Search))
	})
}

// storePage bounds a list of history, which can be far larger than anything in memory.
func (q Query) storePage() store.Page {
	const usual, most = 100, 1000
	if q.Limit == 0 {
		q.Limit = usual
	}
	return store.Page{Limit: min(q.Limit, most), Offset: q.Offset}
}

// list filters, sorts and pages a table.
func list[R, V any](t *state.Table[R], q Query, keep func(*R) bool, order func(a, b *R) int, view func(*R) V) List[V] {
	var rows []*R
	for _, row := range t.Rows {
		if keep(row) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, order)
	return page(rows, q, view)
}

func page[R, V any](rows []R, q Query, view func(R) V) List[V] {
	result := List[V]{Items: []V{}, Total: len(rows)}
	rows = rows[min(q.Offset, len(rows)):]
	if q.Limit > 0 {
		rows = rows[:min(q.Limit, len(rows))]
	}
	for _, row := range rows {
		result.Items = append(result.Items, view(row))
	}
	return result
}

// get finds one row of a table.
func get[R, V any](t *state.Table[R], key string, view func(*R) V) (result V, err error) {
	row, err := t.Find(key)
	if err != nil {
		return result, err
	}
	return view(row), nil
}

func copyOf[T any](row *T) T { return *row }

// assign applies one optional field of a change.
func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
