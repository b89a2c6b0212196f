package manifest

import (
	"bytes"
	"crypto/sha256"
	"io"
	"unicode/utf8"
)

// Content is the bytes of a file, known by size and hash so that a large one need not sit in memory.
type Content struct {
	Size int64
	// Sum is the SHA-256 of the real bytes, secrets included: never print it for a sensitive resource.
	Sum  [sha256.Size]byte
	Open func() (io.ReadCloser, error)
}

// ContentOf wraps bytes that are already in memory.
func ContentOf(data []byte) *Content {
	return &Content{
		Size: int64(len(data)),
		Sum:  sha256.Sum256(data),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
	}
}

// Bytes reads the whole content.
func (c *Content) Bytes() ([]byte, error) {
	reader, err := c.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

// MaxShown is the size of the largest content that a diff shows.
const MaxShown = 256 << 10

// IsText reports whether a diff can show the bytes.
func IsText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }
