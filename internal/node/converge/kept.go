package converge

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

const (
	keptDir = "kept"
	// maxKeptPasses bounds the kept copies, together with resource.KeepLimit.
	maxKeptPasses = 500
)

// keeper saves what one pass displaces, as kept/TIME/PATH in the state directory.
type keeper struct {
	host  *host.Host
	state *host.State

	mu sync.Mutex
	// pass is TIME, chosen by the first Keep.
	pass  string
	size  int64
	where map[*manifest.Resource]string
	// lost marks the resources that displaced more than the bound had room for.
	lost map[*manifest.Resource]bool
	// seen holds the paths that Keep was given. Only their first version is from before the pass.
	seen map[string]bool
}

func (k *keeper) Keep(r *manifest.Resource, name string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pass == "" {
		k.pass = time.Now().UTC().Format("20060102T150405.000000Z")
		k.where, k.lost = map[*manifest.Resource]string{}, map[*manifest.Resource]bool{}
		k.seen = map[string]bool{}
	}
	if k.seen[name] {
		return nil
	}
	err := k.host.Walk(name, func(entry string, info host.Info) error {
		if info.IsFile() && k.size+info.Size > resource.KeepLimit {
			k.lost[r] = true
			return nil
		}
		kept := k.state.Path(keptDir, k.pass, entry)
		if info.IsLink() {
			kept += ".link"
		}
		k.where[r] = commonPath(k.where[r], kept)
		return k.save(entry, info, kept)
	})
	if err != nil {
		return fmt.Errorf("cannot keep a copy of %s: %w", name, err)
	}
	k.seen[name] = true
	return nil
}

func (k *keeper) save(name string, info host.Info, kept string) error {
	if err := errors.Join(k.state.Create(), os.MkdirAll(filepath.Dir(kept), 0o700)); err != nil {
		return err
	}
	var err error
	switch {
	case info.IsFile():
		k.size += info.Size
		err = k.host.Save(name, kept)
	case info.IsDir():
		err = os.Mkdir(kept, 0o700)
	case info.IsLink():
		// As a link it could lead the next copy out of the state directory.
		err = os.WriteFile(kept, []byte(info.Target+"\n"), 0o600)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil // it was kept by itself, before the tree that it is in
	}
	return err
}

func commonPath(a, b string) string {
	for a != "" && !host.Within(a, b) {
		b = filepath.Dir(b)
	}
	return b
}

func (k *keeper) report(r *manifest.Resource, unit *protocol.Unit) {
	if unit.Kept = k.where[r]; k.lost[r] {
		unit.Reason += fmt.Sprintf(" (old content beyond %d MiB is not kept)", resource.KeepLimit>>20)
	}
}

// keptIndex knows the size of each pass's copies, so that a repair need not add them up again.
type keptIndex struct{ sizes map[string]int64 }

// prune drops the oldest passes until the rest, the latest among them, are within the bounds.
// What it cannot drop, the next pass that keeps something will.
func (x *keptIndex) prune(state *host.State, latest *keeper) {
	if len(latest.where) == 0 {
		return
	}
	entries, _ := os.ReadDir(state.Path(keptDir))
	sizes, total := make(map[string]int64, len(entries)), int64(0)
	for _, entry := range entries {
		size, known := x.sizes[entry.Name()]
		if entry.Name() == latest.pass {
			size = latest.size
		} else if !known {
			size = treeSize(state.Path(keptDir, entry.Name()))
		}
		sizes[entry.Name()], total = size, total+size
	}
	for _, entry := range entries {
		if name := entry.Name(); name != latest.pass && (len(sizes) > maxKeptPasses || total > resource.KeepLimit) {
			_ = os.RemoveAll(state.Path(keptDir, name))
			total -= sizes[name]
			delete(sizes, name)
		}
	}
	x.sizes = sizes
}

func treeSize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return nil
	})
	return size
}
