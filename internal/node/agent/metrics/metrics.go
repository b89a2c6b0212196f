// Package metrics exports an agent's condition to Prometheus. The datum_ names are those of Datum,
// so that its dashboards and alerts work.
package metrics

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// Refusal is why a revision was not taken.
type Refusal string

// The refusals.
const (
	RefusedUntrusted     Refusal = "untrusted-signer"
	RefusedNotDescendant Refusal = "not-descendant"
	RefusedInvalid       Refusal = "invalid"
)

// Values are the gauges that the agent sets, and one counter.
type Values struct {
	HostState protocol.HostState
	Resources map[protocol.UnitState]int
	// Attempted is the newest revision that the agent has seen, and Applied the one that it enforces.
	Attempted, Applied protocol.Artifact
	Manifest           string

	Observing, RebootRequired, Paused, Latched, Restoring, SourceUp bool
	Failures, Fights, Repairs                                       int
}

// Registry holds the metrics of one agent. Its zero value is ready, and safe for concurrent use.
type Registry struct {
	mu                       sync.Mutex
	values                   Values
	passes                   map[protocol.Outcome]int
	refusals                 map[Refusal]int
	lastAttempt, lastSuccess time.Time
	duration                 time.Duration
}

// Update edits the values.
func (r *Registry) Update(edit func(*Values)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.values)
}

// Recall shows a pass without counting it, as one from before a restart.
func (r *Registry) Recall(outcome protocol.Outcome, started, finished time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastAttempt, r.duration = finished, finished.Sub(started)
	if outcome != protocol.OutcomeFailed {
		r.lastSuccess = finished
	}
}

// Pass counts a whole pass.
func (r *Registry) Pass(outcome protocol.Outcome, started, finished time.Time) {
	r.Recall(outcome, started, finished)
	count(r, &r.passes, outcome)
}

// Refuse counts a refused revision.
func (r *Registry) Refuse(reason Refusal) { count(r, &r.refusals, reason) }

func count[K comparable](r *Registry, counters *map[K]int, key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if *counters == nil {
		*counters = map[K]int{}
	}
	(*counters)[key]++
}

// Listen serves /metrics until stop is called.
func (r *Registry) Listen(address string) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(r.Text()) // the scraper has gone
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(listener) }() // it ends only through Close
	return func() { server.Close() }, nil
}

// WriteFile replaces a file for node_exporter's textfile collector.
func (r *Registry) WriteFile(path string) error {
	dir, err := host.Open(filepath.Dir(path))
	if err == nil {
		defer dir.Close()
		err = dir.WriteFile("/"+filepath.Base(path), r.Text(), host.Attrs{})
	}
	if err != nil {
		return fmt.Errorf("cannot write the metrics to %s: %w", path, err)
	}
	return nil
}
