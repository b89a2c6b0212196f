package registry

import (
	"context"
	"slices"
	"sync"
	"time"
)

// CacheBytes bounds the tarballs that the embedded registry keeps in memory: two of the largest.
const CacheBytes = 128 << 20

const (
	cacheEntries = 256
	loadTimeout  = time.Minute
)

// cache keeps the tarballs that were pulled last, and loads each once however many machines ask together.
type cache struct {
	store Store

	mu      sync.Mutex
	entries []*cached // least recently used first
	size    int
}

type cached struct {
	grant
	loaded  chan struct{} // closed once tarball or err is set
	tarball []byte
	err     error
}

func (c *cache) get(ctx context.Context, key grant) ([]byte, error) {
	entry := c.touch(ctx, key)
	select {
	case <-entry.loaded:
		return entry.tarball, entry.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cache) touch(ctx context.Context, key grant) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, entry := range slices.Backward(c.entries) {
		if entry.grant == key {
			c.entries = append(slices.Delete(c.entries, i, i+1), entry)
			return entry
		}
	}
	entry := &cached{grant: key, loaded: make(chan struct{})}
	c.entries = append(c.entries, entry)
	go c.load(context.WithoutCancel(ctx), entry) // others may still want it when this caller has gone
	return entry
}

func (c *cache) load(ctx context.Context, entry *cached) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	tarball, err := c.store.Tarball(ctx, entry.account, entry.digest)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(entry.loaded)
	entry.tarball, entry.err = tarball, err
	at := slices.Index(c.entries, entry)
	if at < 0 {
		return
	}
	c.size += len(tarball)
	if err != nil {
		c.drop(at)
	}
	for c.size > CacheBytes || len(c.entries) > cacheEntries {
		c.drop(0)
	}
}

func (c *cache) drop(at int) {
	c.size -= len(c.entries[at].tarball)
	c.entries = slices.Delete(c.entries, at, at+1)
}
