package client

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/protocol"
)

// Credentials are all that a machine needs to speak to its control plane.
type Credentials struct {
	Server string `json:"server"`
	protocol.Identity
	Key string `json:"key"` // PEM
}

// Enroll makes a key and trades token for its certificate. The token is sent only to a server whose CA it names.
func Enroll(ctx context.Context, server, token, hostname string, dial Dialer) (Credentials, error) {
	server, err := ParseServer(server)
	if err != nil {
		return Credentials{}, err
	}
	if !strings.HasPrefix(server, "https://") {
		return Credentials{}, errors.New("machines need the server's https:// address")
	}
	fingerprint, err := protocol.EnrollmentFingerprint(token)
	if err != nil {
		return Credentials{}, err
	}
	transport := agentTransport(dial, &tls.Config{
		InsecureSkipVerify: true, // the CA is not known yet; verifyPinned does the whole check
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyPinned(state.PeerCertificates, fingerprint, hostOf(server))
		},
	})
	defer transport.CloseIdleConnections()
	guest := &Agent{server: newEndpoint(server, transport)}
	return guest.certify(ctx, protocol.PathEnroll, func(csr string) any {
		return protocol.EnrollRequest{Token: token, Hostname: hostname, CSR: csr}
	})
}

func verifyPinned(chain []*x509.Certificate, fingerprint, host string) error {
	i := slices.IndexFunc(chain, func(c *x509.Certificate) bool {
		return strings.EqualFold(protocol.Fingerprint(c.Raw), fingerprint)
	})
	if i < 0 {
		return errors.New("it does not show the CA that the token names: the token is for another server, or a proxy ends TLS in between")
	}
	roots := x509.NewCertPool()
	roots.AddCert(chain[i])
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err
}

// Renew makes a new key and gets its certificate. The Agent itself goes on using the old ones.
func (a *Agent) Renew(ctx context.Context) (Credentials, error) {
	return a.certify(ctx, protocol.PathRenew, func(csr string) any { return protocol.RenewRequest{CSR: csr} })
}

func (a *Agent) certify(ctx context.Context, path string, request func(csr string) any) (Credentials, error) {
	key, csr, err := newKey()
	if err != nil {
		return Credentials{}, fmt.Errorf("cannot make a key: %w", err)
	}
	credentials := Credentials{Server: a.server.base, Key: key}
	if err := a.post(ctx, requestTimeout, path, request(csr), &credentials.Identity); err != nil {
		return Credentials{}, err
	}
	if _, err := credentials.tlsConfig(); err != nil {
		return Credentials{}, err
	}
	return credentials, nil
}

func newKey() (keyPEM, csrPEM string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return "", "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr})), err
}

func (c Credentials) tlsConfig() (*tls.Config, error) {
	certificate, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key))
	if err != nil {
		return nil, fmt.Errorf("cannot use the machine's certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(c.CA)) {
		return nil, errors.New("cannot use the control plane's CA: it is not a PEM certificate")
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots}, nil
}
