package release

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// ErrDigest means that a tarball is not the one that was asked for. Downloading it again may help.
var ErrDigest = errors.New("the tarball fails its hash")

// concurrentSyncs lets the file system commit many files at once.
const concurrentSyncs = 32

// Unpack makes the new directory dir from a tarball, which it reads from the start and never holds in memory.
// It writes nothing unless the tarball has this digest and obeys every rule. After a crash dir is either
// absent or complete and durable; dir.partial may remain, until the next call for the same dir.
func Unpack(tarball io.ReadSeeker, digest, dir string) error {
	if err := unpack(tarball, digest, filepath.Clean(dir)); err != nil {
		return fmt.Errorf("cannot unpack the release: %w", err)
	}
	return nil
}

func unpack(tarball io.ReadSeeker, digest, dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s: %w", dir, fs.ErrExist)
	}
	if err := verify(tarball, digest); err != nil {
		return err
	}
	staging := dir + ".partial"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := extract(tarball, staging); err != nil {
		return err
	}
	if err := os.Rename(staging, dir); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return syncAndClose(parent)
}

// verify checks the digest, then the rules, and leaves tarball at its start.
func verify(tarball io.ReadSeeker, digest string) error {
	if _, err := tarball.Seek(0, io.SeekStart); err != nil {
		return err
	}
	hash := sha256.New()
	size, err := io.Copy(hash, io.LimitReader(tarball, MaxTarballBytes+1))
	switch actual := hex.EncodeToString(hash.Sum(nil)); {
	case err != nil:
		return err
	case size > MaxTarballBytes:
		return errTooLarge
	case actual != digest:
		return fmt.Errorf("%w: its SHA-256 is %s, not %s", ErrDigest, actual, digest)
	}
	if _, err := tarball.Seek(0, io.SeekStart); err != nil {
		return err
	}
	tree := newTree()
	err = tree.read(tarball, func(header *tar.Header, _ io.Reader) error {
		_, err := tree.admit(header)
		return err
	})
	if err != nil {
		return err
	}
	_, err = tarball.Seek(0, io.SeekStart)
	return err
}

func extract(tarball io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	tree, buffer := newTree(), make([]byte, 64<<10)
	err = tree.read(tarball, func(header *tar.Header, content io.Reader) error {
		entry, err := tree.admit(header)
		if err != nil {
			return err
		}
		return create(root, entry, content, buffer)
	})
	if err != nil {
		return err
	}
	// Syncing only now lets one commit of the journal cover everything.
	var syncs errgroup.Group
	syncs.SetLimit(concurrentSyncs)
	for _, entry := range tree.nodes {
		if entry.target == "" {
			syncs.Go(func() error {
				file, err := root.Open(entry.path)
				if err != nil {
					return err
				}
				if entry.parent != nil { // whatever the umask, since engines may copy modes
					err = file.Chmod(entry.mode.Perm())
				}
				return errors.Join(err, syncAndClose(file))
			})
		}
	}
	return syncs.Wait()
}

func create(root *os.Root, entry *node, content io.Reader, buffer []byte) error {
	if entry.IsDir() {
		return root.Mkdir(entry.path, 0o700)
	}
	if entry.target != "" {
		return root.Symlink(entry.target, entry.path)
	}
	file, err := root.OpenFile(entry.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer) // a bare *os.File would allocate its own
	return errors.Join(err, file.Close())
}

func syncAndClose(file *os.File) error { return errors.Join(file.Sync(), file.Close()) }
