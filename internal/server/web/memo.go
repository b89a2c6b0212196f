package web

import (
	"sync"
	"time"
)

const (
	// slowAnswer is the least that an answer must have cost to be used again.
	slowAnswer = 100 * time.Millisecond
	// reuseFactor is how many times its cost a slow answer stays good for.
	reuseFactor = 20
)

// memo keeps live pages from repeating a slow query, which would load the database most just when the fleet
// is in trouble. A quick query is always run afresh.
type memo[T any] struct {
	mu        sync.Mutex
	answer    T
	goodUntil time.Time
}

func (m *memo[T]) get(query func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	began := time.Now()
	if began.Before(m.goodUntil) {
		return m.answer, nil
	}
	answer, err := query()
	if cost := time.Since(began); err == nil && cost >= slowAnswer {
		m.answer, m.goodUntil = answer, began.Add(reuseFactor*cost)
	}
	return answer, err
}
