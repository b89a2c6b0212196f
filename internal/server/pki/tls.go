package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"kedge/internal/protocol"
)

// rereadEvery is how soon a public certificate that was replaced on disk is in use.
const rereadEvery = time.Minute

// TLSOptions describe the server's one HTTPS port.
type TLSOptions struct {
	// Names are the host names and IP addresses, without ports, by which the server is reached.
	Names []string
	// CertFile and KeyFile, if set, hold a public certificate for everybody but agents.
	CertFile, KeyFile string
	Log               *slog.Logger
}

// ServerTLS returns the configuration that protocol.AgentALPN describes. Its certificates stay fresh by
// themselves. It offers HTTP/2 to all but agents, so serve it with http.Server.ServeTLS.
func (k *Keys) ServerTLS(options TLSOptions) (*tls.Config, error) {
	own, err := k.refreshed(serverLifetime/2, options.Log, func() (tls.Certificate, error) { return k.issueServer(options.Names) })
	if err != nil {
		return nil, fmt.Errorf("cannot issue the server's certificate: %w", err)
	}
	public := own
	if options.CertFile != "" || options.KeyFile != "" {
		public, err = k.refreshed(rereadEvery, options.Log, options.loadPublic)
		if err != nil {
			return nil, fmt.Errorf("cannot load the public certificate: %w", err)
		}
	}
	agents := &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"http/1.1"}, GetCertificate: own, Time: k.now,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: x509.NewCertPool(),
		// An agent keeps one connection until the server stops, and a ticket would not outlive that.
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	agents.ClientCAs.AddCert(k.ca.Certificate)
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: public,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if slices.Contains(hello.SupportedProtos, protocol.AgentALPN) {
				return agents, nil
			}
			return nil, nil
		},
	}, nil
}

func (o TLSOptions) loadPublic() (tls.Certificate, error) {
	if o.CertFile == "" || o.KeyFile == "" {
		return tls.Certificate{}, errors.New("it needs both a certificate and a key")
	}
	certificate, err := readPEM(o.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(o.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// readPEM drops a byte order mark, which would hide the first block.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// issueServer makes a certificate whose key never leaves memory.
func (k *Keys) issueServer(names []string) (tls.Certificate, error) {
	template := x509.Certificate{Subject: pkix.Name{CommonName: "kedge-server"}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	der, err := k.issue(template, key.Public(), x509.ExtKeyUsageServerAuth, serverLifetime)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der, k.ca.Certificate.Raw}, PrivateKey: key, Leaf: leaf}, err
}

// refreshed returns a source of certificates that calls load again at each interval, or when the clock
// has gone back, and keeps the last good one.
func (k *Keys) refreshed(every time.Duration, log *slog.Logger, load func() (tls.Certificate, error)) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	first, err := load()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	current, loaded := &first, k.now().Round(0) // by the wall clock, as certificates expire
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if now := k.now().Round(0); now.Sub(loaded) >= every || now.Before(loaded) {
			loaded = now
			if next, err := load(); err != nil {
				log.Warn("cannot refresh a certificate; keeping the old one", "error", err)
			} else {
				current = &next
			}
		}
		return current, nil
	}, nil
}
