package fleet

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel calls work with each number below count, on all cores.
func inParallel(count int, work func(i int)) {
	if count < 2 {
		inOrder(count, work)
		return
	}
	var next atomic.Int64
	worker := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			work(i)
		}
	}
	var group sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) - 1 {
		group.Go(worker)
	}
	worker()
	group.Wait()
}

func inOrder(count int, work func(i int)) {
	for i := range count {
		work(i)
	}
}

// memo computes the value of each key once, however many goroutines ask.
type memo[V any] struct {
	// limit, unless it is zero, is the size at which the memo starts afresh.
	limit   int
	mutex   sync.RWMutex
	entries map[string]*memoEntry[V]
}

type memoEntry[V any] struct {
	once  sync.Once
	value V
	err   error
}

func (m *memo[V]) get(key string, compute func() V) V {
	value, _ := m.try(key, func() (V, error) { return compute(), nil })
	return value
}

func (m *memo[V]) try(key string, compute func() (V, error)) (V, error) {
	m.mutex.RLock()
	entry := m.entries[key]
	m.mutex.RUnlock()
	if entry == nil {
		entry = m.insert(key)
	}
	entry.once.Do(func() { entry.value, entry.err = compute() })
	return entry.value, entry.err
}

func (m *memo[V]) insert(key string) *memoEntry[V] {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if entry := m.entries[key]; entry != nil {
		return entry
	}
	if m.entries == nil || len(m.entries) == m.limit {
		m.entries = map[string]*memoEntry[V]{}
	}
	entry := &memoEntry[V]{}
	m.entries[key] = entry
	return entry
}

// peek returns a value that get has finished computing.
func (m *memo[V]) peek(key string) (value V, known bool) {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	if entry := m.entries[key]; entry != nil {
		return entry.value, true
	}
	return value, false
}
