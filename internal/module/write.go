package module

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// write makes a whole folder in a directory that neither Kedge nor git reads, and has put move it into place.
func (s Store) write(f *Fetched, put func(staged, place string) error) error {
	if err := os.MkdirAll(s.path(""), 0o777); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(s.path(""), ".kedge-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	root, err := os.OpenRoot(stage)
	if err != nil {
		return err
	}
	defer root.Close()
	record, _ := json.MarshalIndent(f.Record, "", "  ") // it holds only texts
	files := maps.Clone(f.files)
	files[RecordFile] = file{regular, append(record, '\n')}
	err = root.WriteFile(".gitignore", []byte("*\n"), 0o600)
	for name, content := range files {
		err = cmp.Or(err, writeFile(root, path.Join(f.Name, name), content))
	}
	if err != nil {
		return err
	}
	return put(filepath.Join(stage, f.Name), s.path(f.Name))
}

func writeFile(root *os.Root, name string, f file) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	switch f.kind {
	case link:
		return root.Symlink(string(f.data), name)
	case executable:
		mode = 0o777
	}
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = out.Write(f.data)
	return cmp.Or(err, out.Sync(), out.Close())
}

// exchange swaps two directories. Where the file system cannot, the old one waits under a hidden name until the new one is in place.
func exchange(staged, place string) error {
	err := unix.Renameat2(unix.AT_FDCWD, staged, unix.AT_FDCWD, place, unix.RENAME_EXCHANGE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	aside := filepath.Dir(staged) + "-" + filepath.Base(place)
	if err := os.Rename(place, aside); err != nil {
		return err
	}
	if err := os.Rename(staged, place); err != nil {
		if os.Rename(aside, place) != nil {
			return fmt.Errorf("%w; the old folder is now %s", err, aside)
		}
		return err
	}
	return os.RemoveAll(aside)
}
