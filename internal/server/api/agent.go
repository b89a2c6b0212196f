package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
)

// maxAgentBodyBytes bounds every request of an agent other than a report or a plan.
const maxAgentBodyBytes = 64 << 10

// Agents returns the handler for /agent/.
func Agents(plane *control.Plane, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	handle := func(path string, serve func(http.ResponseWriter, *http.Request) (any, error)) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, request *http.Request) {
			switch body, err := serve(w, request); {
			case err != nil:
				WriteProblem(w, request, log, err)
			case body == nil:
				w.WriteHeader(http.StatusNoContent)
			default:
				writeJSON(w, http.StatusOK, body)
			}
		})
	}
	handle(protocol.PathEnroll, func(w http.ResponseWriter, request *http.Request) (any, error) {
		body, err := decode[protocol.EnrollRequest](w, request, maxAgentBodyBytes)
		if err != nil {
			return nil, err
		}
		return plane.Enroll(request.Context(), body)
	})
	handle(protocol.PathRenew, asMachine(plane, maxAgentBodyBytes, func(ctx context.Context, a control.Agent, body protocol.RenewRequest) (any, error) {
		return a.Renew(ctx, body)
	}))
	handle(protocol.PathReport, asMachine(plane, protocol.MaxReportBytes, func(ctx context.Context, a control.Agent, body protocol.Report) (any, error) {
		return nil, a.Report(ctx, body)
	}))
	handle(protocol.PathPreview, asMachine(plane, protocol.MaxReportBytes, func(ctx context.Context, a control.Agent, body protocol.PreviewAnswer) (any, error) {
		return nil, a.AnswerPreview(ctx, body)
	}))
	poll := asMachine(plane, maxAgentBodyBytes, func(ctx context.Context, a control.Agent, body protocol.Poll) (any, error) {
		assignment, err := a.Poll(ctx, body)
		if assignment == nil {
			return nil, err
		}
		return assignment, err
	})
	handle(protocol.PathPoll, func(w http.ResponseWriter, request *http.Request) (any, error) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(protocol.MaxPollWait + time.Minute)); err != nil {
			return nil, err
		}
		return poll(w, request)
	})
	return mux
}

// asMachine serves a request on behalf of the machine whose certificate the connection has proved.
func asMachine[B any](plane *control.Plane, most int64, serve func(context.Context, control.Agent, B) (any, error)) func(http.ResponseWriter, *http.Request) (any, error) {
	return func(w http.ResponseWriter, request *http.Request) (any, error) {
		identity, ok := pki.MachineOf(request.TLS)
		if !ok {
			return nil, &protocol.Problem{Status: http.StatusUnauthorized, Detail: "this needs a machine's certificate"}
		}
		body, err := decode[B](w, request, most)
		if err != nil {
			return nil, err
		}
		return serve(request.Context(), plane.Agent(identity, pki.KeyOf(request.TLS)), body)
	}
}

// decode ignores unknown fields, so that a newer agent can talk to this server.
func decode[B any](w http.ResponseWriter, request *http.Request, most int64) (body B, err error) {
	tooLarge := func() error {
		return &protocol.Problem{Status: http.StatusRequestEntityTooLarge, Detail: fmt.Sprintf("the body is over the limit of %d bytes", most)}
	}
	if request.ContentLength > most {
		return body, tooLarge()
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, request.Body, most))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, tooLarge()
	}
	if err != nil {
		// Not 422, which would make the agent drop its report.
		return body, &protocol.Problem{Status: http.StatusRequestTimeout, Detail: "the body did not arrive in time"}
	}
	if err := json.Unmarshal(data, &body); err != nil {
		return body, &protocol.Problem{Status: http.StatusUnprocessableEntity, Detail: "cannot read the body: " + err.Error()}
	}
	return body, nil
}
