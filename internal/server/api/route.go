package api

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

type (
	session    = control.Session
	sessionKey struct{}
)

// routes registers operations. Whether one needs a write token is the use case's decision, not the route's.
type routes struct {
	api huma.API
	log *slog.Logger
	// getters is by path.
	getters       map[string]getter
	startsChanges bool
}

// The inputs that many routes share.
type (
	// Keyed is the object that a path names.
	Keyed struct {
		UUID string `path:"uuid"`
	}
	// Paging selects part of a list.
	Paging struct {
		Search string `query:"search" maxLength:"255" doc:"Part of the name, in any letter case"`
		Limit  int    `query:"limit" minimum:"0" maximum:"1000000000" doc:"All by default; for results, drift and events 100, and at most 1000"`
		Offset int    `query:"offset" minimum:"0" maximum:"1000000000"`
	}
	posted[B any]  struct{ Body B }
	patched[B any] struct {
		Keyed
		Body B
	}
	optional[B any] struct {
		Keyed
		Body *B
	}
)

func (p Paging) query() control.Query {
	return control.Query{Search: p.Search, Limit: p.Limit, Offset: p.Offset}
}

func (o optional[B]) body() (body B) {
	if o.Body != nil {
		return *o.Body
	}
	return body
}

// flag is a filter that may be left out.
type flag string

func (f flag) value() *bool {
	if f == "" {
		return nil
	}
	return new(f == "true")
}

type (
	answer[T any]  struct{ Body T }
	listing[T any] struct {
		Total int `header:"X-Total-Count"`
		Body  []T
	}
)

// register takes a pattern such as "GET /api/config/rings".
func register[I, O any](r routes, pattern, summary string, status int, handle func(context.Context, *session, *I) (*O, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	operation := huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, new(O)), Method: method, Path: path, Summary: summary,
		Tags: []string{strings.Split(path, "/")[3]}, DefaultStatus: status, MaxBodyBytes: maxBodyBytes,
		BodyReadTimeout: bodyTimeout,
	}
	if method == http.MethodPatch {
		operation.Middlewares = huma.Middlewares{r.acceptResent}
	}
	if r.startsChanges && method != http.MethodGet {
		operation.Parameters, operation.Middlewares = editParameters(), append(operation.Middlewares, r.readEditing)
	}
	huma.Register(r.api, operation, func(ctx context.Context, input *I) (*O, error) {
		s, succeeded := sessionOf(ctx)
		output, err := handle(ctx, s, input)
		if err != nil {
			return nil, (*problem)(Explain(ctx, r.log, err))
		}
		succeeded()
		return output, nil
	})
}

func answering[I, T any](r routes, pattern, summary string, status int, handle func(context.Context, *session, *I) (T, error)) {
	register(r, pattern, summary, status, func(ctx context.Context, s *session, input *I) (*answer[T], error) {
		body, err := handle(ctx, s, input)
		return &answer[T]{body}, err
	})
}

func route[I, T any](r routes, pattern, summary string, handle func(context.Context, *session, *I) (T, error)) {
	answering(r, pattern, summary, http.StatusOK, handle)
}

func list[I, T any](r routes, path, summary string, handle func(context.Context, *session, *I) (control.List[T], error)) {
	register(r, "GET "+path, summary, http.StatusOK, func(ctx context.Context, s *session, input *I) (*listing[T], error) {
		page, err := handle(ctx, s, input)
		return &listing[T]{Total: page.Total, Body: page.Items}, err
	})
}

// The rest take methods of control.Session as they are.

func plainList[T any](r routes, path, summary string, use func(*session, context.Context, control.Query) (control.List[T], error)) {
	list(r, path, summary, func(ctx context.Context, s *session, in *Paging) (control.List[T], error) {
		return use(s, ctx, in.query())
	})
}

func whole[T any](r routes, pattern, summary string, use func(*session, context.Context) (T, error)) {
	r.noteGetter(pattern, func(ctx context.Context, s *session, _ string) (any, error) { return use(s, ctx) })
	route(r, pattern, summary, func(ctx context.Context, s *session, _ *struct{}) (T, error) { return use(s, ctx) })
}

func byKey[T any](r routes, pattern, summary string, use func(*session, context.Context, string) (T, error)) {
	r.noteGetter(pattern, func(ctx context.Context, s *session, key string) (any, error) { return use(s, ctx, key) })
	route(r, pattern, summary, func(ctx context.Context, s *session, in *Keyed) (T, error) { return use(s, ctx, in.UUID) })
}

func withBody[B, T any](r routes, pattern, summary string, status int, use func(*session, context.Context, B) (T, error)) {
	answering(r, pattern, summary, status, func(ctx context.Context, s *session, in *posted[B]) (T, error) {
		return use(s, ctx, in.Body)
	})
}

func patch[B, T any](r routes, path, summary string, use func(*session, context.Context, string, B) (T, error)) {
	route(r, "PATCH "+path, summary, func(ctx context.Context, s *session, in *patched[B]) (T, error) {
		return use(s, ctx, in.UUID, in.Body)
	})
}

func remove(r routes, path, summary string, use func(*session, context.Context, string) error) {
	register(r, "DELETE "+path, summary, http.StatusNoContent, func(ctx context.Context, s *session, in *Keyed) (*struct{}, error) {
		return &struct{}{}, use(s, ctx, in.UUID)
	})
}

func withOptionalBody[B, T any](r routes, path, summary string, use func(*session, context.Context, string, B) (T, error)) {
	route(r, "POST "+path, summary, func(ctx context.Context, s *session, in *optional[B]) (T, error) {
		return use(s, ctx, in.UUID, in.body())
	})
}

func withReason[T any](r routes, path, summary string, use func(*session, context.Context, string, string) (T, error)) {
	withOptionalBody(r, path, summary, func(s *session, ctx context.Context, key string, body protocol.Reason) (T, error) {
		return use(s, ctx, key, body.Reason)
	})
}

// breaker adds prefix+"pause" and prefix+"unpause".
func breaker[T any](r routes, prefix, noun string, use func(*session, context.Context, string, protocol.Pause) (T, error)) {
	withReason(r, prefix+"pause", "Pause "+noun, func(s *session, ctx context.Context, key, reason string) (T, error) {
		return use(s, ctx, key, control.Pause(reason))
	})
	withReason(r, prefix+"unpause", "Unpause "+noun, func(s *session, ctx context.Context, key, _ string) (T, error) {
		return use(s, ctx, key, protocol.Pause{})
	})
}

// collection adds list, create, get, patch and delete.
func collection[V, C any](r routes, path, noun string, of func(*session) control.Collection[V, C]) {
	item := path + "/{uuid}"
	list(r, path, "List "+noun+"s", func(ctx context.Context, s *session, in *Paging) (control.List[V], error) {
		return of(s).List(ctx, in.query())
	})
	withBody(r, "POST "+path, "Create one "+noun, http.StatusCreated,
		func(s *session, ctx context.Context, change C) (V, error) { return of(s).Create(ctx, change) })
	byKey(r, "GET "+item, "Get one "+noun,
		func(s *session, ctx context.Context, key string) (V, error) { return of(s).Get(ctx, key) })
	patch(r, item, "Change one "+noun,
		func(s *session, ctx context.Context, key string, change C) (V, error) {
			return of(s).Update(ctx, key, change)
		})
	remove(r, item, "Delete one "+noun,
		func(s *session, ctx context.Context, key string) error { return of(s).Delete(ctx, key) })
}
