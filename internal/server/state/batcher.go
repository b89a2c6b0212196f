package state

import (
	"fmt"
	"runtime/debug"
	"sync"
)

// batcher gathers the callers that arrive during one trip to the database, so that they share the next.
type batcher[T any] struct {
	most  int
	serve func([]T) error

	mu      sync.Mutex
	waiting []*batch[T]
	// serving means that a goroutine is emptying waiting.
	serving bool
}

type batch[T any] struct {
	items []T
	err   error
	done  chan struct{}
}

// join returns the outcome of a call of serve that has item, and that began after join did.
func (b *batcher[T]) join(item T) error {
	b.mu.Lock()
	if len(b.waiting) == 0 || len(b.waiting[len(b.waiting)-1].items) == b.most {
		b.waiting = append(b.waiting, &batch[T]{done: make(chan struct{})})
	}
	joined := b.waiting[len(b.waiting)-1]
	joined.items = append(joined.items, item)
	if !b.serving {
		b.serving = true
		go b.drain()
	}
	b.mu.Unlock()
	<-joined.done
	return joined.err
}

func (b *batcher[T]) drain() {
	for next := b.take(); next != nil; next = b.take() {
		b.run(next)
	}
}

func (b *batcher[T]) take() (next *batch[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.serving = len(b.waiting) > 0; b.serving {
		next, b.waiting[0], b.waiting = b.waiting[0], nil, b.waiting[1:]
	}
	return next
}

func (b *batcher[T]) run(next *batch[T]) {
	defer close(next.done)
	defer func() {
		// net/http confines a panic to its request, but this goroutine serves many.
		if cause := recover(); cause != nil {
			next.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	next.err = b.serve(next.items)
}
