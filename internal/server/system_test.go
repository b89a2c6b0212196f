//go:build system

package server_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
)

func TestTheWholeSuiteOnPostgreSQL(t *testing.T) {
	t.Parallel()
	// Without the build tag, so that it does not run itself.
	suite := exec.CommandContext(t.Context(), "go", "test", "-count=1", "kedge/internal/server", "kedge/internal/server/web", "kedge/internal/server/metrics")
	suite.Env = append(os.Environ(), postgrestest.Variable+"="+postgrestest.For(t).Dir)
	if output, err := suite.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestAnInstallationMovesToPostgreSQLAndBack(t *testing.T) {
	t.Parallel()
	cluster := postgrestest.For(t)
	t.Run("move", func(t *testing.T) {
		f, web := furnished(t)
		before, target := answers(f), f.Config
		target.Database = cluster.Database(t)
		contains(t, "while it serves", fmt.Sprint(run(t, target, "move")), "another kedge-server is using it")
		f.Check(f.StopServer())
		contains(t, "before the move", fmt.Sprint(run(t, target, "account", "list")), "kedge-server move")

		taken := target
		taken.Database = sandboxtest.Start(t, func(c *server.Config) { c.Database = cluster.Database(t) }).Config.Database
		contains(t, "into a database in use", fmt.Sprint(run(t, taken, "move")), "already holds")

		f.Check(run(t, target, "move"))
		contains(t, "on the old database", fmt.Sprint(f.StartServer(t.Context())), "pass its --database")
		f.Config = target
		carriesOn(t, f, web, before)
	})
	t.Run("back", func(t *testing.T) {
		f, web := furnished(t, func(c *server.Config) { c.Database = cluster.Database(t) })
		before, backup := answers(f), backUp(t, f)
		f.Check(f.StopServer())
		f.Config.DataDir, f.Config.Database = t.TempDir(), ""
		f.Check(run(t, f.Config, "restore", "--no-pause", backup))
		carriesOn(t, f, web, before)
	})
}

func TestRootCannotLeaveFilesInAnotherUsersDirectory(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	f.Check(os.Chown(f.DataDir(), 65534, 65534))
	for _, command := range [][]string{{"account", "list"}, {"restore", "testdata/v1.backup"}} {
		contains(t, command[0], fmt.Sprint(run(t, f.Config, command...)), "belongs to the user nobody")
	}
}

func TestAClientThatNeverFinishesItsHeadersIsDropped(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	var conns []net.Conn
	for address, start := range map[string]string{f.Config.HTTP: "GET /healthz HTTP/1.1\r\nHost", f.Config.Listen: "\x16\x03\x01"} {
		conn, err := net.Dial("tcp", address)
		f.Check(err)
		defer conn.Close()
		_, err = io.WriteString(conn, start)
		f.Check(err)
		f.Check(conn.SetReadDeadline(time.Now().Add(100 * time.Second)))
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		_, err := io.ReadAll(conn)
		f.Check(err)
	}
}

func TestAnAgentConvergesThroughAnOutsideRegistry(t *testing.T) {
	t.Parallel()
	f, dir := sandboxtest.Standard(t), t.TempDir()
	early := f.Release("v1.0.0", sandboxtest.Motd("one"))
	f.Check(f.StopServer())
	listener, err := net.Listen("tcp", sandboxtest.OwnAddress())
	f.Check(err)
	address, config := listener.Addr().String(), filepath.Join(dir, "config.yml")
	listener.Close()
	f.Check(os.WriteFile(config, fmt.Appendf(nil, `
version: 0.1
storage: {filesystem: {rootdirectory: %s}}
http: {addr: "%s"}
auth: {token: {realm: "http://%[2]s/unused", issuer: %s, service: %s, rootcertbundle: %s}}
`, dir, address, registry.Issuer, registry.Service, filepath.Join(f.DataDir(), pki.RegistryFile)), 0o600))

	// The release from before the switch is pushed too, and offered only then.
	f.Config.Registry = "http://" + address + "/kedge"
	f.Check(f.StartServer(t.Context()))
	m := f.Agent("web-1", "staging", "web")
	post(f, protocol.PathRollouts, body{"config_release_uuid": early.UUID})
	equal(t, "work while the registry is down", f.Scripted("web-0", "staging", "web").Assignment().Work, nil)
	f.Delete(machinePath("web-0"))
	distribution := exec.CommandContext(t.Context(), "docker-registry", "serve", config)
	f.Check(distribution.Start())
	t.Cleanup(func() { _ = distribution.Wait() })
	awaitMotd(f, m, "one")
	f.Deploy("v1.1.0", sandboxtest.Motd("two"))
	awaitMotd(f, m, "two")
	contains(t, "where machines pull", f.Scripted("web-2", "staging", "web").Assignment().Pull.URL, address+"/v2/kedge/")
}
