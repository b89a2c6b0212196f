package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/release"
)

// releases is the directory of unpacked releases, each named by its hash. One that has that name is complete.
type releases struct {
	dir string
	// mu keeps a release from being found and pruned at once.
	mu     sync.Mutex
	spared []string
}

func isDigest(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == sha256.Size
}

func (r *releases) path(digest string) string { return filepath.Join(r.dir, digest) }

func (r *releases) has(digest string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := os.Stat(r.path(digest))
	return err == nil && isDigest(digest)
}

// spare keeps these releases from being pruned until its next call, whether or not the orders name them yet.
func (r *releases) spare(digests ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spared = digests
}

// add verifies a tarball and only then unpacks it.
func (r *releases) add(artifact protocol.Artifact, tarball io.Reader) error {
	if !isDigest(artifact.SHA256) {
		return fmt.Errorf("%q is not a SHA-256 hash", artifact.SHA256)
	}
	file, err := os.CreateTemp(r.dir, "download-")
	if err != nil {
		return err
	}
	defer file.Close()
	// With no name, the download takes up no space after a crash.
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if _, err := io.Copy(file, io.LimitReader(tarball, min(artifact.Size, release.MaxTarballBytes)+1)); err != nil {
		return err
	}
	return release.Unpack(file, artifact.SHA256, r.path(artifact.SHA256))
}

// clearLeftovers removes what a killed agent was unpacking or removing.
func (r *releases) clearLeftovers() error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(r.dir)
	for _, entry := range entries {
		if !isDigest(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(r.path(entry.Name())))
		}
	}
	return err
}

// prune removes every release that is not needed.
func (r *releases) prune(needed func() []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	keep := append(needed(), r.spared...)
	entries, err := os.ReadDir(r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); isDigest(name) && !slices.Contains(keep, name) {
			// Half a release must never be left under its name.
			trash := r.path(name + ".old")
			err = errors.Join(err, os.Rename(r.path(name), trash), os.RemoveAll(trash))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove old releases: %w", err)
	}
	return nil
}
