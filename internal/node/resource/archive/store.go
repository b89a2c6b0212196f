package archive

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const indexFile = "index.json"

type sort string

const (
	file      sort = "file"
	link      sort = "link"
	directory sort = "directory"
)

// index lists what one download put at Path. The bytes of its files lie end to end in a blob, so
// that drift is repaired without the network.
type index struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Strip  int    `json:"strip"`
	// Single means that Path is the one file, and not the directory of the entries.
	Single  bool    `json:"single,omitempty"`
	Entries []entry `json:"entries"`
}

type entry struct {
	Path       string `json:"path"`
	Sort       sort   `json:"sort"`
	Target     string `json:"target,omitempty"`
	Offset     int64  `json:"offset,omitempty"`
	Size       int64  `json:"size,omitempty"`
	Sum        []byte `json:"sum,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	Private    bool   `json:"private,omitempty"`
}

func (x *index) is(archive *manifest.Archive) bool {
	return x != nil && x.SHA256 == archive.SHA256 && x.Strip == archive.StripComponents
}

func (x *index) top() string {
	if x.Single {
		return path.Dir(x.Path)
	}
	return x.Path
}

// everything is the entries and the directory that was made for them.
func (x *index) everything() []entry {
	if x.Single {
		return x.Entries
	}
	return slices.Concat([]entry{{Path: ".", Sort: directory}}, x.Entries)
}

// newPaths lists where the index puts something that an earlier one, which may be nil, did not.
func (x *index) newPaths(earlier *index) (names []string) {
	had := map[string]bool{}
	if earlier != nil {
		for _, entry := range earlier.everything() {
			had[path.Join(earlier.top(), entry.Path)] = true
		}
	}
	for _, entry := range x.everything() {
		if name := path.Join(x.top(), entry.Path); !had[name] {
			names = append(names, name)
		}
	}
	return names
}

func (x *index) blob() string { return fmt.Sprintf("%s-%d", x.SHA256, x.Strip) }

// store is the part of the state directory that belongs to one path.
type store struct {
	state *host.State
	dir   string
}

func storeFor(state *host.State, target string) store {
	sum := sha256.Sum256([]byte(target))
	return store{state: state, dir: path.Join("native", "archives", hex.EncodeToString(sum[:16]))}
}

func (s store) path(name string) string { return s.state.Path(s.dir, name) }

// read returns nil when nothing is installed.
func (s store) read() (contents *index, err error) {
	_, err = s.state.Read(path.Join(s.dir, indexFile), &contents)
	return contents, err
}

func (s store) holds(contents *index) bool {
	_, err := os.Stat(s.path(contents.blob()))
	return err == nil
}

// write also drops the blobs of other versions.
func (s store) write(contents *index) error {
	if err := s.state.Write(path.Join(s.dir, indexFile), contents); err != nil {
		return err
	}
	found, err := os.ReadDir(s.path(""))
	for _, other := range found {
		if name := other.Name(); err == nil && name != indexFile && name != contents.blob() {
			err = s.state.Remove(path.Join(s.dir, name))
		}
	}
	return err
}

// prepare makes the store, and announces the blob of these contents so that an undo takes it away again.
func (s store) prepare(contents *index) error {
	if err := s.state.Create(); err != nil {
		return err
	}
	return s.state.Within(func(files *host.Host) error {
		return cmp.Or(files.Mkdir(s.dir, host.Attrs{NewMode: 0o700}), files.Expect(path.Join(s.dir, contents.blob())))
	})
}

func (s store) remove() error { return s.state.Remove(s.dir) }

func (s store) treeEntry(contents *index, e entry) manifest.TreeEntry {
	found := manifest.TreeEntry{Path: e.Path, Target: e.Target, Executable: e.Executable}
	if e.Sort != file {
		return found
	}
	found.Content = &manifest.Content{Size: e.Size, Open: func() (io.ReadCloser, error) {
		blob, err := os.Open(s.path(contents.blob()))
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(blob, e.Offset, e.Size), blob}, err
	}}
	copy(found.Content.Sum[:], e.Sum)
	return found
}
