package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"kedge/internal/protocol"
)

const (
	requestTimeout   = time.Minute
	handshakeTimeout = 30 * time.Second
)

// ErrClockSkew means that the server's certificate is not valid at this machine's time.
var ErrClockSkew = errors.New("this machine's clock is wrong, or the server's certificate has expired")

// Dialer opens connections. Nil means the network.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Agent is one machine's side of the agent protocol. Calls made one after another share one connection;
// cancelling a call closes it.
type Agent struct {
	server      endpoint
	dial        Dialer
	ca          string
	certificate *x509.Certificate
	// clockLag is how far this machine's clock was behind the server's at the last answer.
	clockLag atomic.Int64
}

// NewAgent connects only when it is first used.
func NewAgent(credentials Credentials, dial Dialer) (*Agent, error) {
	config, err := credentials.tlsConfig()
	if err != nil {
		return nil, err
	}
	return &Agent{
		server: newEndpoint(credentials.Server, agentTransport(dial, config)),
		dial:   dial, ca: credentials.CA, certificate: config.Certificates[0].Leaf,
	}, nil
}

func agentTransport(dial Dialer, config *tls.Config) *http.Transport {
	config.MinVersion = tls.VersionTLS13
	config.NextProtos = []string{protocol.AgentALPN, "http/1.1"}
	return newTransport(dial, config)
}

func newTransport(dial Dialer, config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dial,
		TLSClientConfig: config, TLSHandshakeTimeout: handshakeTimeout,
		MaxConnsPerHost: 1, DisableCompression: true,
	}
}

// Close drops the connection.
func (a *Agent) Close() { a.server.http.CloseIdleConnections() }

// Poll returns the assignment, or nil when the wait ends and it still has poll's ETag.
func (a *Agent) Poll(ctx context.Context, poll protocol.Poll) (*protocol.Assignment, error) {
	var assignment *protocol.Assignment
	limit := time.Duration(poll.WaitSeconds)*time.Second + requestTimeout
	if err := a.post(ctx, limit, protocol.PathPoll, poll, &assignment); err != nil {
		return nil, err
	}
	return assignment, nil
}

// Report returns nil once the server has stored the records. Sending them again is harmless.
func (a *Agent) Report(ctx context.Context, report protocol.Report) error {
	return a.post(ctx, requestTimeout, protocol.PathReport, report, nil)
}

// AnswerPreview delivers the plan that a preview order asked for.
func (a *Agent) AnswerPreview(ctx context.Context, answer protocol.PreviewAnswer) error {
	return a.post(ctx, requestTimeout, protocol.PathPreview, answer, nil)
}

// RenewalDue reports whether the certificate is past half its life. It goes by the server's clock.
func (a *Agent) RenewalDue() bool {
	now := time.Now().Add(time.Duration(a.clockLag.Load()))
	return now.Sub(a.certificate.NotBefore) > a.certificate.NotAfter.Sub(now)
}

func (a *Agent) post(ctx context.Context, limit time.Duration, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	header, err := a.server.call(ctx, http.MethodPost, path, body, result)
	if err != nil {
		return a.explain(err)
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		a.clockLag.Store(int64(time.Until(date)))
	}
	return nil
}

// explain tells apart the two failures that time causes, since their remedies differ.
func (a *Agent) explain(err error) error {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("%w: %s", ErrClockSkew, invalid.Detail)
	}
	if a.certificate != nil && time.Now().After(a.certificate.NotAfter) {
		return fmt.Errorf("%w; the machine's certificate expired on %s, so enrol it again",
			err, a.certificate.NotAfter.Format(time.DateOnly))
	}
	return err
}

func hostOf(server string) string {
	parsed, _ := url.Parse(server) // ParseServer has accepted it
	return parsed.Hostname()
}
