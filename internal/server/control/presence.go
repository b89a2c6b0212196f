package control

import (
	"sync"
	"time"
)

// presence is what this replica knows of an account's long polls.
type presence struct {
	mu sync.Mutex
	// wakeups holds a channel for each machine that is waited on. Closing it wakes all who wait.
	wakeups map[string]chan struct{}
	// dropped is when each machine's poll was cut off, if it has not polled here since.
	dropped map[string]time.Time
}

// subscribe returns a channel that closes when the machine's assignment may next have changed.
func (p *presence) subscribe(machine string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.dropped, machine)
	if p.wakeups == nil {
		p.wakeups = map[string]chan struct{}{}
	}
	if p.wakeups[machine] == nil {
		p.wakeups[machine] = make(chan struct{})
	}
	return p.wakeups[machine]
}

func (p *presence) wake(machines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, machine := range machines {
		if wakeup := p.wakeups[machine]; wakeup != nil {
			close(wakeup)
			delete(p.wakeups, machine)
		}
	}
}

func (p *presence) wakeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, wakeup := range p.wakeups {
		close(wakeup)
	}
	clear(p.wakeups)
}

func (p *presence) drop(machine string, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dropped == nil {
		p.dropped = map[string]time.Time{}
	}
	p.dropped[machine] = now
}

func (p *presence) hasDropped(before time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, at := range p.dropped {
		if at.Before(before) {
			return true
		}
	}
	return false
}

// takeDropped returns and forgets the machines that were cut off before a time.
func (p *presence) takeDropped(before time.Time) (machines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for machine, at := range p.dropped {
		if at.Before(before) {
			machines = append(machines, machine)
			delete(p.dropped, machine)
		}
	}
	return machines
}
