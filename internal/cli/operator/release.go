package operator

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

const defaultRows = 30

func version(r protocol.Release) string { return r.Version }

func versions() completer { return namesAt(protocol.PathReleases, version) }

func releaseVerb() verb {
	type release = protocol.Release
	n := noun[release]{
		word: "release", kind: "release", path: protocol.PathReleases, key: "VERSION", sample: "v1.30.0", name: version, limit: defaultRows,
		columns: []column[release]{
			col("Version", version),
			col("Also", func(r release) string { return commas(otherVersions(r)...) }),
			col("Commit", func(r release) string { return shortCommit(r.GitSHA) }),
			col("Engine", func(r release) string { return string(r.Engine) }),
			col("Built", func(r release) string { return clock(r.CreatedAt) }),
			styled("Marks", releaseMarks),
			detail("Ref", func(r release) string { return r.GitRef }),
			detail("Committed", func(r release) string { return clock(r.CommittedAt) }),
			detail("Tarball", func(r release) string { return fmt.Sprintf("%d bytes, sha256 %s", r.TarballSize, r.TarballSHA256) }),
			detail("Notes", func(r release) string { return r.Notes }),
		},
	}
	mark := n.set("", option{flag: "latest", field: "is_latest", help: "mark it latest; =false takes the mark away", toggle: true},
		option{flag: "canary", field: "is_canary", help: "mark it canary; =false takes the mark away", toggle: true}, notesOption())
	mark.use, mark.aliases = "mark VERSION", []string{"set", "update"}
	mark.short, mark.example = "Mark a release latest or canary, or change its notes", "release mark v1.30.0 --latest"
	yank := func(c *call) error {
		r, path, err := n.get(c)
		if err != nil {
			return err
		}
		if err := c.confirm("Yank %s for good? Its rollout halts, and no machine can pull it again.", r.Version); err != nil {
			return err
		}
		return ask(c, http.MethodPost, path+"/yank", protocol.Reason{Reason: c.text("reason")}, func(r release) {
			c.tell("Yanked %s. Machines that have it keep it until a fix arrives: kedge deploy REF --fixes %[1]s", r.Version)
		})
	}
	return n.group("Build, preview, mark and yank releases", []string{"releases"},
		n.list("", searchOption("the version, ref, commit or notes"),
			option{flag: "yanked", field: "yanked", help: "only the yanked ones; =false for the others", toggle: true}),
		buildVerb(), previewVerb(), n.show(), mark,
		n.on("yank", "Withdraw a release for good", "--reason 'it starves the replicas'", yank, reasonOption(), yesOption()),
		buildsVerb(), previewsVerb())
}

// otherVersions leaves out the commit that named a release before it had a version.
func otherVersions(r protocol.Release) []string {
	return slices.DeleteFunc(slices.Clone(r.Aliases), func(name string) bool { return strings.HasPrefix(r.GitSHA, name) })
}

func releaseMarks(r protocol.Release) terminal.Cell {
	if r.Yanked {
		return terminal.Cell{Text: because("yanked", brief(r.YankReason)), Style: terminal.Red}
	}
	return terminal.Cell{Text: commas(when(r.IsLatest, "latest"), when(r.IsCanary, "canary"), when(r.Fixes != "", "fixes "+r.FixesVersion))}
}

func notesOption() option {
	return option{flag: "notes", field: "notes", help: "a `TEXT` to keep with the release"}
}

func buildsVerb() verb {
	type build = protocol.Build
	ref := func(b build) string { return b.GitRef }
	n := noun[build]{
		word: "release", kind: "build", path: protocol.PathBuilds, key: "REF", sample: "v1.30.0", name: ref, limit: defaultRows,
		locate: locateBy(protocol.PathBuilds, "build", true, func(b build) (string, []string) { return b.UUID, []string{b.GitRef, b.Version} }),
		columns: []column[build]{
			col("ID", func(b build) string { return shortID(b.UUID) }),
			col("Ref", ref),
			styled("Status", func(b build) terminal.Cell { return state(b.Status) }),
			col("Asked", func(b build) string { return clock(b.CreatedAt) }),
			col("By", func(b build) string { return b.RequestedBy }),
			col("Result", func(b build) string { return cmp.Or(b.Version, brief(b.Error)) }),
			detail("Warnings", func(b build) string { return strings.Join(b.Warnings, "\n") }),
			detail("Error", func(b build) string { return when(brief(b.Error) != b.Error, b.Error) }),
		},
	}
	return n.listOrShow("builds", "List the builds, or show the last one of a ref", searchOption("the ref, version or error"), option{
		flag: "status", field: "status", help: "only those with this `STATUS`, such as failed",
		names: oneOf(protocol.BuildQueued, protocol.BuildRunning, protocol.BuildSucceeded, protocol.BuildFailed),
	})
}
