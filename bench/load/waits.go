//go:build system

package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

// probeEvery keeps a probe within a machine's rate limit. It can miss that much of a wait.
const probeEvery = 25 * time.Millisecond

// waits measures how long other requests wait while a rollout starts or an edit goes out. A hundredth of the
// machines are connected, as staging. Production has applied a release, and all but a few of it are away.
func waits(b *bench, machines int) {
	const presentInProd = 20
	first, second, third := b.build("v1.0.0"), b.build("v1.1.0"), b.build("v1.2.0")
	present := machines / 100
	b.fill(first, machines-present-presentInProd-1)
	b.restart()
	b.addEnvironment("staging", 10)
	staging, prod := b.enrol("staging", present), b.enrol("prod", presentInProd+1)
	prober := prod.machines[0]
	prod.machines = prod.machines[1:]
	staging.follow()
	prod.follow()
	_, err := prober.exchange(b.ctx, "")
	b.check(err)

	// Each of these ends when staging has done its part, and the server has come to rest.
	measure := func(what, followed string, passes int, act func()) {
		b.awaitRest()
		goal := staging.reports.Load() + int64(passes)
		ctx, stop := context.WithCancel(b.ctx)
		var reads, writes []time.Duration
		var running sync.WaitGroup
		running.Go(func() { reads = probe(ctx, func() { get[any](b, protocol.PathRings+"/web") }) })
		running.Go(func() {
			writes = probe(ctx, func() {
				b.check(prober.Report(b.ctx, protocol.Report{Results: []protocol.Result{result(prober.applied)}}))
			})
		})
		b.timed(what, act)
		// Somebody follows it, as the command line does.
		running.Go(func() { _, _ = client.Follow(ctx, b.api, followed, func(any) bool { return false }, nil) })
		b.await(func() bool { return staging.reports.Load() >= goal })
		b.awaitRest()
		stop()
		running.Wait()
		showWaits("  another operator's read", reads)
		showWaits("  another machine's result", writes)
	}
	measure("nothing", protocol.PathRings, 0, func() {})
	measure("POST of a rollout", statusPath+"?limit=0", present, func() { b.startRollout(second) })
	measure("POST of a rollout that supersedes it", statusPath+"?limit=0", present, func() { b.startRollout(third) })
	measure("PATCH of the secret that every machine uses", latestChange, present, func() { b.patch(secretPath, body{"value": "a new password"}) })
	measure("PATCH of a value that every machine uses", latestChange, present, func() { b.patch(protocol.PathAccount, workers(16)) })
	measure("PATCH of one machine's values", latestChange, 1, func() {
		b.patch(client.Item(protocol.PathMachines, staging.machines[0].hostname), workers(32))
	})
	measure("PATCH of the secret, immediate", latestChange, present, func() {
		b.patch(secretPath+"?"+protocol.QueryImmediate+"=true", body{"value": "not the leaked one"})
	})
	b.showMemory("peak memory", machines)
}

// probe times one request after another.
func probe(ctx context.Context, request func()) (times []time.Duration) {
	for ; ctx.Err() == nil; time.Sleep(probeEvery) {
		began := time.Now()
		request()
		times = append(times, time.Since(began))
	}
	return times
}

func showWaits(what string, times []time.Duration) {
	slices.Sort(times)
	ms := func(at int) string { return fmt.Sprint(times[at].Milliseconds(), " ms") }
	show(what, "longest %s (median of %d: %s)", ms(len(times)-1), len(times), ms(len(times)/2))
}

// awaitRest returns after a second in which the server used little CPU. The probes and a follower stay below that.
func (b *bench) awaitRest() {
	const little = 0.3
	b.await(func() bool {
		before := cpu(b.server.PID())
		time.Sleep(time.Second)
		return cpu(b.server.PID())-before < little
	})
}
