// Package sandbox runs a real server, a git repository and real agents in one process, all within one
// directory. The demo and the tests stand on it.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"kedge/internal/client"
	"kedge/internal/server"
	"kedge/internal/server/pki"
)

// Sandbox is a control plane on loopback, and what has been started around it. Its methods that start
// and stop things are for one goroutine at a time.
type Sandbox struct {
	Dir  string
	Repo Repo
	// Server is replaced by each StartServer, and keeps its addresses.
	Server *server.Server
	// Login and API have the default account's write token.
	Login client.Login
	API   *client.API

	// Config is what the next StartServer uses.
	Config server.Config

	serving  *process
	machines []*Machine
}

// Start serves config from dir, with a new repository as that of the default account. It fills in the data
// directory, and any address that is empty.
func Start(ctx context.Context, dir string, config server.Config) (*Sandbox, error) {
	repo, err := NewRepo(ctx, filepath.Join(dir, "repo"))
	if err != nil {
		return nil, err
	}
	config.DataDir, config.Repo = filepath.Join(dir, "server"), repo.Dir
	config.Listen, config.HTTP = cmp.Or(config.Listen, "127.0.0.1:0"), cmp.Or(config.HTTP, "127.0.0.1:0")
	s := &Sandbox{Dir: dir, Repo: repo, Config: config}
	if err := s.StartServer(ctx); err != nil {
		return nil, err
	}
	token, tokenErr := os.ReadFile(filepath.Join(config.DataDir, server.AdminTokenFile))
	s.Login = client.Login{Server: s.Server.URL, Token: strings.TrimSpace(string(token)), CA: s.Server.Keys.CAPEM()}
	if s.API, err = client.NewAPI(s.Login, nil); err != nil || tokenErr != nil {
		return nil, errors.Join(tokenErr, err, s.StopServer())
	}
	return s, nil
}

// DataDir is the server's.
func (s *Sandbox) DataDir() string { return s.Config.DataDir }

// CAFile is the path of the server's authority.
func (s *Sandbox) CAFile() string { return filepath.Join(s.Config.DataDir, pki.CAFile) }

// StartServer starts the server after StopServer.
func (s *Sandbox) StartServer(ctx context.Context) error {
	started, err := server.Listen(ctx, s.Config)
	// A child that this process is just starting holds the old port until it has executed its program.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && tries < 100; tries++ {
		time.Sleep(20 * time.Millisecond)
		started, err = server.Listen(ctx, s.Config)
	}
	if err != nil {
		return err
	}
	s.Config.Listen, s.Config.HTTP = strings.TrimPrefix(started.URL, "https://"), strings.TrimPrefix(started.HTTPURL, "http://")
	s.Server, s.serving = started, spawn(started.Serve)
	return nil
}

// StopServer leaves the agents running.
func (s *Sandbox) StopServer() error {
	if s.API != nil {
		s.API.Close()
	}
	return s.serving.stop()
}

// Close stops everything, and leaves the directory.
func (s *Sandbox) Close() error {
	var errs []error
	for _, machine := range s.machines {
		errs = append(errs, machine.Stop())
	}
	return errors.Join(append(errs, s.StopServer())...)
}

// process is a function that runs until it is stopped.
type process struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func spawn(run func(context.Context) error) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = run(ctx)
	}()
	return p
}

func (p *process) stop() error {
	p.cancel()
	<-p.done
	return p.err
}
