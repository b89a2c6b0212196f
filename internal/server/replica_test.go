package server_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/control"
)

// connect opens an installation's database behind its back.
func connect(t *testing.T, config server.Config) *sql.DB {
	t.Helper()
	driver, source := "pgx", config.Database
	if source == "" {
		driver, source = "sqlite", "file:"+filepath.Join(config.DataDir, server.DatabaseFile)+"?_pragma=busy_timeout(30000)&_txlock=immediate"
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// waiting starts a long poll, and returns a function that waits for its end.
func waiting(f *fleet, m *sandboxtest.Scripted) func() (*protocol.Assignment, error) {
	f.T.Helper()
	poll := protocol.Poll{ETag: m.Assignment().ETag, WaitSeconds: 60, Status: protocol.AgentStatus{Version: "waiting"}}
	var assignment *protocol.Assignment
	var polling errgroup.Group
	polling.Go(func() (err error) {
		assignment, err = m.Poll(f.T.Context(), poll)
		return err
	})
	f.Await("the poll", func() bool { return machine(f, m.Hostname).AgentVersion == "waiting" })
	return func() (*protocol.Assignment, error) {
		err := polling.Wait()
		return assignment, err
	}
}

func TestAChangeThroughOneReplicaWakesAgentsOnAnother(t *testing.T) {
	t.Parallel()
	one := sandboxtest.Standard(t)
	two := one.Replica()
	staging, prod := one.Scripted("stg-1", "staging", "web"), two.Scripted("web-1", "prod", "web")
	one.Deploy("v1.0.0", sandboxtest.Motd("one"))
	woken := waiting(one, prod)
	staging.Apply()
	if assignment, err := woken(); assignment == nil || assignment.Work == nil {
		t.Fatalf("got %+v, %v", assignment, err)
	}
	prod.Apply()
	equal(t, "the rollout, at once", one.Status("v1.0.0").Rollout.Status, protocol.RolloutCompleted)
}

func TestADeletionLocksOutOnEveryReplicaAtOnce(t *testing.T) {
	t.Parallel()
	one := sandboxtest.Standard(t)
	two := one.Replica()
	idle, polling := two.Scripted("web-1", "staging", "web"), two.Scripted("web-2", "staging", "web")
	woken := waiting(one, polling)
	one.Delete(machinePath("web-1"))
	_, err := idle.Poll(t.Context(), protocol.Poll{})
	one.WantRefusal(err, http.StatusUnauthorized, "deleted")
	one.WantRefusal(idle.Report(t.Context(), protocol.Report{}), http.StatusUnauthorized, "deleted")
	one.Delete(machinePath("web-2"))
	_, err = woken()
	one.WantRefusal(err, http.StatusUnauthorized, "deleted")

	ci := two.As(sandboxtest.Post[protocol.Token](one, protocol.PathTokens, body{"name": "ci"}).Token)
	sandboxtest.Get[any](ci, protocol.PathAccount)
	one.Delete(protocol.PathTokens + "/ci")
	ci.Refused(http.MethodGet, protocol.PathAccount, nil, http.StatusUnauthorized, "revoked")
}

// counter counts requests. While it is stuck, each hangs until its caller goes.
type counter struct {
	requests atomic.Int64
	stuck    atomic.Bool
}

func (c *counter) serve(t *testing.T, suffix string, next http.Handler) string {
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		stuck := c.stuck.Load()
		if strings.HasSuffix(request.URL.Path, suffix) {
			c.requests.Add(1)
		}
		if stuck {
			<-t.Context().Done()
		} else {
			next.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(listener.Close)
	return listener.URL
}

// countFetches serves the fleet's repository over HTTP, and counts the git commands that come for it.
func countFetches(t *testing.T, f *fleet) *counter {
	git, err := exec.LookPath("git")
	f.Check(err)
	fetches := &counter{}
	address := fetches.serve(t, "/info/refs", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.Repo.Dir, "GIT_HTTP_EXPORT_ALL=1"}})
	operator, err := f.Server.Plane.Operator(t.Context(), server.DefaultAccount)
	f.Check(err)
	_, err = operator.Wire(t.Context(), control.Wiring{RepoURL: new(address + "/.git")})
	f.Check(err)
	return fetches
}

func TestOneReplicaBuildsAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	one := sandboxtest.Standard(t)
	fetches := countFetches(t, one)
	one.Tag("v1.0.0", sandboxtest.Motd("one"))
	fetches.stuck.Store(true)
	build := sandboxtest.Post[protocol.Build](one, buildPath, body{"git_ref": "v1.0.0"})
	one.Await("the first try", func() bool { return fetches.requests.Load() == 1 })
	fetches.stuck.Store(false)
	two, three := one.Replica(), one.Replica()
	one.Check(one.StopServer())
	one.Skip(time.Minute)
	two.Await("the build", func() bool {
		return sandboxtest.Get[protocol.Build](three, protocol.PathBuilds+"/"+build.UUID).Status == protocol.BuildSucceeded
	})
	equal(t, "fetches", fetches.requests.Load(), 2)
	equal(t, "builds", len(events(two, "type=build.succeeded")), 1)
}

func TestReplicasTakeTurnsToPollTags(t *testing.T) {
	t.Parallel()
	one := sandboxtest.Standard(t, func(c *server.Config) { c.TagPoll = time.Hour })
	fetches := countFetches(t, one)
	fetches.stuck.Store(true)
	one.Patch(protocol.PathAccount, body{"track_config_tags": true})
	one.Await("the first poll", func() bool { return fetches.requests.Load() == 1 })
	fetches.stuck.Store(false)
	two, _ := one.Replica(), one.Replica()
	one.Check(one.StopServer())
	one.Tag("v1.0.0", sandboxtest.Motd("one"))
	one.Skip(time.Hour)
	two.Await("the release", func() bool { return len(sandboxtest.Get[[]protocol.Release](two, protocol.PathReleases)) == 1 })
	equal(t, "git commands: two polls, a fetch of the new tags and a build", fetches.requests.Load(), 4)
}

func TestOneReplicaDeliversEachNoticeAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	var notices counter
	var delivered sync.Map
	address := notices.serve(t, "", http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if _, again := delivered.LoadOrStore(request.Header.Get("X-Kedge-Delivery"), true); again {
			t.Error("a notice came twice")
		}
	}))
	one := sandboxtest.Standard(t, allowPrivateWebhooks)
	post(one, protocol.PathWebhooks, body{"url": address, "events": []string{"machine.enrolled"}})
	notices.stuck.Store(true)
	one.Scripted("web-0", "", "")
	one.Await("the first try", func() bool { return notices.requests.Load() == 1 })
	notices.stuck.Store(false)
	one.Check(one.StopServer())
	replicas := []*fleet{one.Replica(), one.Replica()}
	one.Skip(time.Minute)
	for i := range 6 {
		replicas[i%2].Scripted(fmt.Sprint("web-", i+1), "", "")
	}
	one.Await("every notice", func() bool { return notices.requests.Load() == 8 })
}

func TestReplicasThatStartTogetherMakeOneInstallation(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), Database: postgrestest.Chosen(t), Listen: "127.0.0.1:0", Log: sandboxtest.Logger(t)}
	if config.Database == "" {
		t.Skip("replicas need PostgreSQL; the system tests run this there")
	}
	var starting errgroup.Group
	for range 4 {
		starting.Go(func() error {
			replica, err := server.Listen(t.Context(), config)
			if err == nil {
				serve(t, replica)
			}
			return err
		})
	}
	equal(t, "starting", starting.Wait(), nil)
	var accounts, tokens int
	db := connect(t, config)
	equal(t, "counting", db.QueryRow(`SELECT (SELECT COUNT(*) FROM accounts), COUNT(*) FROM objects WHERE kind = 'token'`).Scan(&accounts, &tokens), nil)
	equal(t, "accounts and tokens", [2]int{accounts, tokens}, [2]int{1, 1})

	config.DataDir = t.TempDir()
	_, err := server.Listen(t.Context(), config)
	contains(t, "a replica without the keys", fmt.Sprint(err), "copy it from another replica")
}

// serve runs a server until the test ends.
func serve(t *testing.T, s *server.Server) {
	var serving errgroup.Group
	serving.Go(func() error { return s.Serve(t.Context()) })
	t.Cleanup(func() { equal(t, "serving", serving.Wait(), nil) })
}

func TestACacheNoticesThatTheDatabaseWentBackInTime(t *testing.T) {
	t.Parallel()
	// The new history may be shorter than the lost one, as long, or longer.
	for writes := range 3 {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Start(t)
			f.Check(f.StopServer())
			roles := func() control.Collection[protocol.Role, protocol.RoleChange] {
				replica, err := server.Open(t.Context(), f.Config)
				f.Check(err)
				t.Cleanup(func() { replica.Close() })
				operator, err := replica.Plane.Operator(t.Context(), server.DefaultAccount)
				f.Check(err)
				return operator.Roles()
			}
			db := connect(t, f.Config)
			forTables := func(statements string) {
				for _, table := range []string{"accounts", "commits", "objects", "events"} {
					_, err := db.Exec(fmt.Sprintf(statements, table))
					f.Check(err)
				}
			}
			forTables(`CREATE TABLE old_%s AS SELECT * FROM %[1]s`)
			stale := roles()
			_, err := stale.Create(t.Context(), protocol.RoleChange{Name: new("lost")})
			f.Check(err)
			forTables(`DELETE FROM %s; INSERT INTO %[1]s SELECT * FROM old_%[1]s`)
			for i := range writes {
				_, err := roles().Create(t.Context(), protocol.RoleChange{Name: new(fmt.Sprint("new-", i))})
				f.Check(err)
			}
			seen, err := stale.List(t.Context(), control.Query{Search: "new"})
			f.Check(err)
			equal(t, "new roles", seen.Total, writes)
			_, err = stale.Get(t.Context(), "lost")
			f.WantRefusal(err, http.StatusNotFound, "lost")
		})
	}
}
