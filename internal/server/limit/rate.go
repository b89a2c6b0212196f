// Package limit keeps any one caller from using up the server: its time, its sockets or its memory.
package limit

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"kedge/internal/protocol"
)

// Rate gives each caller a number of requests a second, and lets it save up those of BurstSeconds.
type Rate struct {
	perSecond int
	of        string

	mu      sync.Mutex
	callers map[string]*rate.Limiter
	swept   time.Time
}

// BurstSeconds is how many seconds' worth of requests may come at once.
const BurstSeconds = 10

// NewRate takes the words that end a refusal, such as "for one token".
func NewRate(perSecond int, of string) *Rate {
	return &Rate{perSecond: perSecond, of: of, callers: map[string]*rate.Limiter{}}
}

// Take counts a request, or refuses it.
func (r *Rate) Take(caller string, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.swept).Abs() > BurstSeconds*time.Second {
		r.swept = now
		maps.DeleteFunc(r.callers, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(l.Burst()) })
	}
	if r.callers[caller] == nil {
		r.callers[caller] = rate.NewLimiter(rate.Limit(r.perSecond), r.perSecond*BurstSeconds)
	}
	if r.callers[caller].AllowN(now, 1) {
		return nil
	}
	return &protocol.Problem{Status: http.StatusTooManyRequests, Detail: fmt.Sprintf("this is over the limit of %d requests a second %s", r.perSecond, r.of)}
}
