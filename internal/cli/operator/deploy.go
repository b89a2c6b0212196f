package operator

import (
	"cmp"
	"errors"
	"fmt"

	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// shownFailures is how many causes the end of a rollout lists.
const shownFailures = 10

// outcome is what deploy, rollout start and rollout watch print as JSON: as much as they got to know.
type outcome struct {
	Release  *protocol.Release        `json:"release,omitempty"`
	Preview  *protocol.Preview        `json:"preview,omitempty"`
	Rollout  *protocol.Rollout        `json:"rollout,omitempty"`
	Summary  *protocol.RolloutSummary `json:"summary,omitempty"`
	Failures []protocol.FailureGroup  `json:"failures,omitempty"`
}

// end prints the outcome for scripts, and returns err.
func (o *outcome) end(c *call, err error) error { return cmp.Or(c.result(o, func() {}), err) }

func timeoutOption() option {
	return option{flag: "timeout", help: "stop following after this `DURATION`, and exit with 1; the rollout goes on", span: true}
}

func startOptions() []option {
	return []option{
		{flag: "protected", help: "another release can supersede this rollout only with --force", toggle: true},
		{flag: "force", help: "supersede a protected rollout", toggle: true},
		{flag: "no-wait", help: "start the rollout, and do not follow it", toggle: true},
		timeoutOption(),
	}
}

func deployVerb() verb {
	return verb{
		use: "deploy [REF]", short: "Build a release, roll it out and follow it", names: versions(), run: deploy,
		long: `Build a release from a tag, a branch or a commit, roll it out, and follow it through every environment.
It exits with 0 when the rollout completes, and with 1 when it halts or cannot move without a fix, after showing what failed.

` + refHelp + `

The server does the work: Ctrl-C stops only the following, and a restart of the server stops neither.`,
		example: "deploy v1.30.0 --preview\ndeploy v1.30.1 --fixes v1.30.0\ndeploy --timeout 3h --json",
		options: append(append([]option{
			{flag: "preview", help: "first show what the machines would do, and ask", toggle: true},
			{flag: "yes", help: "with --preview, go on without asking unless a machine would fail", toggle: true},
			executionOption(), allOption(),
		}, buildOptions()...), startOptions()...),
	}
}

func deploy(c *call) error {
	if err := c.checkPreviewFlags(); err != nil {
		return err
	}
	built, err := buildRelease(c)
	if err != nil {
		return err
	}
	o := &outcome{Release: &built}
	if c.is("preview") {
		if err := review(c, o); err != nil {
			return o.end(c, err)
		}
	}
	return startRollout(c, built.UUID, o)
}

// review returns nil if the rollout may start.
func review(c *call, o *outcome) error {
	preview, err := runPreview(c, *o.Release, protocol.PreviewRequest{AllowExecution: c.is("allow-execution")})
	if err != nil {
		return err
	}
	o.Preview = &preview
	return decide(c, preview, "no rollout was started", "Roll out "+preview.Version)
}

func startRollout(c *call, release string, o *outcome) error {
	request := protocol.RolloutRequest{ReleaseUUID: release, Protected: c.is("protected"), Force: c.is("force")}
	r, err := client.Post[protocol.Rollout](c.ctx, c.api, protocol.PathRollouts, request)
	if err != nil {
		return err
	}
	if o.Rollout = &r; c.is("no-wait") {
		c.tell("Started the rollout of %s. kedge rollout watch %[1]s follows it.", r.ReleaseVersion)
		return o.end(c, nil)
	}
	return follow(c, r, o)
}

// follow shows a rollout until it ends. Its error is nil only if the rollout completed.
func follow(c *call, r protocol.Rollout, o *outcome) error {
	ctx, stop := c.patience()
	defer stop()
	o.Rollout = &r
	c.say(terminal.Bold, "Rolling out %s", r.ReleaseVersion)
	status, err := progress.Follow(ctx, c.api, r.UUID, c.out)
	if err != nil {
		if ctx.Err() != nil && c.ctx.Err() == nil {
			showFailures(c, o)
		}
		return o.end(c, c.stopped(ctx, err, fmt.Sprintf(
			"The rollout of %s goes on. kedge rollout watch follows it again, and kedge rollout halt stops it", r.ReleaseVersion)))
	}
	r, o.Summary = status.Rollout, &status.Summary
	noteTolerated(c, status.Summary)
	if r.Status == protocol.RolloutCompleted {
		c.say(terminal.Green, "%s is complete after %s, on %d of %s.", r.ReleaseVersion,
			took(r.StartedAt, r.FinishedAt), status.Summary.Applied, machines(status.Summary.Total))
		return o.end(c, nil)
	}
	showFailures(c, o)
	if r.Status == protocol.RolloutRunning {
		return o.end(c, fmt.Errorf("the rollout of %s cannot move without a fix. %s\nIt goes on once that is mended, and kedge rollout watch follows it again",
			r.ReleaseVersion, status.Summary.StallReason))
	}
	return o.end(c, errors.New(because(fmt.Sprintf("the rollout of %s is %s", r.ReleaseVersion, r.Status), r.Reason)))
}

func showFailures(c *call, o *outcome) {
	var err error
	if o.Failures, err = client.Get[[]protocol.FailureGroup](c.ctx, c.api, below(*o.Rollout, "failures")); err != nil {
		c.warn("cannot ask what fails: %v", err)
	}
	if len(o.Failures) == 0 {
		return
	}
	c.blank()
	progress.Failures(c.out, o.Failures[:min(len(o.Failures), shownFailures)])
	if rest := len(o.Failures) - shownFailures; rest > 0 {
		c.tell("  kedge rollout failures %s shows %d more.", o.Rollout.ReleaseVersion, rest)
	}
	c.blank()
}
