//go:build system

package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

var kills = flag.Int("kills", 10, "how often each TestKillsIn test kills a server, on each database")

// crashRings have that many machines in each environment. A most of 0 is no cap.
var crashRings = map[string]struct {
	machines, most int
	waves          bool
	after          []string
}{
	"web":  {machines: 12, most: 3},
	"db":   {machines: 4, most: 1},
	"edge": {machines: 12, waves: true, after: []string{"db"}},
}

type crashCell struct{ environment, ring string }

type crashMachine struct {
	hostname string
	crashCell
}

// versionOf names the round that work is from: each puts its version in the release, a value or a secret.
func versionOf(work *protocol.Work) string {
	return max(work.Artifact.Version, fmt.Sprint(work.Values["plain"]), fmt.Sprint(work.Values["secret"]))
}

// witness judges the server only by what the machines were told, and by what was acknowledged.
type witness struct {
	t        *testing.T
	machines []crashMachine

	mu sync.Mutex
	// A machine is busy from when it is sent a version until it first sends its result, and has it from then on.
	busy map[crashMachine]bool
	has  map[crashMachine]string
	// changing means that this round is a change. ceiling is the most of a ring that its open waves can hold.
	changing bool
	ceiling  map[crashCell]int
	// results are those acknowledged in this round, and variables all that were.
	results   map[crashMachine]string
	variables []string
	peak      map[string]int
}

func (w *witness) given(m crashMachine, version string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if version <= w.has[m] {
		w.t.Errorf("%s was given %s after its result for %s was acknowledged", m.hostname, version, w.has[m])
	}
	w.busy[m] = true
	ring := crashRings[m.ring]
	for _, other := range w.machines {
		earlier := m.environment == "prod" && other.environment == "staging" ||
			m.environment == other.environment && slices.Contains(ring.after, other.ring)
		if earlier && w.has[other] < version {
			w.t.Errorf("%s was given %s before %s had applied it", m.hostname, version, other.hostname)
		}
	}
	busy, done := w.count(m.crashCell, version)
	if (ring.waves || w.changing) && busy+done > max(1, w.ceiling[m.crashCell]) {
		w.t.Errorf("%s was given %s while the wave before was unfinished: %d are busy and %d done", m.hostname, version, busy, done)
	}
	w.peak[m.ring] = max(w.peak[m.ring], busy)
}

// finished comes before the result is sent. A wave can open only at a moment when no machine of its ring is busy.
func (w *witness) finished(m crashMachine, version string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy[m], w.has[m] = false, version
	if busy, done := w.count(m.crashCell, version); busy == 0 {
		w.ceiling[m.crashCell] = done + 4*done
	}
}

func (w *witness) count(cell crashCell, version string) (busy, done int) {
	for _, m := range w.machines {
		if m.crashCell == cell && w.busy[m] {
			busy++
		} else if m.crashCell == cell && w.has[m] == version {
			done++
		}
	}
	return busy, done
}

func (w *witness) locked(use func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use()
}

func (w *witness) acknowledged() (results int) {
	w.locked(func() { results = len(w.results) })
	return results
}

// persist tries until the server answers. Any refusal but a 503 is an answer.
func persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if status := client.Status(err); err == nil || ctx.Err() != nil || status != 0 && status != http.StatusServiceUnavailable {
			return err
		}
		time.Sleep(30 * time.Millisecond)
	}
}

func (w *witness) follow(ctx context.Context, m crashMachine, agent *client.Agent) error {
	var done protocol.WorkID
	for etag := ""; ; {
		var assignment *protocol.Assignment
		err := persist(ctx, func() (err error) {
			assignment, err = agent.Poll(ctx, protocol.Poll{ETag: etag, WaitSeconds: 300, Status: protocol.AgentStatus{ReleaseUUID: done.ReleaseUUID}})
			return err
		})
		if err != nil {
			return err
		}
		if assignment == nil {
			continue
		}
		if etag = assignment.ETag; assignment.Work == nil || assignment.Work.WorkID == done {
			continue
		}
		version := versionOf(assignment.Work)
		w.given(m, version)
		err = persist(ctx, func() error {
			if assignment.Work.ReleaseUUID == done.ReleaseUUID {
				return nil
			}
			return agent.Pull(ctx, *assignment.Pull, func(tarball io.Reader) error {
				_, err := io.Copy(io.Discard, tarball)
				return err
			})
		})
		if err != nil {
			return err
		}
		time.Sleep(rand.N(40 * time.Millisecond))
		done = assignment.Work.WorkID
		result := protocol.Result{ID: fmt.Sprint(rand.Uint64()), WorkID: done, Pass: protocol.NewPass(m.hostname, "", nil, false)}
		w.finished(m, version)
		if err := persist(ctx, func() error { return agent.Report(ctx, protocol.Report{Results: []protocol.Result{result}}) }); err != nil {
			return err
		}
		w.locked(func() { w.results[m] = result.ID })
	}
}

// write makes variables all the while, and never tries one again.
func (w *witness) write(ctx context.Context, api *client.API) {
	for i := 0; ctx.Err() == nil; i++ {
		name := fmt.Sprint("V", i)
		if _, err := client.Post[any](ctx, api, protocol.PathVariables, body{"name": name, "value": name}); err == nil {
			w.locked(func() { w.variables = append(w.variables, name) })
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestKillsInMidRollout(t *testing.T) { crashBoth(t, false) }

func TestKillsInMidChange(t *testing.T) { crashBoth(t, true) }

func crashBoth(t *testing.T, changing bool) {
	t.Parallel()
	program, err := sandboxtest.BuildServer(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		crash(t, sandboxtest.Process{Program: program}, 1, nil, changing)
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		cluster := postgrestest.For(t)
		crash(t, sandboxtest.Process{Program: program, Database: cluster.Database(t)}, 2, cluster, changing)
	})
}

// startReplicas returns a dialer that picks any of them, as a load balancer would.
func startReplicas(f *fleet, like sandboxtest.Process, count int) ([]sandboxtest.Process, client.Dialer) {
	var err error
	dir := f.T.TempDir()
	f.Repo, err = sandbox.NewRepo(f.T.Context(), filepath.Join(dir, "repo"))
	f.Check(err)
	like.DataDir, like.Repo, like.Log = filepath.Join(dir, "data"), f.Repo.Dir, f.T.Output()
	replicas := slices.Repeat([]sandboxtest.Process{like}, count)
	for i := range replicas {
		f.T.Cleanup(replicas[i].Kill)
		f.Check(replicas[i].Start())
	}
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, replicas[rand.N(count)].Address)
	}
	f.Login, err = replicas[0].Login()
	f.Check(err)
	f.API, err = client.NewAPI(f.Login, dial)
	f.Check(err)
	return replicas, dial
}

// startWitness enrols the machines, and runs them until the test ends.
func startWitness(t *testing.T, f *fleet, dial client.Dialer) *witness {
	w := &witness{t: t, busy: map[crashMachine]bool{}, has: map[crashMachine]string{}, peak: map[string]int{}}
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "v0.0.0"})
	f.Patch(protocol.PathAccount, accountValues("v0.0.0"))
	for _, slug := range slices.Sorted(maps.Keys(crashRings)) {
		ring := crashRings[slug]
		post(f, protocol.PathRings, body{
			"slug": slug, "max_in_flight": ring.most, "wave_ladder": []protocol.WaveStep{{Pct: 100}}, "waves": ring.waves,
			"after": append([]string{}, ring.after...),
		})
	}
	for _, environment := range []string{"staging", "prod"} {
		post(f, protocol.PathEnvironments, body{"slug": environment})
		for slug, ring := range crashRings {
			for i := range ring.machines {
				w.machines = append(w.machines, crashMachine{fmt.Sprintf("%s-%s-%d", environment, slug, i), crashCell{environment, slug}})
			}
		}
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, m := range w.machines {
		token, err := f.EnrollmentToken(t.Context(), protocol.EnrollmentRequest{EnvironmentSlug: m.environment, RingSlug: m.ring})
		f.Check(err)
		credentials, err := client.Enroll(t.Context(), f.Login.Server, token, m.hostname, dial)
		f.Check(err)
		agent, err := client.NewAgent(credentials, dial)
		f.Check(err)
		running.Go(func() {
			if err := w.follow(t.Context(), m, agent); t.Context().Err() == nil {
				t.Errorf("%s: %v", m.hostname, err)
			}
		})
	}
	writer, err := client.NewAPI(f.Login, dial)
	f.Check(err)
	running.Go(func() { w.write(t.Context(), writer) })
	return w
}

func accountValues(plain string) body {
	return body{"config_values": body{"plain": plain, "secret": "{{ secrets.KEY }}"}}
}

// begin starts a round, and returns the path of its rollout or change. Changes edit a value and a secret by turns.
func (w *witness) begin(f *fleet, round int, changing bool) (path string) {
	version := fmt.Sprintf("v1.%d.0", 1000+round) // so that versions sort as text
	w.locked(func() { w.changing, w.results, w.ceiling = changing, map[crashMachine]string{}, map[crashCell]int{} })
	if !changing {
		return rolloutPath(f.Deploy(version, sandboxtest.Motd(version+" {{ values.plain }} {{ values.secret }}")).UUID)
	}
	edited, with := protocol.PathAccount, accountValues(version)
	if round%2 == 0 {
		edited, with = client.Item(protocol.PathSecrets, "KEY"), body{"value": version}
	}
	f.Check(persist(w.t.Context(), func() error {
		answer, err := client.Submit[any](w.t.Context(), f.API, client.Edit{Method: http.MethodPatch, Path: edited, Body: with})
		path = client.Item(protocol.PathChanges, fmt.Sprint(answer.Change))
		return err
	}))
	return path
}

func crash(t *testing.T, like sandboxtest.Process, count int, cluster *postgrestest.Cluster, changing bool) {
	f := &fleet{T: t, Sandbox: &sandbox.Sandbox{}}
	replicas, dial := startReplicas(f, like, count)
	w := startWitness(t, f, dial)
	everyResult := func() bool { return w.acknowledged() == len(w.machines) || t.Failed() }
	w.begin(f, 0, false)
	f.Await("the first release", everyResult)
	killed, crashed, rounds := 0, 0, 0
	for ; (killed < *kills || changing && rounds < 2) && !t.Failed(); rounds++ {
		path := w.begin(f, rounds+1, changing)
		// The first kill comes as soon as the round has been acknowledged.
		for goal := 0; ; goal = min(w.acknowledged()+1+rand.N(8), len(w.machines)) {
			f.Await("more results", func() bool { return w.acknowledged() >= goal })
			if w.acknowledged() > len(w.machines)-3 {
				break
			}
			victim := &replicas[rand.N(count)]
			victim.Kill()
			if killed++; cluster != nil && killed%3 == 0 {
				crashed++
				f.Check(cluster.Crash())
				f.Check(cluster.Start())
			}
			f.Check(victim.Start())
		}
		f.Await("every result", everyResult)
		w.audit(f, replicas, path)
	}
	w.locked(func() {
		for slug, ring := range crashRings {
			if ring.most > 0 && w.peak[slug] > ring.most {
				t.Errorf("%d machines of %s were busy at once, and its cap is %d", w.peak[slug], slug, ring.most)
			}
		}
		t.Logf("%d kills and %d crashes of PostgreSQL in %d rounds; %d results and %d variables acknowledged; most busy at once: %v",
			killed, crashed, rounds, rounds*len(w.machines), len(w.variables), w.peak)
	})
}

// audit asks every replica for all that has been acknowledged.
func (w *witness) audit(f *fleet, replicas []sandboxtest.Process, round string) {
	var variables []string
	w.locked(func() { variables = slices.Clone(w.variables) })
	for _, replica := range replicas {
		through := &fleet{T: w.t, Sandbox: &sandbox.Sandbox{Login: f.Login}}
		through.Login.Server = "https://" + replica.Address
		through = through.As(f.Login.Token)
		// A replica finds out one connection at a time that PostgreSQL has restarted.
		get := func(path string, into any) {
			f.Check(persist(w.t.Context(), func() error {
				text, err := client.Get[json.RawMessage](w.t.Context(), through.API, path)
				return cmp.Or(err, json.Unmarshal(text, into))
			}))
		}
		f.Await(round+" to complete", func() bool {
			var state struct{ Status string }
			get(round, &state)
			return state.Status == "completed"
		})
		// A result that was stored twice would push another out of these.
		var results []protocol.ApplyResult
		get(fmt.Sprintf("%s/apply-results?limit=%d", rolloutPath(protocol.LatestRollout), len(w.machines)), &results)
		for m, id := range w.results {
			if !slices.ContainsFunc(results, func(r protocol.ApplyResult) bool { return r.UUID == id && r.Hostname == m.hostname }) {
				w.t.Errorf("the result of %s for %s is lost", m.hostname, round)
			}
		}
		var stored []protocol.Variable
		get(protocol.PathVariables, &stored)
		for _, name := range variables {
			if !slices.ContainsFunc(stored, func(v protocol.Variable) bool { return v.Name == name }) {
				w.t.Errorf("the variable %s is lost", name)
			}
		}
	}
}
