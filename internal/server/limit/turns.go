package limit

import (
	"context"
	"sync"
	"time"
)

// Turns lets a few callers at a time into costly work, in order of arrival. When a whole fleet comes at
// once, each is then served quickly in its turn, rather than all slowly with all their memory in use.
type Turns struct {
	taken   chan struct{}
	longest time.Duration
}

// NewTurns returns count turns, each of which ends by itself after longest, so that slow callers only delay others.
func NewTurns(count int, longest time.Duration) *Turns {
	return &Turns{taken: make(chan struct{}, count), longest: longest}
}

// Take waits for a turn. Calling end more than once is harmless.
func (t *Turns) Take(ctx context.Context) (end func(), err error) {
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	leave := sync.OnceFunc(func() { <-t.taken })
	expiry := time.AfterFunc(t.longest, leave)
	return func() {
		expiry.Stop()
		leave()
	}, nil
}
