package control

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

type warmth struct {
	epoch   int64
	rollout string
}

// warmHashes works out, on every core, the hashes that a change of values or a new rollout calls for. The
// rules would otherwise ask for them one by one, and for a large environment just as it is promoted.
func (s *model) warmHashes() {
	now := warmth{s.epoch, s.rules.Running()}
	if s.warmed != nil && *s.warmed == now {
		return
	}
	s.warmed = &now
	running, _ := s.rules.Rollout(now.rollout) // it has no release if there is none
	machines := slices.Collect(maps.Values(s.machines.Rows))
	var workers sync.WaitGroup
	var failure atomic.Pointer[any]
	for share := range slices.Chunk(machines, max(len(machines)/runtime.GOMAXPROCS(0)+1, minWarmShare)) {
		workers.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failure.Store(&cause)
				}
			}()
			for _, m := range share {
				for _, release := range []string{m.Given.ReleaseUUID, running.ReleaseUUID} {
					if release != "" && m.placed() && !m.Retired {
						_, _ = s.valuesHash(&m.Machine, release) // the memo keeps the error too
					}
				}
			}
		})
	}
	workers.Wait()
	if cause := failure.Load(); cause != nil {
		panic(*cause) // where it fails one commit, and not the process
	}
}

// minWarmShare is the fewest machines that are worth a goroutine.
const minWarmShare = 500
