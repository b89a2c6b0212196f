package dirfs_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"kedge/internal/fleet/dirfs"
)

func TestReadsAsAnyReaderDoes(t *testing.T) {
	dir, want := t.TempDir(), []byte(strings.Repeat("some text\n", 100))
	if err := os.WriteFile(filepath.Join(dir, "file"), want, 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := dirfs.New(dir).Open("file")
	if err != nil {
		t.Fatal(err)
	}
	if err := iotest.TestReader(file, want); err != nil {
		t.Error(err)
	}
	if info, err := file.Stat(); err != nil || info.Size() != int64(len(want)) {
		t.Errorf("Stat gives %v, %v", info, err)
	}
	if first, second := file.Close(), file.Close(); first != nil || second == nil {
		t.Errorf("closing twice gives %v, then %v", first, second)
	}
}

func TestOpenErrors(t *testing.T) {
	for name, want := range map[string]error{"missing": fs.ErrNotExist, "../outside": fs.ErrInvalid, "/etc": fs.ErrInvalid} {
		if _, err := dirfs.New(t.TempDir()).Open(name); !errors.Is(err, want) {
			t.Errorf("opening %s gives %v, want %v", name, err, want)
		}
	}
}
