package module

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/manifest"
)

// The limits of a module's folder.
const (
	MaxFiles = 1000
	MaxBytes = 16 << 20
)

// folder is the files and links of a module by their paths, without its record. Like git, it knows no empty directory.
type folder map[string]file

type file struct {
	kind kind
	// data is the target of a link.
	data []byte
}

type kind string

const (
	regular    kind = "file"
	executable kind = "executable"
	link       kind = "link"
)

func readFolder(tree fs.FS) (folder, error) {
	files, size := folder{}, int64(0)
	return files, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.EqualFold(entry.Name(), ".git"):
			return fmt.Errorf("%s would make it a git repository of its own", name)
		case entry.IsDir() && name == RecordFile:
			return fmt.Errorf("%s is a directory", name)
		case entry.IsDir() || name == RecordFile:
			return nil
		case len(files) == MaxFiles:
			return fmt.Errorf("it is past the limit of %d files", MaxFiles)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if size += info.Size(); size > MaxBytes {
			return fmt.Errorf("%s takes it past the limit of %d MiB", name, MaxBytes>>20)
		}
		files[name], err = readFile(tree, name, info.Mode())
		return err
	})
}

func readFile(tree fs.FS, name string, mode fs.FileMode) (file, error) {
	if mode&fs.ModeSymlink != 0 {
		target, err := fs.ReadLink(tree, name)
		return file{link, []byte(target)}, err
	}
	if !mode.IsRegular() {
		return file{}, fmt.Errorf("%s is not a file, a directory or a symbolic link", name)
	}
	data, err := fs.ReadFile(tree, name)
	if mode&0o100 != 0 {
		return file{executable, data}, err
	}
	return file{regular, data}, err
}

// withLineEnds converts a text as git may in a checkout.
func (f file) withLineEnds(end string) file {
	if f.kind != link && !bytes.Contains(f.data, []byte{0}) {
		f.data = bytes.ReplaceAll(bytes.ReplaceAll(f.data, []byte("\r\n"), []byte("\n")), []byte("\n"), []byte(end))
	}
	return f
}

// names lists, sorted, the paths that either of two maps has.
func names[A, B any](a map[string]A, b map[string]B) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

// diff is a unified diff, with dir before each path.
func (files folder) diff(next folder, dir string) string {
	var out strings.Builder
	for _, name := range names(files, next) {
		before, after := files[name], next[name]
		from, to := "a/"+dir+"/"+name, "b/"+dir+"/"+name
		switch {
		case before.kind == "":
			from = "/dev/null"
			fmt.Fprintf(&out, "new %s %s/%s\n", after.kind, dir, name)
		case after.kind == "":
			to = "/dev/null"
			fmt.Fprintf(&out, "deleted %s %s/%s\n", before.kind, dir, name)
		case before.kind != after.kind:
			fmt.Fprintf(&out, "%s/%s: %s → %s\n", dir, name, before.kind, after.kind)
		}
		if manifest.IsText(before.data) && manifest.IsText(after.data) {
			out.WriteString(udiff.Unified(from, to, string(before.data), string(after.data)))
		} else if !bytes.Equal(before.data, after.data) {
			fmt.Fprintf(&out, "Binary files %s and %s differ\n", from, to)
		}
	}
	return out.String()
}
