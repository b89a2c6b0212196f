package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// Lifetimes of certificates. A machine's is long because each request is checked against the database
// anyway, and a machine that is off for longer must enrol again.
const (
	MachineLifetime = 365 * 24 * time.Hour
	serverLifetime  = 90 * 24 * time.Hour
	rootLifetime    = 30 * 365 * 24 * time.Hour
	// backdating covers a clock that was set to the wrong time zone.
	backdating = 24 * time.Hour
)

// ErrBadCSR marks a certificate request that is the sender's fault.
var ErrBadCSR = errors.New("the certificate request is not valid")

// Signer is a self-signed certificate and its P-256 key.
type Signer struct {
	Certificate *x509.Certificate
	Key         *ecdsa.PrivateKey
}

type storedSigner struct {
	Certificate []byte `json:"certificate"` // DER
	Key         []byte `json:"key"`         // SEC 1
}

func newRoot(name string, now time.Time) (storedSigner, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return storedSigner{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, SerialNumber: rand.Text()},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(rootLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	var root storedSigner
	if root.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return storedSigner{}, err
	}
	root.Key, err = x509.MarshalECPrivateKey(key)
	return root, err
}

func (s storedSigner) parse() (Signer, error) {
	certificate, err := x509.ParseCertificate(s.Certificate)
	if err != nil {
		return Signer{}, err
	}
	key, err := x509.ParseECPrivateKey(s.Key)
	return Signer{certificate, key}, err
}

func certificatePEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// issue signs a certificate that is good for one use only, so that no machine can pose as the server.
func (k *Keys) issue(template x509.Certificate, key crypto.PublicKey, use x509.ExtKeyUsage, lifetime time.Duration) ([]byte, error) {
	now := k.now()
	template.NotBefore, template.NotAfter = now.Add(-backdating), now.Add(lifetime)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{use}
	template.BasicConstraintsValid = true
	return x509.CreateCertificate(rand.Reader, &template, k.ca.Certificate, key, k.ca.Key)
}

// Machine is the identity in a machine's certificate.
type Machine struct {
	Account string
	UUID    string
	Lineage
}

// Lineage places a renewed certificate among those of one enrolment. It is zero in the first.
type Lineage struct {
	// Enrollment is the fingerprint of a key that all of them descend from.
	Enrollment string `json:"enrollment"`
	Renewals   int    `json:"renewals"`
}

// IssueMachine returns a certificate, in PEM, for the key of a request in PEM. Nothing else in the request counts.
func (k *Keys) IssueMachine(csr string, machine Machine) (string, error) {
	key, err := requestedKey(csr)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrBadCSR, err)
	}
	subject := pkix.Name{Organization: []string{machine.Account}, CommonName: machine.UUID}
	if machine.Renewals > 0 {
		subject.OrganizationalUnit, subject.SerialNumber = []string{machine.Enrollment}, strconv.Itoa(machine.Renewals)
	}
	der, err := k.issue(x509.Certificate{Subject: subject}, key, x509.ExtKeyUsageClientAuth, MachineLifetime)
	if err != nil {
		return "", fmt.Errorf("cannot issue a certificate: %w", err)
	}
	return certificatePEM(der), nil
}

func requestedKey(csr string) (crypto.PublicKey, error) {
	block, _ := pem.Decode([]byte(csr))
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it is not a CERTIFICATE REQUEST in PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	// Other keys would let one machine make its handshakes many times dearer.
	curve, _ := request.PublicKey.(*ecdsa.PublicKey)
	if _, edwards := request.PublicKey.(ed25519.PublicKey); !edwards && (curve == nil || curve.Curve != elliptic.P256()) {
		return nil, errors.New("its key must be ECDSA P-256 or Ed25519")
	}
	return request.PublicKey, request.CheckSignature()
}

// MachineOf returns the machine whose certificate a connection has proved. The state may be nil.
// The caller must still check that the machine exists.
func MachineOf(state *tls.ConnectionState) (Machine, bool) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Machine{}, false
	}
	subject := state.VerifiedChains[0][0].Subject
	if len(subject.Organization) != 1 {
		return Machine{}, false
	}
	machine := Machine{Account: subject.Organization[0], UUID: subject.CommonName}
	if len(subject.OrganizationalUnit) == 1 {
		renewals, _ := strconv.Atoi(subject.SerialNumber) // this CA wrote it
		machine.Lineage = Lineage{Enrollment: subject.OrganizationalUnit[0], Renewals: renewals}
	}
	return machine, true
}
