package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

const enrollmentPrefix = "kedge_enroll_"

// Fingerprint identifies a certificate by the SHA-256 of its DER form.
func Fingerprint(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// NewEnrollmentToken joins a random secret and the fingerprint of the CA, which lets a machine verify
// the server before it sends the token.
func NewEnrollmentToken(secret, caFingerprint string) string {
	return enrollmentPrefix + secret + "_" + caFingerprint
}

// EnrollmentFingerprint returns the CA fingerprint that an enrolment token carries.
func EnrollmentFingerprint(token string) (string, error) {
	rest, ok := strings.CutPrefix(token, enrollmentPrefix)
	if !ok {
		return "", errors.New("this is not an enrolment token: those begin with " + enrollmentPrefix)
	}
	_, fingerprint, _ := strings.Cut(rest, "_")
	if sum, err := hex.DecodeString(fingerprint); err != nil || len(sum) != sha256.Size {
		return "", errors.New("the enrolment token is damaged or cut short: copy all of it")
	}
	return fingerprint, nil
}
