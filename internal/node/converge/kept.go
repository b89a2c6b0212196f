package converge

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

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
	// wrote reports whether a file is as Kedge wrote it, and so can be had again from a release.
	wrote func(name string) bool

	// pruned has the resources that the pass prunes.
	pruned map[*manifest.Resource]bool

	mu sync.Mutex
	// pass is TIME, chosen by the first Keep.
	pass   string
	size   int64
	shares map[*manifest.Resource]*share
	// seen holds the paths that have a copy, or had nothing to copy. Only their first version is from before the pass.
	seen map[string]bool
}

// share is what is kept for one resource.
type share struct {
	copies []keptCopy
	// displaced counts all of its content, kept or not, and settled the copies that have been settled.
	displaced int64
	settled   int
	// lost means that some had no room.
	lost bool
}

type keptCopy struct {
	name string
	info host.Info
	// at is the copy's real path.
	at string
	// found is set for what a purge or pruning may have to put back.
	found host.Snapshot
}

func (k *keeper) Keep(r *manifest.Resource, names ...string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pass == "" {
		k.pass = time.Now().UTC().Format("20060102T150405.000000Z")
		k.shares, k.seen = map[*manifest.Resource]*share{}, map[string]bool{}
	}
	if k.shares[r] == nil {
		k.shares[r] = &share{}
	}
	var entries []keptCopy
	for _, name := range names {
		found := false
		err := k.host.Walk(name, func(entry string, info host.Info) error {
			if found = true; !k.seen[entry] {
				entries = append(entries, keptCopy{name: entry, info: info})
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("cannot keep a copy of %s: %w", name, err)
		}
		if !found {
			k.seen[name] = true
		}
	}
	entries, err := k.admit(k.shares[r], entries)
	for _, entry := range entries {
		if err := k.save(r, entry); err != nil {
			return fmt.Errorf("cannot keep a copy of %s: %w", entry.name, err)
		}
	}
	return err
}

func (c keptCopy) size() int64 {
	if c.info.IsFile() {
		return c.info.Size
	}
	return 0
}

func sizeOf(copies []keptCopy) (size int64) {
	for _, c := range copies {
		size += c.size()
	}
	return size
}

// admit returns the entries that are to be kept. It refuses what a pass of its own could keep, and this one cannot.
func (k *keeper) admit(s *share, entries []keptCopy) ([]keptCopy, error) {
	all := sizeOf(entries)
	if k.size+all <= resource.KeepLimit && !s.lost {
		s.displaced += all
		return entries, nil
	}
	entries = slices.DeleteFunc(entries, func(c keptCopy) bool { return c.size() > 0 && k.wrote(c.name) })
	size := sizeOf(entries)
	if s.displaced+size <= resource.KeepLimit {
		if k.size+size > resource.KeepLimit {
			return nil, fmt.Errorf("cannot keep a copy of %s, so it stays: with what this pass has displaced already, that is more than %d MiB; change it in a pass of its own",
				entries[0].name, resource.KeepLimit>>20)
		}
		s.displaced += size
		return entries, nil
	}
	// No pass could keep all of this. It must leave room for the resources that follow.
	s.displaced += size
	room := resource.KeepLimit/2 - k.size
	return slices.DeleteFunc(entries, func(c keptCopy) bool {
		if c.size() > max(room, 0) {
			s.lost = true
			return true
		}
		room -= c.size()
		return false
	}), nil
}

func (k *keeper) save(r *manifest.Resource, c keptCopy) error {
	const linkSuffix = ".link"
	if c.at = k.state.Path(keptDir, k.pass, c.name); c.info.IsLink() && len(filepath.Base(c.at)+linkSuffix) <= unix.NAME_MAX {
		if c.at += linkSuffix; k.seen[c.name+linkSuffix] || k.host.Exists(c.name+linkSuffix) {
			c.at += "~" // a sibling has that name
		}
	}
	err := errors.Join(k.state.Create(), os.MkdirAll(filepath.Dir(c.at), 0o700))
	if err == nil && r != nil && (r.Ref.Type == manifest.TypeDirectory || k.pruned[r]) {
		c.found, err = k.host.Snapshot(c.name, false)
	}
	switch {
	case err != nil:
	case c.info.IsFile():
		err = k.host.Save(c.name, c.at)
	case c.info.IsDir():
		err = os.MkdirAll(c.at, 0o700)
	case c.info.IsLink():
		// As a link it could lead the next copy out of the state directory.
		err = os.WriteFile(c.at, []byte(c.info.Target+"\n"), 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	k.size, k.seen[c.name] = k.size+c.size(), true
	k.shares[r].copies = append(k.shares[r].copies, c)
	return nil
}

// settle follows a change. It drops the copies of what was not displaced after all, so that a change which
// fails on every pass evicts nothing, and makes sure that nothing can alter the others. Each file may have
// this many names in the state directory.
func (k *keeper) settle(s *share, names int) {
	fresh := s.copies[s.settled:]
	for i, c := range slices.Backward(fresh) {
		if now, _ := k.host.Lstat(c.name); now.IsUnchanged(c.info) {
			k.drop(c)
			fresh[i].at = ""
		} else if c.info.IsFile() {
			_ = host.Detach(c.at, c.info.Size, names) // a copy that may change is better than none
		}
	}
	s.copies = slices.DeleteFunc(s.copies, func(c keptCopy) bool { return c.at == "" })
	s.settled = len(s.copies)
}

// drop also removes the directories that were made only for the copy.
func (k *keeper) drop(c keptCopy) {
	k.size, k.seen[c.name] = k.size-c.size(), false
	_ = os.Remove(c.at)
	for name := filepath.Dir(c.name); !k.seen[name] && os.Remove(k.state.Path(keptDir, k.pass, name)) == nil && name != "/"; {
		name = filepath.Dir(name)
	}
}

// ownNames is how many names a kept file has that are Kedge's: the journal saves it too.
func (f *files) ownNames() int {
	if f.pass.journal != nil {
		return 2
	}
	return 1
}

// report settles the copies of a change, and says where they are.
func (f *files) report(r *manifest.Resource, unit *protocol.Unit) {
	s := f.shares[r]
	if s == nil {
		return
	}
	f.settle(s, f.ownNames())
	for _, c := range s.copies {
		unit.Kept = commonPath(unit.Kept, c.at)
	}
	if s.lost {
		unit.Reason += fmt.Sprintf(" (the old content is more than %d MiB, so some or all of it is not kept)", resource.KeepLimit>>20)
	}
}

// finish settles the rest of a pass's copies, and makes room for them.
func (f *files) finish() {
	held := 0
	for _, s := range f.shares {
		f.settle(s, f.ownNames())
		held += len(s.copies)
	}
	if held > 0 {
		f.pass.machine.kept.prune(f.state, f.keeper)
	}
}

func commonPath(a, b string) string {
	for a != "" && !host.Within(a, b) {
		b = filepath.Dir(b)
	}
	return b
}

// keptIndex knows the size of each pass's copies, so that a repair need not add them up again.
type keptIndex struct{ sizes map[string]int64 }

// prune drops the oldest passes until the rest, the latest among them, are within the bounds.
// What it cannot drop, the next pass that keeps something will.
func (x *keptIndex) prune(state *host.State, latest *keeper) {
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
