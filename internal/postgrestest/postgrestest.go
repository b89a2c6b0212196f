// Package postgrestest runs a throwaway PostgreSQL cluster for tests and benchmarks. It listens only on a
// socket in its own directory.
package postgrestest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"kedge/internal/childtest"
)

// Variable names a cluster's directory to the tests of another process, which then each use a database there.
const Variable = "KEDGE_TEST_POSTGRES"

// Cluster is one PostgreSQL server.
type Cluster struct {
	Dir      string
	programs string
	owner    *syscall.Credential
	server   *exec.Cmd
}

// New makes a cluster and starts it.
func New() (*Cluster, error) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(installed) == 0 {
		return nil, errors.New("PostgreSQL is not installed: run scripts/system-deps.sh")
	}
	// A test's own directory is too deep for a socket, and closed to other users.
	dir, err := os.MkdirTemp("", "kedge-postgres-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, programs: filepath.Dir(installed[len(installed)-1])}
	if err := c.initialise(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) initialise() error {
	if os.Geteuid() == 0 { // which PostgreSQL refuses to run as
		owner, err := user.Lookup("postgres")
		if err != nil {
			return err
		}
		id, err := strconv.Atoi(owner.Uid)
		if err = errors.Join(err, os.Chown(c.Dir, id, id)); err != nil {
			return err
		}
		c.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	}
	if output, err := c.command("initdb", "--username=kedge", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C").CombinedOutput(); err != nil {
		return fmt.Errorf("cannot run initdb: %w: %s", err, output)
	}
	return c.Start()
}

// For is New for one test.
func For(t testing.TB) *Cluster {
	t.Helper()
	c, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func (c *Cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.programs, program), args...)
	cmd.Dir, cmd.Env = c.Dir, []string{"PGDATA=" + filepath.Join(c.Dir, "data")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner}
	return cmd
}

// Start starts the server after Crash, and waits until it has recovered.
func (c *Cluster) Start() error {
	// Asynchronous commit, and a slow log writer, lose what Kedge does not itself insist on.
	c.server = c.command("postgres", "-k", c.Dir, "-c", "listen_addresses=", "-c", "max_connections=300",
		"-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s")
	if err := childtest.Start(c.server, syscall.SIGQUIT); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := Exec(c.url("postgres"), "SELECT 1"); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Crash stops the server at once, with nothing more written.
func (c *Cluster) Crash() error {
	server := c.server
	if c.server = nil; server == nil || server.Process == nil {
		return nil
	}
	return errors.Join(server.Process.Signal(syscall.SIGQUIT), server.Wait())
}

// Close stops the server and removes its files.
func (c *Cluster) Close() error { return errors.Join(c.Crash(), os.RemoveAll(c.Dir)) }

func (c *Cluster) url(database string) string {
	return "postgres://kedge@/" + database + "?host=" + url.QueryEscape(c.Dir)
}

// NewDatabase returns the URL of an empty database.
func (c *Cluster) NewDatabase() (string, error) {
	name := "kedge_" + strings.ToLower(rand.Text())
	return c.url(name), Exec(c.url("postgres"), "CREATE DATABASE "+name)
}

// Database is NewDatabase for one test.
func (c *Cluster) Database(t testing.TB) string {
	t.Helper()
	address, err := c.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// Chosen is an empty database in the cluster that Variable names, or else "", which stands for SQLite.
func Chosen(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv(Variable); dir != "" {
		return (&Cluster{Dir: dir}).Database(t)
	}
	return ""
}

// Exec runs SQL in a database.
func Exec(address, statements string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}
