package client

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"kedge/internal/protocol"
)

var errLinkClosed = errors.New("the connection has been closed")

// Link is one connection to the control plane, which is never made again. Its first Ping therefore shows
// that a new connection works, name look-up included, and each later one that the same connection still does.
type Link struct{ agent *Agent }

// NewLink connects at the first Ping.
func NewLink(credentials Credentials, dial Dialer) (*Link, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	var dialled atomic.Bool
	agent, err := NewAgent(credentials, func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, errLinkClosed
		}
		return dial(ctx, network, address)
	})
	return &Link{agent}, err
}

// Ping returns how long the server has been running, or 0 if it does not say.
func (l *Link) Ping(ctx context.Context) (uptime time.Duration, err error) {
	var pong protocol.Pong
	err = l.agent.post(ctx, requestTimeout, protocol.PathPing, nil, &pong)
	if status := Status(err); status != 0 && status < http.StatusInternalServerError {
		err = nil // only the server can refuse over this TLS, so it has been reached
	}
	return time.Duration(pong.UptimeMS) * time.Millisecond, err
}

// Report is Agent.Report over this connection.
func (l *Link) Report(ctx context.Context, report protocol.Report) error {
	return l.agent.Report(ctx, report)
}

// Close drops the connection.
func (l *Link) Close() { l.agent.Close() }
