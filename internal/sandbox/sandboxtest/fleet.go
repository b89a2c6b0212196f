// Package sandboxtest gives tests a real control plane, with helpers that fail the test rather than return errors.
package sandboxtest

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"kedge/internal/client"
	"kedge/internal/node/agent"
	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/server"
)

// patience is how long a test waits for what should take a moment, on a machine that may be very busy.
const patience = time.Minute

// Fleet is a sandbox that belongs to a test.
type Fleet struct {
	*sandbox.Sandbox
	T testing.TB
	// skipped is how far the server's clock runs ahead.
	skipped *atomic.Int64
}

// Start returns a server with nothing in it. Options may change its configuration.
func Start(t testing.TB, options ...func(*server.Config)) *Fleet {
	t.Helper()
	f := &Fleet{T: t, skipped: new(atomic.Int64)}
	config := server.Config{
		Listen: OwnAddress(), HTTP: OwnAddress(), Database: postgrestest.Chosen(t),
		Now: f.Now, Log: Logger(t), TagPoll: 100 * time.Millisecond,
	}
	for _, option := range options {
		option(&config)
	}
	var err error
	f.Sandbox, err = sandbox.Start(t.Context(), t.TempDir(), config)
	f.Check(err)
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

// Standard is Start with the environments staging and prod, and the rings web and db, which open to all of
// their machines at once and halt at the first failure.
func Standard(t testing.TB, options ...func(*server.Config)) *Fleet {
	t.Helper()
	f := Start(t, options...)
	for _, slug := range []string{"staging", "prod"} {
		Post[any](f, protocol.PathEnvironments, JSON{"slug": slug})
	}
	for _, slug := range []string{"web", "db"} {
		Post[any](f, protocol.PathRings, JSON{"slug": slug, "failure_count_threshold": 1, "wave_ladder": []protocol.WaveStep{{Pct: 100}}})
	}
	return f
}

// OwnAddress is any port of a loopback address that nothing else uses, and from which no connection starts.
// A server that stops therefore gets its port back.
func OwnAddress() string {
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(254), rand.N(256), 1+rand.N(254))
}

// Logger writes to the test's output.
func Logger(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Now is the server's time.
func (f *Fleet) Now() time.Time { return time.Now().Add(time.Duration(f.skipped.Load())) }

// Skip moves the server's clock forward.
func (f *Fleet) Skip(d time.Duration) { f.skipped.Add(int64(d)) }

// Check ends the test if there is an error.
func (f *Fleet) Check(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Restart stops the server and starts it again.
func (f *Fleet) Restart() {
	f.T.Helper()
	f.Check(f.StopServer())
	f.Check(f.StartServer(f.T.Context()))
}

// As returns the same fleet as the holder of another API token sees it.
func (f *Fleet) As(token string) *Fleet {
	f.T.Helper()
	other, box := *f, *f.Sandbox
	box.Login.Token, other.Sandbox = token, &box
	var err error
	box.API, err = client.NewAPI(box.Login, nil)
	f.Check(err)
	f.T.Cleanup(box.API.Close)
	return &other
}

// JSON is a request's body.
type JSON = map[string]any

func call[T any](f *Fleet, method, path string, body any) T {
	f.T.Helper()
	answer, err := client.Call[T](f.T.Context(), f.API, method, path, body)
	if err != nil {
		f.T.Fatalf("%s %s: %v", method, path, err)
	}
	return answer
}

// Get makes a request that must succeed.
func Get[T any](f *Fleet, path string) T {
	f.T.Helper()
	return call[T](f, http.MethodGet, path, nil)
}

// Post makes a request that must succeed.
func Post[T any](f *Fleet, path string, body any) T {
	f.T.Helper()
	return call[T](f, http.MethodPost, path, body)
}

// Patch makes a request that must succeed.
func (f *Fleet) Patch(path string, body any) {
	f.T.Helper()
	call[any](f, http.MethodPatch, path, body)
}

// Delete makes a request that must succeed.
func (f *Fleet) Delete(path string) {
	f.T.Helper()
	call[any](f, http.MethodDelete, path, nil)
}

// Refused makes a request that must get this status, with a detail that holds cause.
func (f *Fleet) Refused(method, path string, body any, status int, cause string) {
	f.T.Helper()
	_, err := client.Call[any](f.T.Context(), f.API, method, path, body)
	f.WantRefusal(err, status, cause)
}

// WantRefusal requires that err is a server's refusal with this status, and a detail that holds cause.
func (f *Fleet) WantRefusal(err error, status int, cause string) {
	f.T.Helper()
	if client.Status(err) != status || !strings.Contains(err.Error(), cause) {
		f.T.Errorf("got status %d (%v), want %d with %q", client.Status(err), err, status, cause)
	}
}

// Await waits until a condition holds.
func (f *Fleet) Await(what string, holds func() bool) {
	f.T.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatalf("waited in vain for %s", what)
		}
	}
}

// Files maps paths to their content.
type Files map[string]string

// Tag commits exactly these files, and tags the commit.
func (f *Fleet) Tag(name string, files Files) {
	f.T.Helper()
	tree := fstest.MapFS{}
	for path, content := range files {
		tree[path] = &fstest.MapFile{Data: []byte(content)}
	}
	f.Check(f.Repo.Tag(f.T.Context(), name, tree))
}

// Release tags the files and builds them.
func (f *Fleet) Release(version string, files Files) protocol.Release {
	f.T.Helper()
	f.Tag(version, files)
	build, err := f.API.Build(f.T.Context(), protocol.BuildRequest{GitRef: version})
	f.Check(err)
	return Get[protocol.Release](f, client.Item(protocol.PathReleases, build.ReleaseUUID))
}

// Deploy is Release, and starts the rollout.
func (f *Fleet) Deploy(version string, files Files) protocol.Rollout {
	f.T.Helper()
	return Post[protocol.Rollout](f, protocol.PathRollouts, protocol.RolloutRequest{ReleaseUUID: f.Release(version, files).UUID})
}

// Status is that of the rollout of a version.
func (f *Fleet) Status(version string) protocol.RolloutStatus {
	f.T.Helper()
	return Get[protocol.RolloutStatus](f, client.Item(protocol.PathRollouts, version)+"/status")
}

// AwaitRollout waits until the rollout of a version is in a state.
func (f *Fleet) AwaitRollout(version string, state protocol.RolloutState) (status protocol.RolloutStatus) {
	f.T.Helper()
	defer func() {
		if status.Rollout.Status != state {
			failures := Get[[]protocol.FailureGroup](f, client.Item(protocol.PathRollouts, version)+"/failures")
			f.T.Fatalf("the rollout of %s is not %s\nfailures: %+v\nstatus: %+v", version, state, failures, status)
		}
	}()
	f.Await("the rollout to stop", func() bool {
		status = f.Status(version)
		return status.Rollout.Status == state || status.Rollout.Status != protocol.RolloutRunning
	})
	return status
}

// Agent starts a real agent, which retries quickly. Options may change its configuration.
func (f *Fleet) Agent(hostname, environment, ring string, options ...func(*agent.Config)) *sandbox.Machine {
	f.T.Helper()
	config := agent.Config{
		Log: Logger(f.T).With("host", hostname), NoWatch: true,
		Timings: agent.Timings{RetryMin: 50 * time.Millisecond, RetryMax: 500 * time.Millisecond},
	}
	for _, option := range options {
		option(&config)
	}
	machine, err := f.AddMachine(f.T.Context(), hostname, protocol.EnrollmentRequest{EnvironmentSlug: environment, RingSlug: ring}, config)
	f.Check(err)
	return machine
}

// Native is a native release of one layer with these resource documents, which need no datum line.
func Native(documents ...string) Files {
	documents = append([]string{"type: Fleet\nname: test", "type: Layer\nname: all"}, documents...)
	return Files{"datum.yaml": "datum: v1alpha1\n" + strings.Join(documents, "\n---\ndatum: v1alpha1\n") + "\n"}
}

// Motd is a native release that writes content, which may be a template, to /etc/motd.
func Motd(content string) Files {
	return Native("type: File\nname: motd\ndesired:\n  path: /etc/motd\n  mode: \"0644\"\n  content: " + strconv.Quote(content))
}
