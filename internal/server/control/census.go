package control

import (
	"context"
	"sync/atomic"
	"time"
)

// Census counts the machines that are not retired, by the slug of where they are placed.
type Census struct{ ByEnvironment, ByRing map[string]int }

// Census counts the machines of each environment and each ring.
func (s *Session) Census(ctx context.Context) (Census, error) {
	return reading(ctx, s, func(s *state) (Census, error) {
		census := Census{ByEnvironment: map[string]int{}, ByRing: map[string]int{}}
		for _, m := range s.machines.rows {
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
	// Writes counts the changes that shared the Commits, and CommitTime is what those took in all.
	Writes, Commits, FailedCommits int64
	CommitTime                     time.Duration
}

// meters are the counters behind an Activity.
type meters struct{ openPolls, writes, commits, failedCommits, commitTime atomic.Int64 }

func (m *meters) committed(writes int, took time.Duration, err error) {
	m.writes.Add(int64(writes))
	m.commits.Add(1)
	m.commitTime.Add(int64(took))
	if err != nil {
		m.failedCommits.Add(1)
	}
}

// Activity returns this replica's figures for the session's account.
func (s *Session) Activity() Activity {
	m := &s.account.meters
	return Activity{
		OpenPolls: m.openPolls.Load(), Writes: m.writes.Load(), Commits: m.commits.Load(),
		FailedCommits: m.failedCommits.Load(), CommitTime: time.Duration(m.commitTime.Load()),
	}
}
