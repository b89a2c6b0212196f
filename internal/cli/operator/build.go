package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/client"
	"kedge/internal/git"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

const refHelp = `The server builds from its own repository, so REF must be pushed. Without REF it is the commit that is checked
out here, under its version tag if it has one, and nothing may be uncommitted. If REF is one commit here and
another on the server, this stops.`

var errUncommitted = errors.New("this checkout has uncommitted changes, which a release would not have: " +
	"commit and push them, or name HEAD to go on without them")

func buildOptions(more ...option) []option {
	return append([]option{
		{flag: "fixes", field: "fixes_version", help: "make it a hotfix for this `VERSION`, whose machines get it first", names: versions()},
		notesOption(),
		{
			flag: "engine", field: "engine", help: "the `ENGINE`, if the tree suits several: native, saltstack or ansible",
			names: oneOf(protocol.EngineNative, protocol.EngineSalt, protocol.EngineAnsible),
		},
	}, more...)
}

func buildVerb() verb {
	return verb{
		use: "build [REF]", aliases: []string{"create", "add"}, short: "Build a release from a tag, a branch or a commit",
		long:    "Build a release from a tag, a branch or a commit, and wait for it.\n\n" + refHelp,
		example: "release build v1.30.0\nrelease build v1.30.1 --fixes v1.30.0 --latest",
		options: buildOptions(
			option{flag: "latest", help: "mark it latest, which starts a rollout if the account deploys automatically", toggle: true},
			option{flag: "canary", help: "mark it canary, likewise, for the first environment only", toggle: true}),
		run: buildAndMark,
	}
}

// buildAndMark leaves the marks, which can start a rollout, until the commit is known to be the right one.
func buildAndMark(c *call) error {
	built, err := buildRelease(c)
	if err != nil {
		return err
	}
	marks := fields{}
	for _, mark := range []string{"latest", "canary"} {
		if c.is(mark) {
			marks["is_"+mark] = true
		}
	}
	if len(marks) == 0 {
		return c.result(built, func() {})
	}
	return ask(c, http.MethodPatch, client.Item(protocol.PathReleases, built.UUID), marks, func(r protocol.Release) {
		c.tell("Its marks are now: %s.", releaseMarks(r).Text)
	})
}

// buildRelease builds what the first argument means.
func buildRelease(c *call) (built protocol.Release, err error) {
	if c.has("fixes") && c.text("fixes") == "" {
		return built, errors.New("--fixes: the version is empty")
	}
	ref, local, err := chooseRef(c)
	if err != nil {
		return built, err
	}
	build, err := c.api.Build(c.ctx, protocol.BuildRequest{
		GitRef: ref, FixesVersion: c.text("fixes"), Notes: c.text("notes"), Engine: protocol.Engine(c.text("engine")),
	})
	if err != nil {
		if local != "" && strings.Contains(build.Error, git.ErrNotFound.Error()) {
			err = fmt.Errorf("%w\nThe server builds from its own repository: push %s first", err, ref)
		}
		return built, err
	}
	if built, err = client.Get[protocol.Release](c.ctx, c.api, client.Item(protocol.PathReleases, build.ReleaseUUID)); err != nil {
		return built, err
	}
	if local != "" && local != built.GitSHA {
		return built, fmt.Errorf("%s is the commit %.12s here, but %.12s on the server: push or pull, or name the commit that you mean",
			ref, local, built.GitSHA)
	}
	for _, warning := range build.Warnings {
		c.warn("%s", warning)
	}
	if slices.Contains(otherVersions(built), ref) {
		c.tell("%s is the same commit as %s, so it is another name of that release.", ref, built.Version)
	}
	c.tell("Built %s from the commit %.12s%s.", built.Version, built.GitSHA, when(built.Fixes != "", ", as a hotfix for "+built.FixesVersion))
	return built, nil
}

// chooseRef returns what to ask the server for, and the commit that this checkout, if any, takes it for.
func chooseRef(c *call) (ref, local string, err error) {
	ref = c.arg()
	// To the server, HEAD is its default branch, and HEAD~1 is nothing.
	onlyLocal := ref == git.Head || git.CheckRef(ref) != nil
	checkout, err := git.OpenCheckout(c.ctx, ".")
	switch {
	case err != nil && onlyLocal:
		return "", "", fmt.Errorf("name a tag, a branch or a commit, or run this in the fleet's repository: %w", err)
	case err != nil:
		return ref, "", nil
	case ref == "":
		if dirty, err := git.Uncommitted(c.ctx, "."); err != nil || dirty {
			return "", "", cmp.Or(err, errUncommitted)
		}
	}
	revision, err := checkout.Commit(c.ctx, cmp.Or(ref, git.Head))
	switch {
	case !onlyLocal && errors.Is(err, git.ErrNotFound):
		return ref, "", nil
	case !onlyLocal || err != nil:
		return ref, revision.Commit, err
	}
	tags, err := checkout.Tags(c.ctx)
	ref = revision.Commit
	for _, tag := range tags {
		if tag.Commit == revision.Commit && release.CompareVersions(tag.Name, ref) > 0 {
			ref = tag.Name
		}
	}
	return ref, revision.Commit, err
}
