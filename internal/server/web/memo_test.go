package web

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySlowAnswersAreUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[int]
		for i, step := range []struct {
			wait, cost time.Duration
			want       int
		}{{0, time.Millisecond, 0}, {0, time.Second, 1}, {10 * time.Second, time.Second, 1}, {10 * time.Second, time.Millisecond, 3}, {0, 0, 4}} {
			time.Sleep(step.wait)
			got, err := m.get(func() (int, error) {
				time.Sleep(step.cost)
				return i, nil
			})
			if got != step.want || err != nil {
				t.Errorf("step %d has the answer of step %d (%v), want %d", i, got, err, step.want)
			}
		}
	})
}
