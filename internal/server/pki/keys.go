// Package pki holds the control plane's keys: its certificate authority, the key that signs registry
// tokens, and the secret behind encryption and keyed hashes.
package pki

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"kedge/internal/protocol"
)

// The files in the data directory. KeysFile is private, and the other two are written again from it.
const (
	KeysFile     = "keys.json"
	CAFile       = "ca.pem"
	RegistryFile = "registry.pem" // what an outside registry must trust
)

const (
	keysFormat = 1
	secretSize = 32
)

// Keys is safe for concurrent use.
type Keys struct {
	now func() time.Time
	ca  Signer
	// registry is a root of its own. A registry that trusted the CA would take tokens signed by any machine.
	registry Signer
	aead     cipher.AEAD
	hashKey  []byte
}

// stored is one file, so that the keys appear all together or not at all.
type stored struct {
	Format   int          `json:"format"`
	CA       storedSigner `json:"ca"`
	Registry storedSigner `json:"registry"`
	Secret   []byte       `json:"secret"`
}

// Open loads the keys in dir, making them on the first start. Replicas that start at once get the same keys.
func Open(dir string, now func() time.Time) (*Keys, error) {
	keys, err := open(dir, now)
	if err != nil {
		return nil, fmt.Errorf("cannot open the keys in %s: %w", dir, err)
	}
	return keys, nil
}

// Install is Open, with the content of another directory's KeysFile for a dir that has none.
func Install(dir string, data []byte, now func() time.Time) (*Keys, error) {
	if err := place(filepath.Join(dir, KeysFile), data, 0o600, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot write the keys: %w", err)
	}
	return Open(dir, now)
}

func open(dir string, now func() time.Time) (*Keys, error) {
	path := filepath.Join(dir, KeysFile)
	_, noCA := os.Stat(filepath.Join(dir, CAFile)) // first, as it is written last
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if noCA == nil {
			return nil, fmt.Errorf("%s is there but %s is not: restore it, since new keys would lock out every machine and lose every secret", CAFile, KeysFile)
		}
		data, err = create(path, now())
	}
	if err != nil {
		return nil, err
	}
	keys, err := parse(data, now)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeysFile, err)
	}
	for name, signer := range map[string]Signer{CAFile: keys.ca, RegistryFile: keys.registry} {
		path, want := filepath.Join(dir, name), []byte(certificatePEM(signer.Certificate.Raw))
		if have, _ := os.ReadFile(path); bytes.Equal(have, want) {
			continue
		}
		if err := place(path, want, 0o644, os.Rename); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// create offers new keys for path, and returns those that got there first.
func create(path string, now time.Time) ([]byte, error) {
	fresh := stored{Format: keysFormat, Secret: make([]byte, secretSize)}
	_, _ = rand.Read(fresh.Secret) // never fails
	var err error
	if fresh.CA, err = newRoot("Kedge CA", now); err != nil {
		return nil, err
	}
	if fresh.Registry, err = newRoot("Kedge registry tokens", now); err != nil {
		return nil, err
	}
	data, err := json.Marshal(fresh)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := place(path, data, 0o600, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}

// place writes data durably beside path, and gives it that name by os.Rename, or by os.Link to replace nothing.
func place(path string, data []byte, mode fs.FileMode, name func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return errors.Join(name(file.Name(), path), dir.Sync())
}

func parse(data []byte, now func() time.Time) (*Keys, error) {
	var file stored
	err := json.Unmarshal(data, &file)
	switch {
	case file.Format > keysFormat:
		return nil, fmt.Errorf("it has format %d, from a newer Kedge; this one reads format %d", file.Format, keysFormat)
	case err != nil || len(file.Secret) != secretSize:
		return nil, errors.New("it is damaged: restore it from a backup")
	}
	keys := &Keys{now: now}
	if keys.ca, err = file.CA.parse(); err != nil {
		return nil, err
	}
	if keys.registry, err = file.Registry.parse(); err != nil {
		return nil, err
	}
	derived, err := hkdf.Expand(sha256.New, file.Secret, "kedge encryption and hash keys", 2*secretSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:secretSize])
	if err != nil {
		return nil, err
	}
	keys.hashKey = derived[secretSize:]
	keys.aead, err = cipher.NewGCMWithRandomNonce(block)
	return keys, err
}

// CAPEM returns the certificate of the authority.
func (k *Keys) CAPEM() string { return certificatePEM(k.ca.Certificate.Raw) }

// CAFingerprint is what an enrolment token carries. It also tells one installation's keys from another's.
func (k *Keys) CAFingerprint() string { return protocol.Fingerprint(k.ca.Certificate.Raw) }

// RegistrySigner signs the tokens of an outside registry.
func (k *Keys) RegistrySigner() Signer { return k.registry }
