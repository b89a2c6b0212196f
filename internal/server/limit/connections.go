package limit

import (
	"container/list"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Connections bounds the open connections of some servers. At the bound, a new one displaces the oldest
// that has shown no credential, so strangers who hold sockets open cannot keep anybody out.
type Connections struct {
	most    int
	log     *slog.Logger
	warning rate.Sometimes

	mu   sync.Mutex
	open map[net.Conn]*connection
	// strangers holds each *connection that nobody has vouched for, oldest first.
	strangers list.List
}

type connection struct {
	net.Conn
	of    *Connections
	place *list.Element
}

type connectionKey struct{}

// NewConnections returns a bound that no server is under yet.
func NewConnections(most int, log *slog.Logger) *Connections {
	return &Connections{most: most, log: log, warning: rate.Sometimes{Interval: time.Minute}, open: map[net.Conn]*connection{}}
}

// Bound puts a server under the bound.
func (c *Connections) Bound(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, c.admit(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.forget(conn)
		}
	}
}

func (c *Connections) admit(conn net.Conn) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.open[conn]; known != nil {
		return known // it was hijacked, and is back
	}
	admitted := &connection{Conn: conn, of: c}
	admitted.place, c.open[conn] = c.strangers.PushBack(admitted), admitted
	if len(c.open) > c.most {
		c.warning.Do(func() {
			c.log.Warn("at the limit of connections; closing those that have shown no credential", "limit", c.most)
		})
		oldest := c.strangers.Front().Value.(*connection).Conn
		c.forget(oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // a goodbye in TLS could wait for the peer
		}
		oldest.Close()
	}
	return admitted
}

func (c *Connections) forget(conn net.Conn) {
	if known := c.open[conn]; known != nil {
		c.strangers.Remove(known.place)
		delete(c.open, conn)
	}
}

// Vouch notes that a request has shown a valid credential, so that its connection is never displaced.
func Vouch(ctx context.Context) {
	if conn, ok := ctx.Value(connectionKey{}).(*connection); ok {
		conn.of.mu.Lock()
		defer conn.of.mu.Unlock()
		conn.of.strangers.Remove(conn.place) // does nothing a second time
	}
}

// Origin is where a request comes from: an IPv4 address, or the /64 that one IPv6 host may have to itself.
func Origin(ctx context.Context) string {
	conn, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok {
		return ""
	}
	address := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked().String()
}
