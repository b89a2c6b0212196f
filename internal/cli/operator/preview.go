package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func allOption() option {
	return option{flag: "all", help: "show every variant of a change in the review, not just the commonest", toggle: true}
}

func executionOption() option {
	return option{
		flag: "allow-execution", field: "allow_execution", toggle: true,
		help: "let the preview run the release's guards and validators; Salt and Ansible always need it",
	}
}

func previewVerb() verb {
	return verb{
		use: "preview [REF]", short: "Have the real machines say what a release would do", names: versions(),
		long: `Have the machines plan a release against their real state, change nothing, and fold their answers into one
review. REF is a release's version, or is built first as kedge release build would.

It exits with 1 if a machine would fail, or if none answered.`,
		example: "release preview v1.30.0\nrelease preview v1.30.0 --env prod --allow-execution",
		options: []option{
			environmentOption("ask only the machines of this `ENVIRONMENT`"), executionOption(), allOption(),
			{flag: "timeout", field: "timeout_seconds", help: "wait this `DURATION` for online machines (default 2m)", read: readSeconds},
		},
		run: func(c *call) error {
			request, err := c.body(nil)
			if err != nil {
				return err
			}
			r, err := releaseToPreview(c)
			if err != nil {
				return err
			}
			preview, err := runPreview(c, r, request)
			if err != nil {
				return err
			}
			return cmp.Or(c.result(preview, func() { printReview(c, preview) }), objection(preview))
		},
	}
}

func releaseToPreview(c *call) (protocol.Release, error) {
	if len(c.args) > 0 {
		if r, err := client.Get[protocol.Release](c.ctx, c.api, client.Item(protocol.PathReleases, c.args[0])); client.Status(err) != http.StatusNotFound {
			return r, err
		}
	}
	return buildRelease(c)
}

func runPreview(c *call, r protocol.Release, request any) (protocol.Preview, error) {
	started, err := client.Post[protocol.Preview](c.ctx, c.api, client.Item(protocol.PathReleases, r.UUID)+"/preview", request)
	if err != nil {
		return started, err
	}
	return awaitPreview(c, started.UUID)
}

func awaitPreview(c *call, uuid string) (protocol.Preview, error) {
	counter := func(string) {}
	if terminal.Is(c.out) {
		counter = func(text string) { fmt.Fprint(c.out, "\r\x1b[K", text) }
	}
	defer counter("")
	return client.Follow(c.ctx, c.api, client.Item(protocol.PathPreviews, uuid), func(p protocol.Preview) bool {
		counter(fmt.Sprintf("%d of %s have planned it", p.Answered, machines(p.Machines-len(p.Paused))))
		return p.Status == protocol.PreviewDone
	}, nil)
}

func (c *call) checkPreviewFlags() error {
	if c.is("allow-execution") && !c.is("preview") {
		return errors.New("--allow-execution is for --preview, which is not given")
	}
	return nil
}

// decide prints a review, and returns nil if the command may go on. Only a person can overrule an objection.
func decide(c *call, preview protocol.Preview, refusal, question string) error {
	c.blank()
	printReview(c, preview)
	c.blank()
	objected := objection(preview)
	if _, typing := c.keyboard(); objected != nil && (c.is("yes") || !typing) {
		return fmt.Errorf("%s: %w", refusal, objected)
	}
	return c.confirm("%s%s?", question, when(objected != nil, " all the same"))
}

// previewed names the release or the edit.
func previewed(p protocol.Preview) string { return cmp.Or(p.Version, "the edit of "+p.Layer) }

// objection is why a script should not go on after a preview.
func objection(p protocol.Preview) error {
	switch {
	case slices.ContainsFunc(p.Groups, func(g protocol.PreviewGroup) bool { return g.State == protocol.UnitFailed }):
		return fmt.Errorf("%s would fail on some machines", previewed(p))
	case p.Answered == 0:
		return errors.New("no machine answered, so the preview shows nothing")
	}
	return nil
}

func previewsVerb() verb {
	type preview = protocol.Preview
	name := func(p preview) string { return cmp.Or(p.Version, shortID(p.UUID)) }
	n := noun[preview]{
		word: "release", kind: "preview", path: protocol.PathPreviews, key: "VERSION", sample: "v1.30.0", name: name,
		locate: locateBy(protocol.PathPreviews, "preview", true, func(p preview) (string, []string) { return p.UUID, []string{p.Version} }),
		columns: []column[preview]{
			col("ID", func(p preview) string { return shortID(p.UUID) }),
			col("Version", func(p preview) string { return p.Version }),
			col("Edit of", func(p preview) string { return p.Layer }),
			col("Env", func(p preview) string { return p.EnvironmentSlug }),
			styled("Status", func(p preview) terminal.Cell { return state(p.Status) }),
			col("Machines", func(p preview) string { return fmt.Sprint(p.Machines) }),
			col("Started", func(p preview) string { return clock(p.CreatedAt) }),
		},
		more: func(c *call, p preview) {
			c.blank()
			printReview(c, p)
		},
	}
	return n.listOrShow("previews", "List the previews, or show the last review of a version again", allOption())
}
