//go:build system

package drill

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"kedge/internal/testbed"
)

// RequestsPerSecond is the traffic that each web server gets during a drill.
const RequestsPerSecond = 20

// traffic is a steady stream of requests for one machine's page, each on a new connection.
type traffic struct {
	// stop returns once no request is under way.
	stop func()

	mu         sync.Mutex
	sent, lost int
	// oddSince is when the first request since takeOdd was sent that did not get the old page.
	oddSince time.Time
}

// sendTraffic starts a stream for each web server, in their order.
func (f *Fleet) sendTraffic() (streams []*traffic) {
	for _, m := range f.webs {
		streams = append(streams, f.sendTo(m.Machine))
	}
	return streams
}

func (f *Fleet) sendTo(m *testbed.Machine) *traffic {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t := &traffic{stop: func() { cancel(); running.Wait() }}
	f.t.Cleanup(t.stop)
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: m.DialContext, DisableKeepAlives: true}}
	running.Go(func() {
		for ticks := time.Tick(time.Second / RequestsPerSecond); ctx.Err() == nil; <-ticks {
			running.Go(func() { t.request(client) })
		}
	})
	return t
}

func (t *traffic) request(client *http.Client) {
	sentAt := time.Now()
	var page []byte
	response, err := client.Get("http://127.0.0.1:8080/")
	if err == nil {
		page, err = io.ReadAll(response.Body)
		response.Body.Close()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent++; err != nil || response.StatusCode != http.StatusOK {
		t.lost++
	}
	if string(page) != oldVersion && t.oddSince.IsZero() {
		t.oddSince = sentAt
	}
}

// takeOdd returns when the machine first failed to serve the old page since the last call, or the zero time.
func (t *traffic) takeOdd() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	since := t.oddSince
	t.oddSince = time.Time{}
	return since
}

// Requests counts the traffic of a drill. A request is lost unless it gets a page, old or new.
type Requests struct{ Sent, Lost int }

func finish(streams []*traffic) (total Requests) {
	for _, t := range streams {
		t.stop()
		total.Sent, total.Lost = total.Sent+t.sent, total.Lost+t.lost
	}
	return total
}
