package archive

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"
	"unicode/utf8"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/tree"
)

const (
	storesDir = "native/archives"
	indexFile = "index.json"
)

type sort string

const (
	file      sort = "file"
	link      sort = "link"
	directory sort = "directory"
)

// index lists what one download put at Path. The bytes of its files lie end to end in a blob, so
// that drift is repaired without the network.
type index struct {
	Path string `json:"path"`
	version
	// Single means that Path is the one file, and not the directory of the entries.
	Single  bool    `json:"single,omitempty"`
	Entries []entry `json:"entries"`
	// Surveyed means that Foreign was recorded, here and in the entries. An index may be older than that.
	Surveyed bool `json:"surveyed,omitempty"`
	// Foreign is as for an entry, and speaks of Path.
	Foreign bool `json:"foreign,omitempty"`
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
	// Mode and ModTime, in seconds, are zero where they are not known. Executable and Private then stand in for Mode.
	Mode    manifest.Mode `json:"mode,omitempty"`
	ModTime int64         `json:"mtime,omitempty"`
	// Foreign marks a directory, or a link to one, that was there before the archive.
	Foreign bool `json:"foreign,omitempty"`
	// RawPath and RawTarget are stored for text that is not UTF-8, which JSON would alter.
	RawPath   []byte `json:"raw_path,omitempty"`
	RawTarget []byte `json:"raw_target,omitempty"`
}

func (e entry) detail(privileged bool) tree.Detail {
	detail := tree.Detail{Mode: e.Mode, Private: e.Private, Foreign: e.Foreign}
	if e.ModTime != 0 {
		detail.ModTime = time.Unix(e.ModTime, 0)
	}
	// Only root can fill a directory that is read-only, or compare a file that is unreadable.
	switch {
	case privileged || e.Mode == 0:
	case e.Sort == directory:
		detail.Mode |= 0o700
	default:
		detail.Mode |= 0o400
	}
	return detail
}

func (x *index) is(wanted source) bool { return x != nil && x.version == wanted.version }

func (x *index) top() string {
	if x.Single {
		return path.Dir(x.Path)
	}
	return x.Path
}

// everything is the entries and the directory that holds them.
func (x *index) everything() []entry {
	if x.Single {
		return x.Entries
	}
	return slices.Concat([]entry{{Path: ".", Sort: directory, Foreign: x.Foreign}}, x.Entries)
}

// byName has everything under its whole path. The index may be nil.
func (x *index) byName() map[string]entry {
	entries := map[string]entry{}
	if x != nil {
		for _, entry := range x.everything() {
			entries[path.Join(x.top(), entry.Path)] = entry
		}
	}
	return entries
}

func (x *index) blob() string { return fmt.Sprintf("%s-%d", cmp.Or(x.Commit, x.SHA256), x.Strip) }

// store is the part of the state directory that belongs to one path.
type store struct {
	state *host.State
	dir   string
}

func storeFor(state *host.State, target string) store {
	sum := sha256.Sum256([]byte(target))
	return store{state: state, dir: path.Join(storesDir, hex.EncodeToString(sum[:16]))}
}

func (s store) path(name string) string { return s.state.Path(s.dir, name) }

// read returns nil when nothing is installed.
func (s store) read() (contents *index, err error) {
	if _, err = s.state.Read(path.Join(s.dir, indexFile), &contents); err != nil || contents == nil {
		return nil, err
	}
	for i := range contents.Entries {
		e := &contents.Entries[i]
		e.Path, e.Target = cmp.Or(string(e.RawPath), e.Path), cmp.Or(string(e.RawTarget), e.Target)
	}
	if !contents.Surveyed {
		contents.presumeForeign()
	}
	return contents, nil
}

func (s store) holds(contents *index) bool {
	_, err := os.Stat(s.path(contents.blob()))
	return err == nil
}

// write also drops the blobs of other versions.
func (s store) write(contents *index) error {
	for i := range contents.Entries {
		if e := &contents.Entries[i]; !utf8.ValidString(e.Path) || !utf8.ValidString(e.Target) {
			e.RawPath, e.RawTarget = []byte(e.Path), []byte(e.Target)
		}
	}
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

// fill has read put members into a blob, which takes its name only once it is whole.
func (s store) fill(ctx context.Context, contents *index, read func(*builder) error) error {
	partial := s.path("partial")
	defer os.Remove(partial)
	blob, err := os.Create(partial)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(blob, 1<<16)
	b := &builder{blob: buffered, index: contents, at: map[string]int{}, stopped: func() error { return context.Cause(ctx) }}
	if err := cmp.Or(read(b), buffered.Flush(), blob.Sync(), blob.Close()); err != nil {
		return err
	}
	return os.Rename(partial, s.path(contents.blob()))
}

func (s store) remove() error { return s.state.Remove(s.dir) }

// litter lists the blobs of the archives that are no longer declared. The index of one stays for as long as
// its path does, since that is all that a later removal needs.
func litter(env *resource.Env) (names []string) {
	declared := map[string]bool{}
	for _, r := range env.Manifest.Resources {
		archive := sourceOf(r)
		switch {
		case r.Ref.Type != manifest.TypeArchive && r.Ref.Type != manifest.TypeCheckout:
		case r.Err != nil:
			return nil // its path may be any
		case !archive.Absent:
			declared[storeFor(env.State, archive.Path).dir] = true
		}
	}
	stores, _ := os.ReadDir(env.State.Path(storesDir)) // there may be none
	for _, found := range stores {
		if s := (store{env.State, path.Join(storesDir, found.Name())}); !declared[s.dir] {
			names = append(names, s.litter(env.Host)...)
		}
	}
	return names
}

func (s store) litter(h *host.Host) (names []string) {
	installed, err := s.read()
	var info host.Info
	if installed != nil {
		info, err = h.Lstat(installed.Path)
	}
	if err == nil && !info.Exists() {
		return []string{s.dir}
	}
	files, _ := os.ReadDir(s.path("")) // what cannot be listed cannot be removed
	for _, file := range files {
		if file.Name() != indexFile {
			names = append(names, path.Join(s.dir, file.Name()))
		}
	}
	return names
}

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
