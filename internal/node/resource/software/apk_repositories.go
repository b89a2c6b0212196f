package software

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"kedge/internal/manifest"
)

type apkRepositories struct{}

// paths names the key after the id, because apk finds a key by the name that its signatures give.
func (apkRepositories) paths(id string) []string {
	return []string{"/etc/apk/repositories.d/" + id + ".list", "/etc/apk/keys/" + id + ".rsa.pub"}
}

func (r apkRepositories) render(_ *tools, want *manifest.Repository, key []byte) (map[string][]byte, error) {
	if want.Unsigned {
		return nil, errors.New("apk cannot waive signatures for one repository alone; give a signingKey")
	}
	paths := r.paths(want.ID)
	if key != nil && !bytes.Contains(key, []byte("-----BEGIN PUBLIC KEY-----")) {
		return nil, errors.New("the signing key is not a PEM public key")
	}
	if !isEnabled(want) { // without its key, which apk would trust for every repository
		return map[string][]byte{paths[0]: []byte(managedNotice + "#" + want.URL + "\n")}, nil
	}
	files := map[string][]byte{paths[0]: []byte(managedNotice + want.URL + "\n")}
	if key != nil {
		files[paths[1]] = key
	}
	return files, nil
}

func (r apkRepositories) refresh(ctx context.Context, t *tools, id string) error {
	output, err := t.fetch(ctx, "apk", "update", "--repositories-file", r.paths(id)[0])
	if warning := field(string(output.Stderr), "WARNING: opening "); err == nil && warning != "" {
		err = errors.New(warning) // apk 2 only warns of a local repository
	}
	if err != nil && strings.Contains(err.Error(), "UNTRUSTED") {
		return fmt.Errorf("%w\nthe id must be the name under which the key signs, less .rsa.pub", err)
	}
	return err
}
