package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"kedge/internal/terminal"
)

// patience ends when --timeout is over.
func (c *call) patience() (context.Context, context.CancelFunc) {
	const forEver = 100 * 365 * day
	return context.WithTimeout(c.ctx, cmp.Or(c.duration("timeout", 0), forEver))
}

// stopped is the error of a command that could not follow something to its end. ctx is from patience, and advice
// says what goes on regardless.
func (c *call) stopped(ctx context.Context, cause error, advice string) error {
	switch {
	case c.ctx.Err() != nil:
		c.blank()
		cause = errors.New("interrupted")
	case ctx.Err() != nil:
		cause = errors.New("the time is up")
	}
	return terminal.Exit{Code: terminal.ExitFailed, Err: fmt.Errorf("%w\n%s", cause, advice)}
}

// took counts up to now if finished is nil.
func took(started time.Time, finished *time.Time) string {
	return milliseconds(float64(cmp.Or(finished, new(time.Now())).Sub(started).Milliseconds()))
}
