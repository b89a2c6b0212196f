//go:build system

package testbed

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

// Certificate makes a self-signed certificate for a name, followed by its key, as PEM.
func Certificate(t T, name string) string {
	t.Helper()
	public, private, errKey := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().AddDate(0, 0, 1)}
	certificate, errSign := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errMarshal := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(errKey, errSign, errMarshal); err != nil {
		t.Fatalf("cannot make a certificate: %v", err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}
