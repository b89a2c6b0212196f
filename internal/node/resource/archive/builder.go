package archive

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"kedge/internal/manifest"
)

const (
	maxEntries = 200_000
	maxPath    = 4096
)

// builder turns the members of an archive into an index, and refuses any that could reach outside it.
type builder struct {
	blob    io.Writer
	index   *index
	stopped func() error
	// at finds an entry by its path.
	at map[string]int
	// offset is the size of the blob, and total that of the files, where a hard link counts again.
	offset, total int64
}

// relative strips a member's name. It is empty for a member that has nothing left.
func (b *builder) relative(name string) (string, error) {
	elements := slices.DeleteFunc(strings.Split(name, "/"), func(element string) bool { return element == "" })
	if path.IsAbs(name) || slices.Contains(elements, "..") {
		return "", fmt.Errorf("%q leads out of the archive", name)
	}
	if len(name) > maxPath {
		return "", fmt.Errorf("a name is longer than %d bytes", maxPath)
	}
	// As in tar, a leading "." counts as a component.
	if stripped := path.Join(elements[min(b.index.Strip, len(elements)):]...); stripped != "." {
		return stripped, nil
	}
	return "", nil
}

// member is the header of one thing in an archive. Its owner is left behind.
type member struct {
	name, target string
	mode         fs.FileMode
	size         int64
	modified     time.Time
}

// permissions are as packed, less setuid and setgid. They are zero if none were.
func (m member) permissions() manifest.Mode {
	mode := manifest.Mode(m.mode.Perm())
	switch {
	case m.mode.IsDir() && m.mode&fs.ModeSticky != 0:
		return mode | syscall.S_ISVTX
	case mode&0o002 != 0:
		// This is how all looks that was packed on a system without permissions.
		return mode &^ 0o022
	}
	return mode
}

func (b *builder) add(m member, source io.Reader) error {
	relative, err := b.relative(m.name)
	switch {
	case err != nil || relative == "":
		return err
	case m.mode.IsDir():
		return b.put(entry{Path: relative, Sort: directory, Mode: m.permissions()})
	case m.mode.IsRegular():
		return b.addFile(relative, m, source)
	case m.mode&fs.ModeSymlink != 0 && m.target != "" && len(m.target) <= maxPath:
		return b.put(entry{Path: relative, Sort: link, Target: m.target})
	}
	return fmt.Errorf("%q is not a file, a directory or a link", m.name)
}

func (b *builder) addFile(relative string, m member, source io.Reader) error {
	added := entry{Path: relative, Sort: file, Offset: b.offset, Size: m.size, Mode: m.permissions(), Executable: m.mode&0o111 != 0}
	if m.modified.Unix() > 0 {
		added.ModTime = m.modified.Unix()
	}
	if err := b.put(added); err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(b.blob, hash), source, m.size); err != nil {
		return fmt.Errorf("%q: %w", relative, err)
	}
	b.index.Entries[b.at[relative]].Sum = hash.Sum(nil)
	b.offset += m.size
	return nil
}

// addSingle makes all of a stream the one file. Its mode is a guess, so only whether it is executable is managed.
func (b *builder) addSingle(source *bufio.Reader) error {
	added, hash := entry{Path: path.Base(b.index.Path), Sort: file, Executable: isProgram(source)}, sha256.New()
	var err error
	if added.Size, err = io.Copy(io.MultiWriter(b.blob, hash), io.LimitReader(source, maxBytes+1)); err != nil {
		return err
	}
	added.Sum, b.index.Single = hash.Sum(nil), true
	return b.put(added)
}

// addHardLink makes a copy of an earlier file.
func (b *builder) addHardLink(name, original string) error {
	relative, err := b.relative(name)
	if err != nil || relative == "" {
		return err
	}
	if original, err = b.relative(original); err != nil {
		return err
	}
	i, known := b.at[original]
	if !known || b.index.Entries[i].Sort == directory {
		return fmt.Errorf("%q is a hard link to no earlier file", name)
	}
	added := b.index.Entries[i]
	added.Path = relative
	return b.put(added)
}

// put adds an entry after its parents. As in tar, a later file replaces one of the same name.
func (b *builder) put(added entry) error {
	if b.total += min(added.Size, maxBytes+1); b.total > maxBytes {
		return fmt.Errorf("it unpacks to more than %d GiB", maxBytes>>30)
	}
	if i, known := b.at[added.Path]; known {
		if earlier := b.index.Entries[i].Sort; earlier != added.Sort {
			return fmt.Errorf("%q is both a %s and a %s", added.Path, earlier, added.Sort)
		}
		if added.Sort != directory || added.Mode != 0 {
			b.index.Entries[i] = added
		}
		return b.stopped()
	}
	if parent := path.Dir(added.Path); parent != "." {
		if err := b.put(entry{Path: parent, Sort: directory}); err != nil {
			return err
		}
	}
	if len(b.index.Entries) == maxEntries {
		return fmt.Errorf("it has more than %d entries", maxEntries)
	}
	b.at[added.Path] = len(b.index.Entries)
	b.index.Entries = append(b.index.Entries, added)
	return b.stopped()
}
