// Package release turns a commit into an immutable tarball, and a tarball back into files.
// One set of rules decides what a release may hold, so whatever builds also unpacks.
package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
)

// maxTarBytes bounds the decompressed stream, headers included, so that metadata is no way round the limits.
const maxTarBytes = MaxContentBytes + MaxEntries*(2*MaxPathBytes+5*512)

var errTooLarge = fmt.Errorf("its tarball is larger than the limit of %d MiB", MaxTarballBytes>>20)

// Digest is the SHA-256 of a tarball, in hex.
func Digest(tarball []byte) string {
	sum := sha256.Sum256(tarball)
	return hex.EncodeToString(sum[:])
}

// Pack writes a tree as a tar.gz. The bytes depend only on its paths, content and executable bits.
func Pack(tree *Tree) ([]byte, error) {
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	err := tree.nodes["."].walk(func(entry *node) error {
		header := &tar.Header{
			Typeflag: tar.TypeReg, Name: entry.path, Linkname: entry.target, Size: entry.size,
			Mode: int64(entry.mode.Perm()), ModTime: entry.ModTime(), Format: tar.FormatPAX,
		}
		if entry.IsDir() {
			header.Typeflag, header.Name = tar.TypeDir, entry.path+"/"
		} else if entry.target != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if tarball.Len() > MaxTarballBytes {
			return errTooLarge
		}
		_, err := archive.Write(entry.data)
		return err
	})
	if err == nil {
		err = errors.Join(archive.Close(), compressor.Close())
	}
	if tarball.Len() > MaxTarballBytes {
		err = errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("cannot pack the release: %w", err)
	}
	return tarball.Bytes(), nil
}

// Open reads a tarball into memory.
func Open(tarball []byte) (*Tree, error) {
	tree := newTree()
	if err := tree.read(bytes.NewReader(tarball), tree.add); err != nil {
		return nil, fmt.Errorf("cannot read the release: %w", err)
	}
	return tree, nil
}

// read passes each entry of a tarball to add, which must admit it to t, and then seals t.
func (t *Tree) read(tarball io.Reader, add func(*tar.Header, io.Reader) error) error {
	decompressor, err := gzip.NewReader(tarball)
	if err != nil {
		return fmt.Errorf("it is not a tar.gz: %w", err)
	}
	stream := &io.LimitedReader{R: decompressor, N: maxTarBytes}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := add(header, archive); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, stream); err != nil { // gzip's checksum comes last
		return err
	}
	if stream.N == 0 {
		return fmt.Errorf("it expands past the limit of %d MiB", MaxContentBytes>>20)
	}
	return t.seal()
}
