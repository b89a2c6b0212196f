package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/protocol"
	"kedge/internal/server/api"
	"kedge/internal/server/limit"
	"kedge/internal/server/metrics"
	"kedge/internal/server/pki"
	"kedge/internal/server/web"
)

// DefaultListen is the HTTPS address, unless Config says otherwise.
const DefaultListen = "127.0.0.1:8443"

// Time limits, so that no slow client holds a connection for ever. Long polls and pulls have their own.
const (
	headerTimeout   = 30 * time.Second
	readTimeout     = 2 * time.Minute
	writeTimeout    = 3 * time.Minute
	pullTimeout     = 30 * time.Minute
	idleTimeout     = 5 * time.Minute
	shutdownTimeout = 10 * time.Second
	maxHeaderBytes  = 32 << 10
)

const (
	handshakesPerCore = 256
	handshakeTurn     = time.Second
	// handshakePatience leaves time to finish before the agent gives up.
	handshakePatience = headerTimeout - 5*time.Second
)

// reservedFiles are kept from connections, for the database, git and webhooks.
const reservedFiles = 256

// Server is an installation with its ports open.
type Server struct {
	*Installation
	// URL is the address for agents. HTTPURL is the plain one, if there is one.
	URL, HTTPURL string
	Dashboard    *web.Dashboard

	config        Config
	secure, plain net.Listener
	parking       *api.Parking
	connections   *limit.Connections
	secureServer  *http.Server
	exporter      *metrics.Exporter
}

// Listen opens the installation, making it on a first start, and the ports. Nothing answers until Serve.
func Listen(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config}
	if err := s.listen(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) listen(ctx context.Context) (err error) {
	if s.secure, err = net.Listen("tcp", cmp.Or(s.config.Listen, DefaultListen)); err != nil {
		return fmt.Errorf("cannot open the HTTPS port: %w", err)
	}
	if s.config.HTTP != "" {
		if s.plain, err = net.Listen("tcp", s.config.HTTP); err != nil {
			return fmt.Errorf("cannot open the HTTP port: %w", err)
		}
		s.HTTPURL = "http://" + s.plain.Addr().String()
	}
	names, err := s.nameItself()
	if err != nil {
		return err
	}
	if s.Installation, err = create(ctx, s.config); err != nil {
		return err
	}
	s.Dashboard = web.New(web.Config{Plane: s.Plane, Keys: s.Keys, Log: s.config.Log})
	s.exporter = metrics.New(s.Plane, s.config.Log)
	if s.connections, err = s.config.connections(); err != nil {
		return err
	}
	s.parking = api.NewParking(s.secure.Addr())
	s.secureServer = s.httpServer(api.PaceMachines(s.Plane, s.config.Log, s.secureRoutes()))
	s.secureServer.TLSConfig, err = s.Keys.ServerTLS(pki.TLSOptions{
		Names: names, CertFile: s.config.TLSCert, KeyFile: s.config.TLSKey, Log: s.config.Log,
	})
	if err != nil {
		return err
	}
	paceHandshakes(s.secureServer.TLSConfig)
	return s.provide(ctx, s.config)
}

// paceHandshakes has agents take turns. A fleet that reconnects would otherwise share the cores until all
// of its handshakes timed out together. Operators never wait for them.
func paceHandshakes(config *tls.Config) {
	turns, choose := limit.NewTurns(handshakesPerCore*runtime.GOMAXPROCS(0), handshakeTurn), config.GetConfigForClient
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, protocol.AgentALPN) {
			ctx, cancel := context.WithTimeout(hello.Context(), handshakePatience)
			defer cancel()
			end, err := turns.Take(ctx)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(hello.Context(), end)
		}
		return choose(hello)
	}
}

// nameItself settles the URL, and returns the names for the certificate.
func (s *Server) nameItself() ([]string, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	bound := netip.MustParseAddrPort(s.secure.Addr().String())
	host := bound.Addr().String()
	if bound.Addr().IsUnspecified() {
		host = hostname
	}
	address, err := url.Parse(cmp.Or(s.config.URL, "https://"+net.JoinHostPort(host, strconv.Itoa(int(bound.Port())))))
	if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.Path != "" && address.Path != "/" {
		return nil, fmt.Errorf("--url must be like https://kedge.example.com:8443, not %q", s.config.URL)
	}
	s.URL = "https://" + address.Host
	s.config.URL = s.URL
	return []string{address.Hostname(), host, "localhost", "127.0.0.1", "::1"}, nil
}

// operatorRoutes are those that may also be served in plain HTTP.
func (s *Server) operatorRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/", s.exporter.Measure("dashboard", s.Dashboard))
	mux.Handle("/api/", s.exporter.Measure("api", api.Operators(s.Plane, s.config.Log)))
	mux.Handle("GET /metrics", s.exporter)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, request *http.Request) {
		if err := s.Plane.Ping(request.Context()); err != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func (s *Server) secureRoutes() http.Handler {
	mux := s.operatorRoutes()
	mux.Handle("/agent/", s.exporter.Measure("agent", api.Agents(s.Plane, s.parking, s.config.Log)))
	if embedded := s.Plane.EmbeddedRegistry(); embedded != nil {
		mux.Handle("/v2/", s.exporter.Measure("registry", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			// It fails only on a connection that is already closed.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pullTimeout))
			embedded.ServeHTTP(w, request)
		})))
	}
	return mux
}

func (s *Server) httpServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		// Nearly all of it is failed handshakes, which any port scanner causes.
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
	s.connections.Bound(server)
	return server
}

func (c Config) connections() (*limit.Connections, error) {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	most := int(min(files.Cur, math.MaxInt32))
	most -= min(reservedFiles, most/2)
	if c.MaxConnections < 0 || c.MaxConnections > most {
		return nil, fmt.Errorf("--max-connections must be from 1 to %d, since this process may open %d files", most, files.Cur)
	}
	return limit.NewConnections(cmp.Or(c.MaxConnections, most), c.Log), nil
}

// Serve answers requests and does the background work until ctx ends, and then closes everything.
func (s *Server) Serve(ctx context.Context) error {
	defer s.close()
	group, ctx := errgroup.WithContext(ctx)
	run := func(server *http.Server, serve func() error) {
		group.Go(serve)
		group.Go(func() error {
			<-ctx.Done()
			patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
			defer cancel()
			if server.Shutdown(patience) != nil {
				return server.Close()
			}
			return nil
		})
	}
	run(s.secureServer, func() error { return s.secureServer.ServeTLS(s.secure, "", "") })
	group.Go(func() error { return s.secureServer.Serve(s.parking) })
	defer s.parking.Wait()
	if s.plain != nil {
		plain := s.httpServer(s.operatorRoutes())
		run(plain, func() error { return plain.Serve(s.plain) })
	}
	group.Go(func() error {
		s.Plane.Run(ctx)
		return nil
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) close() {
	for _, listener := range []net.Listener{s.secure, s.plain} {
		if listener != nil {
			listener.Close()
		}
	}
	if s.Installation != nil {
		s.Close()
	}
}
