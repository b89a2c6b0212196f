package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"kedge/internal/manifest"
)

// Secrets finds secrets in a directory of the running machine that has one file for each.
// The value of a one-line file is that line, without the line ending that an editor adds.
// Any other file is taken whole: the last byte of a binary key may be a line feed.
func Secrets(dir string) func(name string) (string, error) {
	return func(name string) (string, error) {
		data, err := fs.ReadFile(os.DirFS(dir), name)
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s has no file %s", dir, name)
		}
		if err != nil {
			return "", fmt.Errorf("cannot read it from %s: %w", dir, err)
		}
		value := string(data)
		if line, rest, ended := strings.Cut(value, "\n"); ended && rest == "" && manifest.IsText(data) {
			return strings.TrimSuffix(line, "\r"), nil
		}
		return value, nil
	}
}
