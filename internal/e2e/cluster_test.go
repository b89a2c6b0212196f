//go:build system

package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/testbed"
)

func shop(version, serves string) testbed.Package {
	return testbed.Package{Name: "shop", Version: version, Files: map[string]string{"/usr/share/shop/version": serves}}
}

// balancer watches the nodes' health, as a load balancer would.
type balancer struct {
	mu sync.Mutex
	// outages counts the times that each node went down.
	outages []int
	down    int
	worst   int
}

func watch(t *testing.T, nodes []*testbed.Machine) *balancer {
	b := &balancer{outages: make([]int, len(nodes))}
	ctx, stop := context.WithCancel(t.Context())
	var probes sync.WaitGroup
	t.Cleanup(func() {
		stop()
		probes.Wait()
	})
	for i, node := range nodes {
		probes.Go(func() {
			probe := &http.Client{Transport: &http.Transport{DialContext: node.DialContext, DisableKeepAlives: true}}
			for wasUp := true; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				response, err := probe.Get("http://127.0.0.1:8080/healthz")
				if err == nil {
					response.Body.Close()
				}
				if up := err == nil && response.StatusCode == http.StatusOK; up != wasUp {
					b.note(i, up)
					wasUp = up
				}
			}
		})
	}
	return b
}

func (b *balancer) note(node int, up bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if up {
		b.down--
		return
	}
	b.down++
	b.outages[node]++
	b.worst = max(b.worst, b.down)
}

func (b *balancer) look() (outages, down, worst int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range b.outages {
		outages += n
	}
	return outages, b.down, b.worst
}

func TestTheClusterExampleNeverHasTwoNodesDown(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	sandboxtest.Post[any](f, protocol.PathEnvironments, sandboxtest.JSON{"slug": "prod", "config_values": sandboxtest.JSON{"health_timeout": "3s"}})
	sandboxtest.Post[any](f, protocol.PathRings, sandboxtest.JSON{"slug": "cluster", "wave_ladder": []protocol.WaveStep{{Pct: 100}}})
	serverAddress := strings.TrimPrefix(f.Server.URL, "https://")
	var nodes []*testbed.Machine
	for i := range 3 {
		m := testbed.Debian(t)
		m.AddDebs(shop("1.0", "1.0"), shop("2.0", "2.0"), shop("3.0", "broken"))
		m.InstallAgentUnit()
		token, err := f.EnrollmentToken(t.Context(), protocol.EnrollmentRequest{EnvironmentSlug: "prod", RingSlug: "cluster"})
		f.Check(err)
		m.Forward("8443", func() (net.Conn, error) { return net.Dial("tcp", serverAddress) })
		m.Run(`kedge enroll --server https://127.0.0.1:8443 --token "$1" --hostname "$2" && systemctl start kedge-agent`,
			token, fmt.Sprint("node-", i))
		nodes = append(nodes, m)
	}
	example := "../../examples/cluster-upgrade"
	deploy := func(version string) {
		f.Check(f.Repo.Tag(t.Context(), "example", os.DirFS(example)))
		layer, err := os.ReadFile(filepath.Join(example, "node/layer.yaml"))
		f.Check(err)
		f.Check(os.WriteFile(filepath.Join(f.Repo.Dir, "node/layer.yaml"), []byte(strings.Replace(string(layer), "1.0", version, 1)), 0o644))
		f.Check(f.Repo.TagWorkTree(t.Context(), "v"+version+".0"))
		build, err := f.API.Build(t.Context(), protocol.BuildRequest{GitRef: "v" + version + ".0"})
		f.Check(err)
		sandboxtest.Post[any](f, protocol.PathRollouts, protocol.RolloutRequest{ReleaseUUID: build.ReleaseUUID, Protected: true})
	}
	deploy("1.0")
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)

	f.Patch(protocol.PathRings+"/cluster", sandboxtest.JSON{"max_in_flight": 1, "min_settle_seconds": 1, "stall_timeout_seconds": 900, "on_failure": "hold"})
	health := watch(t, nodes)
	deploy("2.0")
	f.Await("the last node but one to be draining", func() bool {
		outages, _, _ := health.look()
		return outages >= 2
	})
	f.Restart()
	f.Await("the last node's turn", func() bool {
		// The rules wait up to a minute after a restart, for machines to say how they are.
		if f.Status("v2.0.0").Summary.Settling > 0 {
			f.Skip(time.Second)
		}
		outages, _, _ := health.look()
		return outages >= 3
	})
	f.AwaitRollout("v2.0.0", protocol.RolloutCompleted)
	for _, node := range nodes {
		if version := node.Run(`curl -sSf http://127.0.0.1:8080/healthz`); version != "2.0" {
			t.Errorf("a node serves %q", version)
		}
	}

	// A version that fails its check costs one node, however long nobody looks.
	deploy("3.0")
	f.Await("a node to fail", func() bool { return f.Status("v3.0.0").Summary.Failed > 0 })
	f.Skip(20 * time.Minute)
	f.AwaitRollout("v3.0.0", protocol.RolloutHalted)
	if outages, down, worst := health.look(); outages != 4 || down != 1 || worst != 1 {
		t.Errorf("there were %d outages, at worst %d at once, and %d nodes are down; want 4, 1 and 1", outages, worst, down)
	}
}
