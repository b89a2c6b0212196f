package api

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/limit"
	"kedge/internal/server/pki"
)

const (
	// maxAgentBodyBytes bounds every request of an agent other than a report or a plan.
	maxAgentBodyBytes = 64 << 10
	// Reports and plans over smallReportBytes take turns, so that together they stay within largeReportsBytes.
	smallReportBytes  = 16 << 10
	largeReportsBytes = 8 * protocol.MaxReportBytes
)

var errNoCertificate = &protocol.Problem{Status: http.StatusUnauthorized, Detail: "this needs a machine's certificate"}

// agentHandler returns the body of an answer, or nil for none.
type agentHandler func(http.ResponseWriter, *http.Request) (any, error)

// Agents returns the handler for /agent/.
func Agents(plane *control.Plane, parking *Parking, log *slog.Logger) http.Handler {
	mux, room := http.NewServeMux(), limit.NewMemory(largeReportsBytes)
	handle := func(path string, serve agentHandler) {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, request *http.Request) {
			body, err := serve(w, request)
			answerAgent(request.Context(), w, log, body, err)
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
	handle(protocol.PathReport, inTurn(room, asMachine(plane, protocol.MaxReportBytes, func(ctx context.Context, a control.Agent, body protocol.Report) (any, error) {
		return nil, a.Report(ctx, body)
	})))
	handle(protocol.PathPreview, inTurn(room, asMachine(plane, protocol.MaxReportBytes, func(ctx context.Context, a control.Agent, body protocol.PreviewAnswer) (any, error) {
		return nil, a.AnswerPreview(ctx, body)
	})))
	handle(protocol.PathPing, pong(time.Now()))
	mux.Handle("POST "+protocol.PathPoll, newPolls(plane, parking, log))
	return mux
}

// pong asks nothing of the database, since a whole fleet pings around each change.
func pong(started time.Time) agentHandler {
	return func(_ http.ResponseWriter, request *http.Request) (any, error) {
		if _, ok := pki.MachineOf(request.TLS); !ok {
			return nil, errNoCertificate
		}
		return protocol.Pong{UptimeMS: max(time.Since(started).Milliseconds(), 1)}, nil
	}
}

func answerAgent(ctx context.Context, w http.ResponseWriter, log *slog.Logger, body any, err error) {
	switch {
	case err != nil:
		writeRefusal(w, Explain(ctx, log, err))
	case body == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		writeJSON(w, http.StatusOK, body)
	}
}

// inTurn has a large body wait, unread, until there is room for it.
func inTurn(room *limit.Memory, serve agentHandler) agentHandler {
	return func(w http.ResponseWriter, request *http.Request) (any, error) {
		size := request.ContentLength
		if size < 0 {
			size = protocol.MaxReportBytes
		}
		if identity, ok := pki.MachineOf(request.TLS); ok && size > smallReportBytes && size <= protocol.MaxReportBytes {
			release, err := room.Reserve(request.Context(), identity.UUID, size)
			if err != nil {
				return nil, err
			}
			defer release()
		}
		return serve(w, request)
	}
}

func asMachine[B any](plane *control.Plane, most int64, serve func(context.Context, control.Agent, B) (any, error)) agentHandler {
	return func(w http.ResponseWriter, request *http.Request) (any, error) {
		agent, body, err := fromMachine[B](plane, w, request, most)
		if err != nil {
			return nil, err
		}
		return serve(request.Context(), agent, body)
	}
}

// fromMachine reads a request of the machine whose certificate the connection has proved.
func fromMachine[B any](plane *control.Plane, w http.ResponseWriter, request *http.Request, most int64) (agent control.Agent, body B, err error) {
	identity, ok := pki.MachineOf(request.TLS)
	if !ok {
		return agent, body, errNoCertificate
	}
	body, err = decode[B](w, request, most)
	return plane.Agent(identity, pki.KeyOf(request.TLS)), body, err
}
