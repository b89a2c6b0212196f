//go:build system

package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/server"
)

const statusPath = protocol.PathRollouts + "/" + protocol.LatestRollout + "/status"

func (b *bench) startRollout(release protocol.Release) {
	post[any](b, protocol.PathRollouts, protocol.RolloutRequest{ReleaseUUID: release.UUID})
}

// rollOut follows a rollout's status as the command line does, until it shows every machine as applied.
func (b *bench) rollOut(release protocol.Release, machines int) {
	b.startRollout(release)
	_, err := client.Follow(b.ctx, b.api, statusPath+"?limit=0", func(s protocol.RolloutStatus) bool { return s.Summary.Applied == machines }, b.check)
	b.check(err)
}

// connected has every machine hold a long poll, through a rollout, a kill -9 and another rollout.
func connected(b *bench, machines int) {
	first, second := b.build("v1.0.0"), b.build("v1.1.0")
	show("release", "%d bytes", first.TarballSize)
	var s *swarm
	b.timed("enrol them all", func() { s = b.enrol("prod", machines) })
	b.timed("connect them all", func() { s.follow() })
	b.timed("from the POST of a rollout to all shown as applied", func() { b.rollOut(first, machines) })
	b.showMemory("peak memory", machines)
	show("requests that failed", "%d", s.failures.Load())
	b.timed("from kill -9 to all back", func() {
		failed := s.failures.Load()
		b.restart()
		b.await(func() bool { return int(s.failures.Load()-failed) >= machines })
		s.awaitOnline()
	})
	b.timed("another rollout", func() { b.rollOut(second, machines) })
	b.showMemory("peak memory since the restart", machines)
}

// preview has every machine pull a release and answer with a plan.
func preview(b *bench, machines int) {
	first, second := b.build("v1.0.0"), b.build("v1.1.0")
	b.enrol("prod", machines).follow()
	b.rollOut(first, machines)
	var review protocol.Preview
	b.timed("from the POST of a preview to its review", func() {
		var err error
		review = post[protocol.Preview](b, client.Item(protocol.PathReleases, second.UUID)+"/preview", nil)
		review, err = client.Follow(b.ctx, b.api, client.Item(protocol.PathPreviews, review.UUID), func(p protocol.Preview) bool { return p.Status == protocol.PreviewDone }, b.check)
		b.check(err)
	})
	show("review", "%d answers in %d groups", review.Answered, len(review.Groups))
}

// largeFleet connects a tenth of the machines, as staging, and one of prod. The rest have applied a
// release and are away.
func largeFleet(b *bench, machines int) {
	first, second := b.build("v1.0.0"), b.build("v1.1.0")
	present := min(machines/10, 10_000)
	b.fill(first, machines-present-1)
	b.timed("start", b.restart)
	b.timed("first status", func() { get[any](b, statusPath) })
	b.showMemory("peak memory with none connected", machines)

	b.addEnvironment("staging", 10)
	staging, prod := b.enrol("staging", present), b.enrol("prod", 1)
	prod.follow()
	stop := staging.follow()
	began := time.Now()
	b.startRollout(second)
	b.await(func() bool { return prod.offeredAt.Load().After(began) })
	show("from staging's last result to prod's first offer", "%.3f s", prod.offeredAt.Load().Sub(*staging.reportedAt.Load()).Seconds())
	b.await(func() bool { return int(staging.reports.Load()) >= present })
	b.timeGet("rollout status, with 1,000 rows", statusPath)
	b.timeGet("fleet summary", protocol.PathFleet)
	b.timeGet("100 machines of the list", protocol.PathMachines+"?limit=100")
	b.timeGet("a search of the events that finds nothing", protocol.PathEvents+"?search=unheard-of")
	b.showMemory(fmt.Sprintf("peak memory with %d connected", present), machines)

	stop()
	b.takeResults(staging)
	b.showSize("database")
}

// fill enrols machines and has them apply a release, straight through the control plane's own code,
// since a handshake for each would take minutes.
func (b *bench) fill(release protocol.Release, count int) {
	b.server.Kill()
	installation, err := server.Open(b.ctx, server.Config{DataDir: b.server.DataDir, Database: b.server.Database, Log: slog.Default()})
	b.check(err)
	crowd, err := (&sandbox.Sandbox{Server: &server.Server{Installation: installation}}).AddCrowd(b.ctx, "prod", "web", count)
	b.check(err)
	operator, err := installation.Plane.Operator(b.ctx, server.DefaultAccount)
	b.check(err)
	_, err = operator.StartRollout(b.ctx, protocol.RolloutRequest{ReleaseUUID: release.UUID})
	b.check(err)
	b.check(errors.Join(crowd.Apply(b.ctx, units()[:changed]...), installation.Close()))
}

// takeResults has the machines report, one result a request, and checks after a kill -9 that the last is there.
func (b *bench) takeResults(s *swarm) {
	s.each(func(m *machine) error {
		_, err := m.exchange(b.ctx, "")
		return err
	})
	rounds := min(30_000/len(s.machines), 50)
	var last atomic.Pointer[[2]string]
	// A timed pass that finds nothing reports no units.
	for _, reported := range []protocol.Pass{protocol.NewPass("", "", nil, false), pass} {
		took := b.timed(fmt.Sprintf("%d results of %d units", rounds*len(s.machines), len(reported.Resources)), func() {
			for range rounds {
				s.each(func(m *machine) error {
					sent := result(m.applied)
					sent.Pass = reported
					defer last.Store(&[2]string{m.hostname, sent.ID})
					return m.Report(b.ctx, protocol.Report{Results: []protocol.Result{sent}})
				})
			}
		})
		show("  results a second", "%.0f", float64(rounds*len(s.machines))/took.Seconds())
	}
	b.restart()
	kept := get[[]protocol.ApplyResult](b, client.Item(protocol.PathMachines, last.Load()[0])+"/apply-results?limit=1")
	if kept[0].UUID != last.Load()[1] {
		b.check(errors.New("an acknowledged result was lost"))
	}
}

// history has every machine report, in each round, as many results and drift records as are kept of it.
func history(b *bench, machines int) {
	s := b.enrol("prod", machines)
	stop := s.follow()
	b.rollOut(b.build("v1.0.0"), machines)
	b.await(func() bool { return int(s.reports.Load()) == machines })
	stop()
	for round := range 4 {
		for range 5 {
			s.each(func(m *machine) error {
				var report protocol.Report
				for range 10 {
					report.Results = append(report.Results, result(m.applied))
					for _, unit := range pass.Resources[:4] {
						report.Drift = append(report.Drift, protocol.DriftRecord{
							ID: uuid.NewString(), Ref: unit.Ref, Reason: unit.Reason, Diff: unit.Diff, FoundAt: time.Now(), Repaired: true, LastedMS: new(12.5),
						})
					}
				}
				return m.Report(b.ctx, report)
			})
		}
		b.showSize(fmt.Sprintf("database after round %d", round+1))
	}
	b.timeGet("drift summary", protocol.PathDrift+"/summary")
	b.timeGet("a search of drift that finds nothing", protocol.PathDrift+"?search=unheard-of")
	b.timeGet("100 results of the rollout", protocol.PathRollouts+"/latest/apply-results")
}

func (b *bench) showSize(what string) {
	if b.cluster == nil {
		info, err := os.Stat(filepath.Join(b.server.DataDir, server.DatabaseFile))
		b.check(err)
		show(what, "%.1f MB", float64(info.Size())/1e6)
	}
}
