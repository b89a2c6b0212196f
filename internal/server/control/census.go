package control

import (
	"context"

	"kedge/internal/server/state"
)

// Census counts the machines that are not retired, by the slug of where they are placed.
type Census struct{ ByEnvironment, ByRing map[string]int }

// Census counts the machines of each environment and each ring.
func (s *Session) Census(ctx context.Context) (Census, error) {
	return reading(ctx, s, func(s *model) (Census, error) {
		census := Census{ByEnvironment: map[string]int{}, ByRing: map[string]int{}}
		for _, m := range s.machines.Rows {
			if !m.Retired {
				census.ByEnvironment[m.Environment]++
				census.ByRing[m.Ring]++
			}
		}
		return census, nil
	})
}

// Activity is what this replica has done for one account since it started.
type Activity struct {
	// OpenPolls counts the agents that are waiting for work now.
	OpenPolls int64
	state.Stats
}

// Activity returns this replica's figures for the session's account.
func (s *Session) Activity() Activity {
	return Activity{OpenPolls: s.account.openPolls.Load(), Stats: s.account.Stats()}
}
