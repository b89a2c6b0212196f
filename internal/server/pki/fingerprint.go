package pki

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"kedge/internal/protocol"
)

// RequestKey returns the fingerprint of the key that a certificate request is for.
func RequestKey(csr string) (string, error) {
	key, err := requestedKey(csr)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrBadCSR, err)
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	return protocol.Fingerprint(der), err
}

// KeyOf returns the same fingerprint for a connection on which MachineOf has found a machine.
func KeyOf(state *tls.ConnectionState) string {
	return protocol.Fingerprint(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
}
