package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"kedge/internal/protocol"
)

// getter is the GET of one object.
type getter func(ctx context.Context, s *session, key string) (any, error)

func (r routes) noteGetter(pattern string, get getter) {
	if path, ok := strings.CutPrefix(pattern, "GET "); ok {
		r.getters[path] = get
	}
}

// reported are the read-only fields that change by themselves, so that a fetched copy may be out of date.
var reported = []string{
	"agent_version", "applied_config_release_uuid", "applied_version", "cloned", "host_state", "is_online", "last_error",
	"last_seen_at", "local_pause", "local_pause_reason", "observing", "pause_confirmed", "paused", "paused_resources",
	"retired", "tag_tracking_error",
}

// acceptResent lets a PATCH carry an object's read-only fields, as one that was fetched and edited does.
func (r routes) acceptResent(ctx huma.Context, next func(huma.Context)) {
	request, w := humago.Unwrap(ctx)
	_ = ctx.SetReadDeadline(time.Now().Add(bodyTimeout)) // as huma does
	data, err := io.ReadAll(io.LimitReader(request.Body, maxBodyBytes))
	if err == nil {
		if data, err = r.withoutReadOnly(ctx, data); err != nil {
			WriteProblem(w, request, r.log, err)
			return
		}
	}
	request.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), request.Body))
	next(ctx)
}

// withoutReadOnly refuses a change to a read-only field. It leaves every other fault of the body to huma.
func (r routes) withoutReadOnly(ctx huma.Context, data []byte) ([]byte, error) {
	var sent, current protocol.Values
	if decodeBody(data, &sent) != nil {
		return data, nil
	}
	operation := ctx.Operation()
	writable := r.api.OpenAPI().Components.Schemas.SchemaFromRef(operation.RequestBody.Content["application/json"].Schema.Ref).Properties
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(sent)), func(name string) bool { return writable[name] != nil })
	if len(others) == 0 {
		return data, nil
	}
	object, err := r.getters[operation.Path](ctx.Context(), ctx.Context().Value(sessionKey{}).(*session), ctx.Param("uuid"))
	if err != nil {
		return nil, err
	}
	if data, err = json.Marshal(object); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &current); err != nil {
		return nil, err
	}
	_, fetched := sent["uuid"]
	for _, name := range others {
		if value, known := current[name]; known {
			if !reflect.DeepEqual(sent[name], value) && (!fetched || !slices.Contains(reported, name)) {
				return nil, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: name + ": it is read-only, and this is not its value"}
			}
			delete(sent, name)
		}
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // which could take the body over its limit
	err = encoder.Encode(sent)
	return body.Bytes(), err
}
