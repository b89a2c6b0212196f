package agent_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// follower is a machine that follows a real repository.
type follower struct {
	*machine
	repo *gittest.Repo
}

func newFollower(t *testing.T) *follower {
	t.Parallel()
	f := &follower{machine: newMachine(t), repo: gittest.New(t)}
	f.config.Git = &agent.GitSource{Remote: git.Remote{URL: f.repo.Dir}, Poll: 50 * time.Millisecond, Host: "web-1"}
	f.config.RetryMin = 50 * time.Millisecond
	return f
}

func (f *follower) commit(motd string) string {
	files := fleetOf(fileResource("motd", motd))
	files["version"] = motd // for the scripted engine
	return f.repo.Commit(files)
}

func (f *follower) awaitProblem(text string) {
	f.t.Helper()
	await(f.t, "the problem "+text, func() bool { return strings.Contains(f.status().SourceProblem, text) })
}

// expectEnforced checks that the machine has, and defends, this content.
func (f *follower) expectEnforced(motd string) {
	f.t.Helper()
	equal(f.t, "the file", f.read("etc/app/motd"), motd)
	f.write("etc/app/motd", "mine")
	f.awaitFile("etc/app/motd", motd)
}

func TestGitIsFetchedOnlyWhenTheRefHasMoved(t *testing.T) {
	f := newFollower(t)
	f.commit("one")
	f.start()
	f.awaitFile("etc/app/motd", "one")
	check(t, os.RemoveAll(f.store.MirrorDir()))
	f.repo.Git("branch", "other")
	time.Sleep(300 * time.Millisecond)
	if _, err := os.Stat(f.store.MirrorDir()); err == nil {
		t.Error("it fetched although the ref stood still")
	}
	f.commit("two")
	f.awaitFile("etc/app/motd", "two")
}

func TestARevisionThatDoesNotResolveLeavesTheLastGoodOneEnforced(t *testing.T) {
	f := newFollower(t)
	good := f.commit("one")
	f.start()
	f.awaitFile("etc/app/motd", "one")
	f.commit("{{ values.missing }}")
	await(t, "the latch", func() bool { failing := f.status().Failing; return failing != nil && failing.Latched })
	f.expectEnforced("one")
	equal(t, "the release", f.status().Release.GitSHA, good)
	await(t, "the metric", func() bool { return f.metric(`datum_revisions_refused_total{reason="invalid"}`) == "1" })

	f.config.Git = &agent.GitSource{Remote: f.config.Git.Remote, Host: "web-1", Values: protocol.Values{"missing": "found"}}
	f.start()
	f.awaitFile("etc/app/motd", "found")
}

func TestWithTheRemoteGoneItConvergesFromDisk(t *testing.T) {
	f := newFollower(t)
	f.commit("one")
	must(agent.Once(t.Context(), f.config))
	check(t, os.RemoveAll(filepath.Join(f.repo.Dir, ".git")))
	check(t, os.RemoveAll(f.path("etc")))
	f.start()
	f.awaitFile("etc/app/motd", "one")
	f.awaitProblem(f.repo.Dir)
}

func TestARevisionMustDescendFromTheLastUnlessItIsAccepted(t *testing.T) {
	f := newFollower(t)
	old := f.commit("one")
	f.commit("two")
	must(agent.Once(t.Context(), f.config))
	f.repo.Git("reset", "-q", "--hard", old)
	f.start()
	f.awaitProblem("does not descend")
	f.expectEnforced("two")
	await(t, "the metric", func() bool { return f.metric(`datum_revisions_refused_total{reason="not-descendant"}`) == "1" })

	f.stop()
	f.config.Git.Accept = old
	f.start()
	f.awaitFile("etc/app/motd", "one")

	// The exception is spent, although it stays in the settings.
	f.commit("three")
	f.awaitFile("etc/app/motd", "three")
	f.stop()
	f.repo.Git("reset", "-q", "--hard", old)
	f.start()
	f.awaitProblem("once already")
	f.expectEnforced("three")
}

func TestARefThatMovesBackDuringAPassIsRefused(t *testing.T) {
	f := newFollower(t)
	engines := &script{}
	f.config.Engines = map[protocol.Engine]engine.Engine{protocol.EngineNative: engines}
	old := f.commit("one")
	must(agent.Once(t.Context(), f.config))
	f.start()
	oldTree := f.status().Release.SHA256
	running, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(running)
		<-resume
	})
	engines.override(func(_ context.Context, input engine.Input) (protocol.Pass, error) {
		if filepath.Base(input.Dir) != oldTree {
			hold()
		}
		return passOf(), nil
	})
	latest := f.commit("two")
	<-running
	f.repo.Git("reset", "-q", "--hard", old)
	mirror := git.NewMirror(f.store.MirrorDir(), f.config.Git.Remote)
	await(t, "the fetch", func() bool { head, _ := mirror.Resolve(t.Context(), git.Head); return head.Commit == old })
	time.Sleep(300 * time.Millisecond) // for the verdict, which shows nowhere until the pass ends
	close(resume)
	f.awaitProblem("does not descend")
	equal(t, "the release", f.status().Release.GitSHA, latest)
}

func TestAnAbbreviatedCommitIsFetchedOnce(t *testing.T) {
	f := newFollower(t)
	f.config.Git.Ref = f.commit("one")[:12]
	f.start()
	f.awaitFile("etc/app/motd", "one")
	check(t, os.RemoveAll(f.store.MirrorDir()))
	time.Sleep(300 * time.Millisecond)
	if _, err := os.Stat(f.store.MirrorDir()); err == nil {
		t.Error("it fetched again")
	}
}

func TestAnEnrolledMachineDoesNotFollowGit(t *testing.T) {
	f := newFollower(t)
	f.enroll(newPlane(t, nil))
	if err := agent.Run(t.Context(), f.config); err == nil || !strings.Contains(err.Error(), "is enrolled") {
		t.Errorf("got %v", err)
	}
}

func TestRepairsGoOnAfterAWholePassThatCouldNotLoad(t *testing.T) {
	f := newFollower(t)
	f.commit("one")
	f.start()
	await(t, "the pass", func() bool { return f.status().HostState == protocol.HostConverged })
	check(t, os.Remove(filepath.Join(f.store.ReleasesDir(), f.status().Release.SHA256, "datum.yaml")))
	f.editPauses(func(pauses *state.LocalPauses) { pauses.Unpauses++ })
	await(t, "the failure", func() bool { return f.status().HostState == protocol.HostFailed })
	f.expectEnforced("one")
}

func TestAFirstRevisionThatFailsIsNotExportedAsApplied(t *testing.T) {
	f := newFollower(t)
	f.config.Engines = map[protocol.Engine]engine.Engine{protocol.EngineNative: &script{}}
	f.commit("bad")
	f.start()
	await(t, "the latch", func() bool { return f.metric("kedge_latched") == "1" })
	equal(t, "the applied revision's time", f.metric("datum_revision_applied_timestamp_seconds"), "0")
}

func TestMetricsAreTrueDuringTheFirstPass(t *testing.T) {
	f := newFollower(t)
	engines := &script{}
	f.config.Engines = map[protocol.Engine]engine.Engine{protocol.EngineNative: engines}
	f.commit("one")
	must(agent.Once(t.Context(), f.config))
	engines.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
		<-ctx.Done()
		return protocol.Pass{}, ctx.Err()
	})
	f.config.Observe = true
	f.start()
	await(t, "the mode", func() bool { return f.metric(`datum_mode{mode="observe"}`) == "1" })
	equal(t, "the state", f.metric(`datum_host_state{state="converged"}`), "1")
}

func TestStandingDriftMakesOneRecordAcrossRevisionsAndRestarts(t *testing.T) {
	f := newFollower(t)
	f.config.Observe = true
	observe := func(motd string) {
		was, commit := f.status().LastPass, f.commit(motd)
		await(t, "the pass", func() bool {
			status := f.status()
			return status.LastPass != nil && status.Release.GitSHA == commit && (was == nil || status.LastPass.Digest != was.Digest)
		})
	}
	f.start()
	observe("one")
	observe("two")
	f.start()
	observe("three")
	f.stop()
	equal(t, "the records", len(must(f.store.Drift())), 1)

	f.config.Observe = false
	f.start()
	f.awaitFile("etc/app/motd", "three")
	await(t, "the watches", func() bool { return f.status().HostState == protocol.HostConverged })
	f.expectEnforced("three")
	f.stop()
	equal(t, "the records after a new drift", len(must(f.store.Drift())), 2)
}

func TestARevisionThatCutsTheMachineOffFromGitIsUndone(t *testing.T) {
	f := newFollower(t)
	check(t, os.Symlink(f.repo.Dir, f.path("route")))
	f.config.ConfirmTimeout, f.config.Git.Remote.URL = time.Second, f.path("route")
	// A commit id needs no question to the remote, except this one.
	f.config.Git.Ref = f.repo.Commit(fleetOf("type: Symlink, name: route, desired: {path: /route, target: /nowhere}"))
	f.start()
	await(t, "the latch", func() bool { failing := f.status().Failing; return failing != nil && failing.Latched })
	equal(t, "it was cut off", strings.Contains(f.status().Failing.Error, "cut off"), true)
	equal(t, "the route", must(os.Readlink(f.path("route"))), f.repo.Dir)
}
