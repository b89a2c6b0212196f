//go:build system

package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"kedge/internal/client"
	"kedge/internal/postgrestest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

type body = map[string]any

// bench is a server with the environment prod, the ring web, values and a secret.
type bench struct {
	ctx     context.Context
	dir     string
	repo    sandbox.Repo
	cluster *postgrestest.Cluster
	server  sandboxtest.Process
	api     *client.API
	closing sync.Once
}

func start(ctx context.Context, postgres bool) *bench {
	b := &bench{ctx: ctx}
	var err error
	b.dir, err = os.MkdirTemp("", "kedge-load-")
	b.check(err)
	b.repo, err = sandbox.NewRepo(ctx, filepath.Join(b.dir, "repo"))
	b.check(err)
	b.server = sandboxtest.Process{DataDir: filepath.Join(b.dir, "data"), Repo: b.repo.Dir, Log: complaints{}}
	b.server.Program, err = sandboxtest.BuildServer(b.dir)
	b.check(err)
	if postgres {
		b.cluster, err = postgrestest.New()
		b.check(err)
		b.server.Database, err = b.cluster.NewDatabase()
		b.check(err)
	}
	b.check(b.server.Start())
	login, err := b.server.Login()
	b.check(err)
	b.api, err = client.NewAPI(login, nil)
	b.check(err)

	post[any](b, protocol.PathSecrets, body{"name": "DB_PASSWORD", "value": "correct horse battery staple"})
	b.patch(protocol.PathAccount, workers(8))
	post[any](b, protocol.PathRings, body{"slug": "web", "wave_ladder": []protocol.WaveStep{{Pct: 100}}})
	b.addEnvironment("prod", 20)
	return b
}

func workers(count int) body { return body{"config_values": body{"workers": count}} }

func (b *bench) addEnvironment(slug string, order int) {
	post[any](b, protocol.PathEnvironments, body{"slug": slug, "promotion_order": order, "config_values": body{
		"db": body{"host": "db." + slug + ".example.com", "password": "{{ secrets.DB_PASSWORD }}"},
	}})
}

// complaints passes on what the server logs above INFO.
type complaints struct{}

func (complaints) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		if !strings.Contains(line, "level=INFO") {
			log.Print(line)
		}
	}
	return len(lines), nil
}

func (b *bench) close() {
	b.closing.Do(func() {
		b.server.Kill()
		if b.cluster != nil {
			if err := b.cluster.Close(); err != nil {
				log.Print(err)
			}
		}
		os.RemoveAll(b.dir)
	})
}

func (b *bench) check(err error) {
	if err != nil {
		b.close()
		log.Fatal(err)
	}
}

func get[T any](b *bench, path string) T {
	answer, err := client.Get[T](b.ctx, b.api, path)
	b.check(err)
	return answer
}

func post[T any](b *bench, path string, with any) T {
	answer, err := client.Post[T](b.ctx, b.api, path, with)
	b.check(err)
	return answer
}

func (b *bench) patch(path string, with body) {
	_, err := client.Call[any](b.ctx, b.api, http.MethodPatch, path, with)
	b.check(err)
}

func (b *bench) await(holds func() bool) {
	for !holds() {
		b.check(b.ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}
}

// restart is kill -9 and a start.
func (b *bench) restart() {
	b.server.Kill()
	b.api.Close()
	b.check(b.server.Start())
}

// timed shows how long work takes, and the CPU time that the server and this program spend meanwhile.
func (b *bench) timed(what string, work func()) time.Duration {
	pid := b.server.PID()
	began, server, own := time.Now(), cpu(pid), cpu(os.Getpid())
	work()
	took := time.Since(began)
	if pid != b.server.PID() {
		server = 0
	}
	show(what, "%.3f s (CPU: server %.2f s, generator %.2f s)", took.Seconds(), cpu(b.server.PID())-server, cpu(os.Getpid())-own)
	return took
}

// timeGet shows the median and the worst of several requests.
func (b *bench) timeGet(what, path string) {
	times := make([]time.Duration, 9)
	for i := range times {
		began := time.Now()
		get[any](b, path)
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	show(what, "%d ms (worst of %d: %d ms)", times[len(times)/2].Milliseconds(), len(times), times[len(times)-1].Milliseconds())
}

// field returns a number from a file of /proc: the index'th word after marker. It is 0 once the process has gone.
func field(pid int, file, marker string, index int) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, found := strings.Cut(string(text), marker)
	if !found {
		return 0
	}
	number, _ := strconv.ParseFloat(strings.Fields(rest)[index], 64) // the kernel wrote it
	return number
}

func cpu(pid int) (seconds float64) {
	const user, system, ticksPerSecond = 11, 12, 100
	return (field(pid, "stat", ") ", user) + field(pid, "stat", ") ", system)) / ticksPerSecond
}

// showMemory shows the most that has been resident since the server started.
func (b *bench) showMemory(what string, machines int) {
	peak := field(b.server.PID(), "status", "VmHWM:", 0) * 1024
	show(what, "%.0f MB, %.1f KB for each machine", peak/1e6, peak/1e3/float64(machines))
}
