// Package metrics serves the control plane's figures to Prometheus.
package metrics

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"kedge/internal/protocol"
	"kedge/internal/server/api"
	"kedge/internal/server/control"
)

// Exporter answers a scrape with the figures of the token's account, and those of the process.
type Exporter struct {
	plane    *control.Plane
	log      *slog.Logger
	requests *metrics.Set
}

// New returns an Exporter that has counted no request.
func New(plane *control.Plane, log *slog.Logger) *Exporter {
	return &Exporter{plane: plane, log: log, requests: metrics.NewSet()}
}

func (e *Exporter) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var text bytes.Buffer
	session, err := e.plane.Authenticate(request.Context(), api.Bearer(request))
	if err == nil {
		err = writeAccount(request.Context(), &text, session)
	}
	if err != nil {
		api.WriteProblem(w, request, e.log, err)
		return
	}
	e.requests.WritePrometheus(&text)
	metrics.WriteProcessMetrics(&text)
	metrics.WriteFDMetrics(&text)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = text.WriteTo(w) // it fails only if the caller has gone
}

// Measure counts and times the requests of one part of the server.
func (e *Exporter) Measure(part string, next http.Handler) http.Handler {
	durations := e.requests.GetOrCreatePrometheusHistogram(fmt.Sprintf("kedge_server_request_duration_seconds{part=%q}", part))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		began, recorder := time.Now(), &statusRecorder{ResponseWriter: w}
		next.ServeHTTP(recorder, request)
		// A long poll is slow on purpose.
		if request.URL.Path != protocol.PathPoll {
			durations.UpdateDuration(began)
		}
		code := cmp.Or(recorder.status, http.StatusOK)
		if request.Context().Err() != nil && code >= http.StatusInternalServerError {
			code = statusClientLeft
		}
		e.requests.GetOrCreateCounter(fmt.Sprintf(`kedge_server_requests_total{part=%q,code="%d"}`, part, code)).Inc()
	})
}

// statusClientLeft keeps abandoned requests apart from the server's faults.
const statusClientLeft = 499

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets handlers reach the connection's deadlines.
func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
