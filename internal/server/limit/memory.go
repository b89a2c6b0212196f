package limit

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"kedge/internal/protocol"
)

// patience ends well before an agent gives up on its request.
const patience = 20 * time.Second

// Memory bounds the bytes of the bodies that are in hand at once. Each caller has one turn at a time, so
// that one which sends slowly cannot take it all.
type Memory struct {
	bytes   *semaphore.Weighted
	callers sync.Map
}

// NewMemory returns room for that many bytes.
func NewMemory(bytes int64) *Memory { return &Memory{bytes: semaphore.NewWeighted(bytes)} }

// Reserve waits for room, in order of arrival.
func (m *Memory) Reserve(ctx context.Context, caller string, bytes int64) (release func(), err error) {
	if _, busy := m.callers.LoadOrStore(caller, true); busy {
		return nil, &protocol.Problem{Status: http.StatusTooManyRequests, Detail: "a machine can send only one large body at a time"}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if m.bytes.Acquire(ctx, bytes) != nil {
		m.callers.Delete(caller)
		return nil, &protocol.Problem{Status: http.StatusServiceUnavailable, Detail: "the server is busy with other large reports"}
	}
	return func() {
		m.bytes.Release(bytes)
		m.callers.Delete(caller)
	}, nil
}
