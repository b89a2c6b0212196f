// Package dirfs is os.DirFS for reading thousands of small files. The os package offers each file that it
// opens to the network poller, which takes more system calls than reading the file does.
package dirfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// directory is the methods of os.DirFS that need no open file.
type directory interface {
	fs.ReadDirFS
	fs.ReadLinkFS
	fs.StatFS
}

type tree struct {
	directory
	dir string
}

// New returns the tree at dir. Open is for regular files: list a directory with fs.ReadDir.
func New(dir string) fs.FS { return tree{os.DirFS(dir).(directory), dir} }

func (t tree) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	// O_NONBLOCK keeps a FIFO from hanging the caller, and means nothing to a regular file.
	fd, err := uninterrupted(func() (int, error) {
		return syscall.Open(t.dir+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &file{t, name, fd}, nil
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

type file struct {
	tree tree
	name string
	fd   int
}

func (f *file) Stat() (fs.FileInfo, error) { return f.tree.Stat(f.name) }

func (f *file) Read(buffer []byte) (int, error) {
	n, err := uninterrupted(func() (int, error) { return syscall.Read(f.fd, buffer) })
	switch {
	case err != nil:
		return 0, &fs.PathError{Op: "read", Path: f.name, Err: err}
	case n == 0 && len(buffer) > 0:
		return 0, io.EOF
	}
	return n, nil
}

// Close forgets the descriptor, so that a second Close cannot hit a file that has since been given its number.
func (f *file) Close() error {
	fd := f.fd
	f.fd = -1
	return syscall.Close(fd)
}
