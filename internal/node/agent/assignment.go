package agent

import (
	"context"
	"fmt"
	"io"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

// accept turns an assignment into orders. The channel is closed once the loop has acted on them.
func (c *controlPlane) accept(ctx context.Context, assignment *protocol.Assignment) <-chan struct{} {
	work, preview := assignment.Work, assignment.Preview
	if preview != nil && (preview.UUID == c.inbox.peek().previewed || assignment.Paused) {
		preview = nil
	}
	var wanted []string
	if work != nil {
		wanted = append(wanted, work.Artifact.SHA256)
	}
	if preview != nil {
		wanted = append(wanted, preview.Work.Artifact.SHA256)
	}
	c.releases.spare(wanted...)
	defer func() {
		if c.etag != "" { // otherwise the next assignment, which comes at once, decides what is kept
			c.releases.spare()
		}
	}()
	post := func(work *protocol.Work, preview *protocol.PreviewOrder) <-chan struct{} {
		return c.inbox.order(func(o *orders) {
			o.Offered = trial.Offered{Work: work, Stay: assignment.Pull == nil, Yanked: assignment.Yanked, OnFailure: assignment.OnFailure}
			o.heard, o.preview, o.pause = true, preview, nil
			if preview != nil && preview.UUID == o.previewed {
				o.preview = nil // it has been answered since
			}
			if assignment.Paused {
				o.pause = &state.Pause{Reason: assignment.PauseReason, Since: time.Now()}
			}
		})
	}

	// No poll runs during a download, so after a slow one the assignment is asked for again before it is
	// acted on: it may have been paused, halted or yanked meanwhile.
	heardAt := time.Now()
	outdated := func() bool { return time.Since(heardAt) > c.beat() }

	var problem error
	if work != nil && assignment.Pull != nil && !c.releases.has(work.Artifact.SHA256) {
		post(nil, nil) // a pause or a yank must not wait for a download
		if problem = c.fetchWork(ctx, work, *assignment.Pull); problem != nil {
			work = nil
		} else if outdated() {
			c.etag, c.pull = "", retry{}
			return post(nil, nil)
		}
	}
	if problem == nil {
		c.pull = retry{}
	}
	c.complain(problem)
	if preview != nil && !c.releases.has(preview.Work.Artifact.SHA256) {
		post(work, nil)
		if err := c.download(ctx, preview.Work.Artifact, preview.Pull); err != nil {
			units := protocol.FailedPass(preview.Work.Hostname, "download", err).Resources
			c.inbox.answerPreview(protocol.PreviewAnswer{UUID: preview.UUID, Units: units})
		} else if problem == nil && outdated() {
			c.etag, preview = "", nil
		}
	}
	return post(work, preview)
}

// fetchWork downloads work's release. It never gives up, as no engine has run; but once that has failed
// repeatedly, each time with a fresh credential from a server that answers, the rollout should know.
func (c *controlPlane) fetchWork(ctx context.Context, work *protocol.Work, pull protocol.Pull) error {
	if c.pulling != work.WorkID {
		c.pulling, c.pull = work.WorkID, retry{}
	}
	started := time.Now()
	err := c.download(ctx, work.Artifact, pull)
	if err == nil || ctx.Err() != nil {
		return err
	}
	c.pull.fail(c.Timings, err)
	if c.pull.failures == trial.MaxFailures {
		c.queueResult(trial.Result{Work: work, Pass: protocol.FailedPass(work.Hostname, "download", err), StartedAt: started}, c.Observe)
	}
	return err
}

func (c *controlPlane) download(ctx context.Context, artifact protocol.Artifact, pull protocol.Pull) error {
	err := c.client.Pull(ctx, pull, func(tarball io.Reader) error { return c.releases.add(artifact, tarball) })
	if err != nil {
		return fmt.Errorf("cannot fetch release %s: %w", artifact.Version, err)
	}
	return nil
}
