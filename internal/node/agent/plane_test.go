package agent_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"maps"
	"net"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/release"
	"kedge/internal/server/pki"
)

// plane is a control plane for one machine that says what a test tells it to, including what the real
// one never would. Its TLS is the real server's.
type plane struct {
	t    *testing.T
	keys *pki.Keys
	url  string
	// pipes carries connections within the process, as a synctest bubble needs. It is nil on a real port.
	pipes *pipeListener

	mu sync.Mutex
	planeState
	tarballs map[string][]byte
	changed  chan struct{}
	conns    []net.Conn
}

type planeState struct {
	assignment protocol.Assignment
	down       bool
	// startedAt is when it last came up. While that is zero it is too old to answer a ping.
	startedAt time.Time
	// filtered, if set, says whether the packets of new connections are being dropped.
	filtered func() bool
	// fault may answer a request in the plane's place, and says whether it did.
	fault func(http.ResponseWriter, *http.Request) bool

	dials    []time.Time
	requests map[string]int
	status   protocol.AgentStatus
	// results holds each result once, as the real server does: an agent that stops before the answer sends it again.
	results []protocol.Result
	repeats int
	drift   []protocol.DriftRecord
	answers []protocol.PreviewAnswer
	// pullToken is the only credential that the registry takes.
	pullToken string
	// certificateExpiry is that of the certificate that came with the last poll.
	certificateExpiry time.Time
}

func (s *planeState) record(report protocol.Report) {
	for _, result := range report.Results {
		if slices.ContainsFunc(s.results, func(earlier protocol.Result) bool { return earlier.ID == result.ID }) {
			s.repeats++
		} else {
			s.results = append(s.results, result)
		}
	}
	s.drift = append(s.drift, report.Drift...)
}

func newPlane(t *testing.T, listener net.Listener) *plane {
	p := &plane{t: t, tarballs: map[string][]byte{}, changed: make(chan struct{})}
	p.requests, p.startedAt = map[string]int{}, time.Now().Add(-time.Hour)
	if listener == nil {
		p.pipes = &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		listener = p.pipes
	}
	p.url = "https://" + listener.Addr().String()
	p.keys = must(pki.Open(t.TempDir(), time.Now))
	server := &http.Server{
		Handler: p, ErrorLog: log.New(t.Output(), "plane: ", 0),
		TLSConfig: must(p.keys.ServerTLS(pki.TLSOptions{Names: []string{"127.0.0.1", "localhost"}})),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { server.Close() })
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *plane) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	p.mu.Lock()
	p.dials, p.conns = append(p.dials, time.Now()), append(p.conns, far)
	down, filtered := p.down, p.filtered
	p.mu.Unlock()
	if filtered != nil && filtered() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(2 * time.Minute):
			return nil, errors.New("connection timed out")
		}
	}
	if down {
		return nil, errors.New("connection refused")
	}
	select {
	case p.pipes.conns <- far:
		return near, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// edit changes the plane and wakes a waiting poll if the assignment has changed.
func (p *plane) edit(change func(*planeState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.planeState)
	close(p.changed)
	p.changed = make(chan struct{})
	if p.down {
		for _, conn := range p.conns {
			conn.Close()
		}
		p.conns = nil
	}
}

func (p *plane) seen() planeState {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.planeState
	state.requests = maps.Clone(state.requests)
	return state
}

func (p *plane) setDown(down bool) {
	p.edit(func(s *planeState) {
		if s.down && !down && !s.startedAt.IsZero() {
			s.startedAt = time.Now()
		}
		s.down = down
	})
}

func (p *plane) pause(paused bool) { p.edit(func(s *planeState) { s.assignment.Paused = paused }) }

// publish makes work from a release's files.
func (p *plane) publish(version string, files map[string]string) *protocol.Work {
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	dirs := map[string]bool{".": true}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if dir := path.Dir(name); !dirs[dir] && fs.ValidPath(dir) {
			dirs[dir] = true
			_ = archive.WriteHeader(&tar.Header{Name: dir + "/", Mode: 0o755})
		}
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		must(archive.Write([]byte(files[name])))
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		p.t.Fatal(err)
	}
	digest := release.Digest(tarball.Bytes())
	p.edit(func(*planeState) { p.tarballs[digest] = tarball.Bytes() })
	return &protocol.Work{
		WorkID: protocol.WorkID{ReleaseUUID: version}, Hostname: "web-1",
		Artifact: protocol.Artifact{
			Version: version, Engine: protocol.EngineNative, SHA256: digest, Size: int64(tarball.Len()),
			GitSHA: "commit-" + version, CommittedAt: time.Unix(1700000000, 0),
		},
	}
}

func pullOf(work *protocol.Work) protocol.Pull {
	return protocol.Pull{URL: "/v2/fleet/blobs/" + work.Artifact.SHA256}
}

func (p *plane) offer(work *protocol.Work) {
	p.edit(func(s *planeState) { s.assignment.Work, s.assignment.Pull = new(*work), new(pullOf(work)) })
}

// stay offers work with no way to pull it. Nil offers nothing.
func (p *plane) stay(work *protocol.Work) {
	p.edit(func(s *planeState) { s.assignment.Work, s.assignment.Pull = work, nil })
}

func (p *plane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.requests[r.URL.Path]++
	fault := p.fault
	p.mu.Unlock()
	if fault != nil && fault(w, r) {
		return
	}
	if _, known := pki.MachineOf(r.TLS); !known && r.URL.Path != protocol.PathEnroll {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	p.serve(w, r)
}

func (p *plane) serve(w http.ResponseWriter, r *http.Request) {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, protocol.MaxReportBytes))
	switch r.URL.Path {
	case protocol.PathEnroll, protocol.PathRenew:
		var request protocol.EnrollRequest
		_ = body.Decode(&request)
		certificate := must(p.keys.IssueMachine(request.CSR, pki.Machine{Account: "default", UUID: "m1"}))
		_ = json.NewEncoder(w).Encode(protocol.Identity{MachineUUID: "m1", Hostname: "web-1", Certificate: certificate, CA: p.keys.CAPEM()})
	case protocol.PathPoll:
		var poll protocol.Poll
		_ = body.Decode(&poll)
		p.poll(w, r, poll)
	case protocol.PathReport:
		var report protocol.Report
		if body.Decode(&report) != nil || max(len(report.Results), len(report.Drift)) > protocol.MaxReportRecords {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		p.edit(func(s *planeState) { s.record(report) })
	case protocol.PathPing:
		if started := p.seen().startedAt; started.IsZero() {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_ = json.NewEncoder(w).Encode(protocol.Pong{UptimeMS: time.Since(started).Milliseconds() + 1})
		}
	case protocol.PathPreview:
		var answer protocol.PreviewAnswer
		_ = body.Decode(&answer)
		p.edit(func(s *planeState) { s.answers = append(s.answers, answer) })
	default:
		p.mu.Lock()
		tarball, token := p.tarballs[path.Base(r.URL.Path)], p.pullToken
		p.mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(tarball)
	}
}

func (p *plane) poll(w http.ResponseWriter, r *http.Request, poll protocol.Poll) {
	timeout := time.After(time.Duration(poll.WaitSeconds) * time.Second)
	p.edit(func(s *planeState) { s.status, s.certificateExpiry = poll.Status, r.TLS.PeerCertificates[0].NotAfter })
	for {
		p.mu.Lock()
		assignment, changed := p.assignment, p.changed
		assignment.ETag = release.Digest(must(json.Marshal(assignment)))
		if assignment.ETag != poll.ETag {
			p.pullToken = rand.Text()
			if assignment.Pull != nil {
				assignment.Pull = &protocol.Pull{URL: assignment.Pull.URL, Token: p.pullToken}
			}
			if assignment.Preview != nil {
				assignment.Preview = new(*assignment.Preview)
				assignment.Preview.Pull.Token = p.pullToken
			}
		}
		p.mu.Unlock()
		if assignment.ETag != poll.ETag {
			_ = json.NewEncoder(w).Encode(assignment)
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-timeout:
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8443} }
