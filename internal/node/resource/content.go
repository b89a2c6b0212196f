package resource

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// ErrSourceChanged means that content no longer has the hash that it was declared with.
var ErrSourceChanged = errors.New("its source changed after it was read")

// Stage stages content for path. Bytes that are not those of the manifest never get that far.
func (e *Env) Stage(path string, content *manifest.Content, attrs host.Attrs) (*host.Staged, error) {
	source, err := content.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer source.Close()
	return e.Host.Stage(path, &verified{source: source, hash: sha256.New(), want: content.Sum}, attrs)
}

// verified fails in place of the end of a stream that has the wrong hash.
type verified struct {
	source io.Reader
	hash   hash.Hash
	want   [sha256.Size]byte
}

func (v *verified) Read(p []byte) (int, error) {
	n, err := v.source.Read(p)
	v.hash.Write(p[:n])
	if err == io.EOF && [sha256.Size]byte(v.hash.Sum(nil)) != v.want {
		return n, ErrSourceChanged
	}
	return n, err
}
