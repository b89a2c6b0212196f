package control

import (
	"cmp"
	"context"
	"strings"

	"github.com/google/uuid"

	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

// token is a stored API token. It is kept under its hash, and never holds the token itself.
type token struct {
	protocol.Token
	Hash string `json:"hash"`
}

func (t *token) view() protocol.Token { return t.Token }

// Tokens lists the API tokens by name.
func (s *Session) Tokens(ctx context.Context, query Query) (List[protocol.Token], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Token], error) {
		return list(s.tokens, query, func(t *token) bool { return query.matches(t.Name) },
			func(a, b *token) int { return strings.Compare(a.Name, b.Name) }, (*token).view), nil
	})
}

// findToken takes a name or a UUID.
func (s *model) findToken(key string) (*token, error) {
	for _, t := range s.tokens.Rows {
		if t.UUID == key {
			return t, nil
		}
	}
	return s.tokens.Find(key)
}

// Token returns one API token, without the token itself.
func (s *Session) Token(ctx context.Context, key string) (protocol.Token, error) {
	return reading(ctx, s, func(s *model) (protocol.Token, error) {
		t, err := s.findToken(key)
		if err != nil {
			return protocol.Token{}, err
		}
		return t.view(), nil
	})
}

// CreateToken makes an API token, and returns it for the only time.
func (s *Session) CreateToken(ctx context.Context, request protocol.TokenRequest) (protocol.Token, error) {
	return writing(ctx, s, func(c *txn) (protocol.Token, error) {
		view := protocol.Token{UUID: uuid.NewString(), Name: request.Name, Scope: cmp.Or(request.Scope, protocol.ScopeRead), CreatedAt: c.now}
		if err := inField("name", checkSlug(view.Name)); err != nil {
			return view, err
		}
		if view.Scope != protocol.ScopeRead && view.Scope != protocol.ScopeWrite {
			return view, invalid("scope: %.80q is neither read nor write", view.Scope)
		}
		if c.tokens.Names[view.Name] != nil {
			return view, conflict("a token named %q already exists", view.Name)
		}
		bearer := pki.NewToken()
		c.tokens.Put(c, &token{Token: view, Hash: pki.HashToken(bearer)})
		view.Token = bearer
		return view, c.log("token.created", view.UUID, "The %s token %s was created.", view.Scope, view.Name)
	})
}

// DeleteToken revokes an API token.
func (s *Session) DeleteToken(ctx context.Context, key string) error {
	return s.write(ctx, func(c *txn) error {
		t, err := c.findToken(key)
		if err != nil {
			return err
		}
		c.tokens.Remove(c, t)
		return c.log("token.deleted", t.UUID, "The token %s was revoked.", t.Name)
	})
}
