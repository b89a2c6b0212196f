package converge

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const writtenFile = "native/written.json"

// written knows what Kedge last wrote to each file, which decides whether a diff may leave the
// machine. It is apart from the ledger because it is large, and a quiet pass never needs it.
type written struct {
	read  sync.Once
	sums  map[string]string
	dirty bool
}

// load starts afresh after an error, which only withholds diffs.
func (w *written) load(state *host.State) map[string]string {
	w.read.Do(func() {
		if _, err := state.Read(writtenFile, &w.sums); err != nil || w.sums == nil {
			w.sums = map[string]string{}
		}
	})
	return w.sums
}

func shortSum(sum [sha256.Size]byte) string { return hex.EncodeToString(sum[:sha256.Size/2]) }

func (w *written) holds(state *host.State, name string, data []byte) bool {
	return w.load(state)[name] == shortSum(sha256.Sum256(data))
}

// wrote reports whether a file is as Kedge last wrote it.
func (m *Machine) wrote(name string) bool {
	recorded := m.written.load(m.state)[name]
	if recorded == "" {
		return false
	}
	now, _ := m.host.Snapshot(name, true)
	return strings.HasPrefix(now.Sum, recorded)
}

// note records the content of a resource that has been applied.
func (w *written) note(state *host.State, r *manifest.Resource) {
	record := func(name string, content *manifest.Content) {
		if content == nil || r.Sensitive {
			return
		}
		if sums, sum := w.load(state), shortSum(content.Sum); sums[name] != sum {
			sums[name], w.dirty = sum, true
		}
	}
	f := r.Desired.Footprint()
	record(f.Path, f.Content)
	for _, entry := range f.Entries {
		record(path.Join(f.Path, entry.Path), entry.Content)
	}
}

func (w *written) save(state *host.State) error {
	if !w.dirty {
		return nil
	}
	w.dirty = false
	return state.Write(writtenFile, w.sums)
}
