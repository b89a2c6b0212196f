package api

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

// edits returns routes whose operations may start a change, and so take its query parameters.
func (r routes) edits() routes {
	r.startsChanges = true
	return r
}

func editParameters() (parameters []*huma.Param) {
	for _, p := range [][2]string{
		{protocol.QueryImmediate, "Makes the change skip waves and gates. Its number is in the header " + protocol.HeaderChange},
		{protocol.QueryPreview, "Stores nothing, and has machines plan the edit. The preview's UUID is in the header " + protocol.HeaderPreview},
		{protocol.QueryAllowExecution, "Lets that plan run the release's guards and validators"},
	} {
		parameters = append(parameters, &huma.Param{Name: p[0], In: "query", Description: p[1], Schema: &huma.Schema{Type: huma.TypeBoolean}})
	}
	return parameters
}

type editKey struct{}

// edit is a request that may start a change.
type edit struct {
	control.Editing
	answer huma.Context
}

// readEditing takes the parameters of an edit out of the query, which then holds only what the operation must know.
func (r routes) readEditing(ctx huma.Context, next func(huma.Context)) {
	request, w := humago.Unwrap(ctx)
	e, query := &edit{answer: ctx}, request.URL.Query()
	for name, option := range map[string]*bool{
		protocol.QueryImmediate: &e.Immediate, protocol.QueryPreview: &e.Preview, protocol.QueryAllowExecution: &e.AllowExecution,
	} {
		given := query[name]
		if len(given) > 1 || len(given) == 1 && given[0] != "true" && given[0] != "false" {
			WriteProblem(w, request, r.log, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: name + ": give it once, as true or false"})
			return
		}
		*option = query.Get(name) == "true"
		query.Del(name)
	}
	request.URL.RawQuery = query.Encode()
	next(huma.WithValue(ctx, editKey{}, e))
}

// sessionOf returns the session of a request, and what to call once its use case has succeeded.
func sessionOf(ctx context.Context) (_ *session, succeeded func()) {
	s := ctx.Value(sessionKey{}).(*session)
	e, isEdit := ctx.Value(editKey{}).(*edit)
	if !isEdit {
		return s, func() {}
	}
	return s.With(&e.Editing), func() {
		if e.Change != 0 {
			e.answer.SetHeader(protocol.HeaderChange, strconv.FormatInt(e.Change, 10))
		}
		if e.PreviewUUID != "" {
			e.answer.SetHeader(protocol.HeaderPreview, e.PreviewUUID)
		}
	}
}

func (r routes) changes() {
	const change = protocol.PathChanges + "/{uuid}"
	type filters struct {
		Paging
		Status protocol.ChangeState `query:"status" enum:"running,halted,completed,superseded,undone"`
	}
	list(r, protocol.PathChanges, "List changes", func(ctx context.Context, s *session, in *filters) (control.List[protocol.Change], error) {
		return s.Changes(ctx, control.ChangeQuery{Query: in.query(), Status: in.Status})
	})
	byKey(r, "GET "+change, "Get one change by its number; `latest` is the last one made", (*session).Change)
	byKey(r, "POST "+change+"/undo", "Put back the values that a change replaced", (*session).UndoChange)
	byKey(r, "POST "+change+"/retry", "Start a halted change again", (*session).RetryChange)
	withOptionalBody(r, change+"/approve", "Let a change into the environment at which it waits", (*session).ApproveChange)
}
