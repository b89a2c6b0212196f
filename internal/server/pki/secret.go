package pki

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
)

const sealFormat = 1

// NewToken returns a random API token. Its prefix lets secret scanners recognise it.
func NewToken() string { return "kedge_" + NewSecret() }

// NewSecret returns at least 128 random bits as letters and digits, as for an enrolment token.
func NewSecret() string { return rand.Text() }

// HashToken returns what is stored in place of a token. Tokens are random, so they need no slow hash.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Encrypt seals plaintext with AES-256-GCM. The context, such as an account and a name, is not stored but
// must be given again, so that a sealed value is of no use in another row.
func (k *Keys) Encrypt(plaintext []byte, context string) []byte {
	return k.aead.Seal([]byte{sealFormat}, nil, plaintext, []byte(context))
}

// Decrypt reverses Encrypt.
func (k *Keys) Decrypt(sealed []byte, context string) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealFormat {
		return nil, errors.New("cannot decrypt a secret: its format is unknown")
	}
	plaintext, err := k.aead.Open(nil, nil, sealed[1:], []byte(context))
	if err != nil {
		return nil, errors.New("cannot decrypt a secret: it was altered, or " + KeysFile + " belongs to another database")
	}
	return plaintext, nil
}

// Hash returns the HMAC-SHA256 of data, in hex. It may be shown even when data holds a guessable secret.
// Each purpose gives unrelated results.
func (k *Keys) Hash(purpose string, data []byte) string {
	mac := hmac.New(sha256.New, k.hashKey)
	mac.Write(append(binary.AppendUvarint(nil, uint64(len(purpose))), purpose...))
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil))
}
