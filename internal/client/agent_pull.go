package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"kedge/internal/protocol"
)

const (
	pullStallTimeout = time.Minute
	maxRedirects     = 5
)

// Pull hands a release's tarball, not yet verified, to read. A download may take as long as bytes keep coming.
func (a *Agent) Pull(ctx context.Context, pull protocol.Pull, read func(io.Reader) error) error {
	registry := a.server
	if !strings.HasPrefix(pull.URL, "/") {
		var err error
		if registry, err = a.outsideRegistry(); err != nil {
			return err
		}
		defer registry.http.CloseIdleConnections()
	}
	registry.token = pull.Token

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(pullStallTimeout, func() { cancel(fmt.Errorf("no data came for %v", pullStallTimeout)) })
	defer stall.Stop()
	response, err := registry.send(ctx, http.MethodGet, pull.URL, nil)
	if err != nil {
		return a.explain(err)
	}
	defer response.Body.Close()
	return read(progressReader{Reader: response.Body, stall: stall})
}

type progressReader struct {
	io.Reader
	stall *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	r.stall.Reset(pullStallTimeout)
	return r.Reader.Read(p)
}

// outsideRegistry takes whole URLs as paths. It is never shown the machine's certificate.
func (a *Agent) outsideRegistry() (endpoint, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return endpoint{}, fmt.Errorf("cannot read the system's root certificates: %w", err)
	}
	roots.AppendCertsFromPEM([]byte(a.ca))
	return endpoint{http: &http.Client{
		Transport:     newTransport(a.dial, &tls.Config{RootCAs: roots}),
		CheckRedirect: followToStorage,
	}}, nil
}

// followToStorage keeps the token to the registry's own scheme, host and port. net/http alone would
// also give it to other ports and to subdomains.
func followToStorage(next *http.Request, earlier []*http.Request) error {
	first, last := earlier[0].URL, earlier[len(earlier)-1].URL
	switch {
	case len(earlier) > maxRedirects:
		return errors.New("too many redirects")
	case last.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from HTTPS to plain HTTP")
	case next.URL.Scheme != first.Scheme || next.URL.Host != first.Host:
		next.Header.Del("Authorization")
	}
	next.Header.Del("Referer")
	return nil
}
