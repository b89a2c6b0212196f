package host

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// RefuseHardLinks fails if replacing the file at name would leave the old content under another of its
// names. Those that Save has given it in the state directory are meant to keep that.
func (h *Host) RefuseHardLinks(name string, state *State) error {
	info, err := h.Lstat(name)
	if err != nil || info.names < 2 || h.IsMountPoint(name) { // a mount point is overwritten
		return err
	}
	file, err := h.OpenFile(name)
	if err != nil {
		return err
	}
	defer file.Close()
	target, err := file.Stat()
	if err != nil {
		return err
	}
	others := info.names - 1
	_ = filepath.Walk(state.Path()+"/", func(_ string, entry fs.FileInfo, err error) error {
		if err == nil && os.SameFile(entry, target) {
			others--
		}
		if others == 0 {
			return fs.SkipAll
		}
		return nil
	})
	// Names that came or went during the search were those of a program that is replacing the file.
	if now, _ := h.Lstat(name); others == 0 || now.inode != info.inode || now.names < info.names {
		return nil
	}
	return fmt.Errorf("cannot edit %s: it has other hard links, which would keep the old content; make them symbolic links or copies (find -samefile lists them)", name)
}
