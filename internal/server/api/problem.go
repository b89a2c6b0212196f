package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"kedge/internal/protocol"
)

// problem is protocol.Problem as huma needs it.
type problem protocol.Problem

func (p *problem) Error() string  { return p.Detail }
func (p *problem) GetStatus() int { return p.Status }

// huma has only this global to shape its errors with.
func init() { huma.NewError = describe }

// describe puts the causes of one of huma's own refusals into the detail. It quotes no value, which might
// be a secret.
func describe(status int, message string, causes ...error) huma.StatusError {
	const mostCauses = 10
	var details []string
	for _, cause := range causes[:min(len(causes), mostCauses)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			text := strings.Replace(detail.Message, "unexpected property", "unknown field", 1)
			details = append(details, fmt.Sprintf("%.200s: %s", strings.TrimPrefix(detail.Location, "body."), text))
		}
	}
	if len(details) > 0 {
		message = strings.Join(details, "; ")
	}
	if status == http.StatusBadRequest {
		status = http.StatusUnprocessableEntity
	}
	return &problem{Status: status, Detail: message}
}

// Explain returns what a caller may be told of an error. A fault of the server goes to the log instead.
func Explain(ctx context.Context, log *slog.Logger, err error) *protocol.Problem {
	if refusal, ok := errors.AsType[*protocol.Problem](err); ok {
		return refusal
	}
	if ctx.Err() == nil {
		log.Error("a request failed", "error", err)
	}
	return &protocol.Problem{Status: http.StatusServiceUnavailable, Detail: "the server cannot do this just now; its log says why"}
}

// WriteProblem answers a request with what Explain makes of err.
func WriteProblem(w http.ResponseWriter, request *http.Request, log *slog.Logger, err error) {
	writeRefusal(w, Explain(request.Context(), log, err))
}

func writeRefusal(w http.ResponseWriter, refusal *protocol.Problem) {
	switch refusal.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, refusal.Status, refusal)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}

// noRoute says in JSON what the mux would say in plain text.
func noRoute(mux *http.ServeMux, request *http.Request) error {
	var allowed []string
	var matched string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: request.URL}); pattern != "" {
			allowed, matched = append(allowed, method), pattern
		}
	}
	// A POST where an object's name would stand is a verb that does not exist.
	if allowed != nil && (request.Method != http.MethodPost || !strings.HasSuffix(matched, "}")) {
		return &protocol.Problem{Status: http.StatusMethodNotAllowed, Detail: "this path takes only " + strings.Join(allowed, ", ")}
	}
	return &protocol.Problem{Status: http.StatusNotFound, Detail: "there is no such path; " + openAPIPath + ".json lists them all"}
}
