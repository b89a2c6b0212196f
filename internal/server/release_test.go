package server_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
	"kedge/internal/server/control"
)

const buildPath = protocol.PathReleases + "/build-from-git"

func build(f *fleet, request protocol.BuildRequest) protocol.Release {
	f.T.Helper()
	built, err := f.API.Build(f.T.Context(), request)
	f.Check(err)
	return sandboxtest.Get[protocol.Release](f, releasePath(built.ReleaseUUID))
}

func wantFailedBuild(f *fleet, request protocol.BuildRequest, cause string) {
	f.T.Helper()
	before := versions(f)
	built, _ := f.API.Build(f.T.Context(), request)
	equal(f.T, "the build of "+request.GitRef, built.Status, protocol.BuildFailed)
	contains(f.T, "its error", built.Error, cause)
	equal(f.T, "the releases after it", versions(f), before)
}

// versions lists the releases, the last one built first.
func versions(f *fleet) string {
	f.T.Helper()
	var names []string
	for _, r := range sandboxtest.Get[[]protocol.Release](f, protocol.PathReleases) {
		names = append(names, r.Version)
	}
	return strings.Join(names, " ")
}

func wire(f *fleet, wiring control.Wiring) {
	f.T.Helper()
	operator, err := f.Server.Plane.Operator(f.T.Context(), server.DefaultAccount)
	f.Check(err)
	_, err = operator.Wire(f.T.Context(), wiring)
	f.Check(err)
}

func git(f *fleet, args ...string) string {
	f.T.Helper()
	output, err := f.Repo.Git(f.T.Context(), args...)
	f.Check(err)
	return output
}

func TestACommitIsOneRelease(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	first := f.Release("v1.0.0", sandboxtest.Motd("one"))
	f.Patch(releasePath("v1.0.0"), body{"is_latest": true})
	f.Tag("2026.8.25", sandboxtest.Motd("two"))
	unordered := build(f, protocol.BuildRequest{GitRef: "2026.8.25", MarkCanary: true})
	equal(t, "the commit", unordered.GitSHA, git(f, "rev-parse", "HEAD"))
	equal(t, "named after it", strings.HasPrefix(unordered.GitSHA, unordered.Version), true)

	git(f, "tag", "v1.0.1")
	again := build(f, protocol.BuildRequest{GitRef: "v1.0.1", MarkLatest: true, FixesVersion: "v1.0.0", Notes: "a note"})
	want := unordered
	want.Version, want.GitRef, want.IsLatest, want.Fixes, want.FixesVersion, want.Notes = "v1.0.1", "v1.0.1", true, first.UUID, "v1.0.0", "a note"
	want.Aliases = []string{unordered.Version}
	equal(t, "the same commit, built as a version", fmt.Sprint(again), fmt.Sprint(want))
	equal(t, "the same commit, built as a branch", fmt.Sprint(build(f, protocol.BuildRequest{GitRef: "main"})), fmt.Sprint(want))
	equal(t, "by its old name", sandboxtest.Get[protocol.Release](f, releasePath(unordered.Version)).UUID, want.UUID)
	equal(t, "the earlier one is still latest", sandboxtest.Get[protocol.Release](f, releasePath("v1.0.0")).IsLatest, false)
	equal(t, "releases", versions(f), "v1.0.1 v1.0.0")
}

func TestAFailedBuildSaysWhyAndMakesNoRelease(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	f.Release("v1.0.0", sandboxtest.Motd("one"))
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v9.9.9"}, "v9.9.9")
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.0.0", FixesVersion: "v1.0.0"}, "cannot fix it")
	post(f, releasePath("v1.0.0")+"/yank", nil)
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.0.0", MarkLatest: true}, "yanked")

	f.Tag("v1.0.0", sandboxtest.Motd("moved"))
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.0.0"}, "cannot move")
	git(f, "tag", "1.0.0")
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "1.0.0"}, "cannot move")
	f.Tag("v1.1.0", sandboxtest.Native("type: File\nname: motd\ndesired: {path: /etc/motd, contnet: x}"))
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.1.0"}, "datum.yaml:12")
	f.Tag("v1.2.0", sandboxtest.Files{"README.md": "nothing to apply"})
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.2.0"}, "top.sls")

	f.Tag("v1.3.0", sandboxtest.Motd("unsigned"))
	wire(f, control.Wiring{AllowedSigners: new("ops@example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n")})
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.3.0"}, "signed")
	wire(f, control.Wiring{RepoURL: new(filepath.Join(f.Dir, "nowhere"))})
	wantFailedBuild(f, protocol.BuildRequest{GitRef: "v1.3.0"}, "nowhere")

	wire(f, control.Wiring{RepoURL: new("")})
	f.Refused(http.MethodPost, buildPath, body{"git_ref": "v1.3.0"}, http.StatusUnprocessableEntity, "no repository")
}

func TestTrackedTagsRollOutOneAtATimeInOrder(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	m := f.Scripted("web-1", "staging", "web")
	f.Tag("v1.8.0", sandboxtest.Motd("old"))
	f.Tag("v1.9.0", sandboxtest.Motd("newest"))
	f.Patch(protocol.PathAccount, body{"track_config_tags": true})
	f.Await("the newest tag", func() bool { return versions(f) == "v1.9.0" })

	for _, tag := range []string{"v1.11.0", "nightly", "v1.10.0"} {
		f.Tag(tag, sandboxtest.Motd(tag))
	}
	f.Await("both new versions", func() bool { return len(strings.Fields(versions(f))) == 3 })
	for _, want := range []string{"v1.9.0", "v1.10.0", "v1.11.0"} {
		equal(t, "the next release", m.Apply().Artifact.Version, want)
	}
	f.AwaitRollout("v1.11.0", protocol.RolloutCompleted)

	wire(f, control.Wiring{RepoURL: new(filepath.Join(f.Dir, "nowhere"))})
	f.Await("the error to show", func() bool { return sandboxtest.Get[protocol.Account](f, protocol.PathAccount).TagTrackingError != "" })
}

func TestAutoDeployFollowsTheMarksUnlessAReleaseIsPinned(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Scripted("stg-1", "staging", "web"), f.Scripted("prod-1", "prod", "web")
	f.Patch(protocol.PathAccount, body{"auto_deploy": true})
	for _, version := range []string{"v1.0.0", "v1.1.0", "v1.2.0"} {
		f.Release(version, sandboxtest.Motd(version))
	}
	wantNothing(t, "with no mark", staging)

	f.Patch(releasePath("v1.0.0"), body{"is_canary": true})
	staging.Apply()
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	wantNothing(t, "after a canary", prod)

	wire(f, control.Wiring{PinnedRelease: new("v1.1.0")})
	f.Patch(releasePath("v1.2.0"), body{"is_latest": true})
	staging.Apply()
	equal(t, "while pinned", prod.Apply().Artifact.Version, "v1.1.0")
	equal(t, "staging stays", staging.Work().Artifact.Version, "v1.1.0")
	wire(f, control.Wiring{PinnedRelease: new("")})
	equal(t, "once unpinned", staging.Work().Artifact.Version, "v1.2.0")
}
