package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"kedge/internal/protocol"
)

const (
	answerTimeout = 2 * time.Minute
	dialTimeout   = 15 * time.Second
	// A caller that waits asks often at first, and less often the longer it has waited.
	firstInterval = 25 * time.Millisecond
	lastInterval  = time.Second
	longestOutage = 10 * time.Minute

	// Concurrency is how many requests at once find a connection that is kept open.
	Concurrency = 32
)

// Login is all that an operator needs to speak to a control plane.
type Login struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	// CA is the server's own authority, in PEM. Without it the system's are trusted.
	CA string `json:"ca,omitempty"`
}

// API is the operators' side of the API. Its paths are those of package protocol.
type API struct{ endpoint endpoint }

// NewAPI connects only when it is first used.
func NewAPI(login Login, dial Dialer) (*API, error) {
	base, err := ParseServer(login.Server)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: dial, ResponseHeaderTimeout: answerTimeout, TLSHandshakeTimeout: answerTimeout, MaxIdleConnsPerHost: Concurrency,
	}
	if dial == nil {
		transport.Proxy, transport.DialContext = http.ProxyFromEnvironment, (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	if login.CA != "" {
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(login.CA)) {
			return nil, errors.New("the CA holds no certificate in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	api := &API{endpoint: newEndpoint(base, transport)}
	api.endpoint.token = login.Token
	return api, nil
}

// Close drops the connections.
func (a *API) Close() { a.endpoint.http.CloseIdleConnections() }

// Item is the path of one object of a list. Its key is a UUID or a name.
func Item(list, key string) string { return list + "/" + url.PathEscape(key) }

// Call makes one request and returns the answer as a T. The body may be nil.
func Call[T any](ctx context.Context, a *API, method, path string, body any) (answer T, err error) {
	_, err = a.endpoint.call(ctx, method, path, body, &answer)
	return answer, err
}

// Get is Call for a GET.
func Get[T any](ctx context.Context, a *API, path string) (T, error) {
	return Call[T](ctx, a, http.MethodGet, path, nil)
}

// Post is Call for a POST.
func Post[T any](ctx context.Context, a *API, path string, body any) (T, error) {
	return Call[T](ctx, a, http.MethodPost, path, body)
}

// Page gets a list, and how many objects match beyond its limit too. That is 0 for a list with no count.
func Page[T any](ctx context.Context, a *API, path string) (answer T, total int, err error) {
	header, err := a.endpoint.call(ctx, http.MethodGet, path, nil, &answer)
	total, _ = strconv.Atoi(header.Get("X-Total-Count"))
	return answer, total, err
}

// Follow gets a path again and again, until done says that its answer is the last. It outlasts a restart of
// the server, and meanwhile passes each error to lost, which may be nil.
func Follow[T any](ctx context.Context, a *API, path string, done func(T) bool, lost func(error)) (T, error) {
	started := time.Now()
	for heard := started; ; {
		answer, err := Get[T](ctx, a, path)
		switch {
		case err == nil && done(answer):
			return answer, nil
		case err == nil:
			heard = time.Now()
		case ctx.Err() != nil || !passes(err) || time.Since(heard) > longestOutage:
			return answer, err
		case lost != nil:
			lost(err)
		}
		select {
		case <-time.After(min(firstInterval+time.Since(started)/20, lastInterval)):
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
}

// passes reports whether asking again may end an error.
func passes(err error) bool {
	status := Status(err)
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// Build builds a release and waits for the outcome. A build that fails is an error.
func (a *API) Build(ctx context.Context, request protocol.BuildRequest) (protocol.Build, error) {
	build, err := Post[protocol.Build](ctx, a, protocol.PathReleases+"/build-from-git", request)
	if err != nil {
		return build, err
	}
	build, err = Follow(ctx, a, Item(protocol.PathBuilds, build.UUID), func(b protocol.Build) bool { return b.Status.Finished() }, nil)
	if err == nil && build.Status == protocol.BuildFailed {
		err = errors.New(build.Error)
	}
	return build, err
}
