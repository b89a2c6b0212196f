package server_test

import (
	"fmt"
	"testing"

	"kedge/internal/node/agent"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// BenchmarkPreview times a preview by 1,000 real agents, which share this process with the server. Each
// downloads, unpacks and plans the release.
func BenchmarkPreview(b *testing.B) {
	const machines = 1000
	f := sandboxtest.Standard(b)
	for i := range machines {
		f.Agent(fmt.Sprint("web-", i), "prod", "web", func(c *agent.Config) { c.Log, c.Timings = nil, agent.Timings{} })
	}
	f.Release("v1.0.0", sandboxtest.Motd("one\n"))
	for b.Loop() {
		preview := awaitPreview(f, sandboxtest.Post[protocol.Preview](f, releasePath("v1.0.0")+"/preview", nil), isDone)
		equal(b, "machines that would change the motd", preview.Groups[0].Machines, machines)
	}
}
