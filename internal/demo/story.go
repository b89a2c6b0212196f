package demo

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kedge/examples"
	"kedge/internal/client"
	"kedge/internal/progress"
	"kedge/internal/protocol"
	"kedge/internal/server"
	"kedge/internal/terminal"
)

// actTimeout is far more than any act takes.
const actTimeout = 2 * time.Minute

const (
	goodVersion   = "v1.0.0"
	badVersion    = "v1.1.0"
	hotfixVersion = "v1.1.1"
)

func (d *demo) firstRelease(ctx context.Context) error {
	d.heading("The tag " + goodVersion + " goes through staging, then prod")
	example, err := fs.Sub(examples.Demo, "demo")
	if err != nil {
		return err
	}
	if err := d.Repo.Tag(ctx, goodVersion, example); err != nil {
		return err
	}
	if err := d.rollOut(ctx, protocol.BuildRequest{GitRef: goodVersion}, protocol.RolloutCompleted); err != nil {
		return err
	}
	return d.verify()
}

func (d *demo) badRelease(ctx context.Context) error {
	d.heading(badVersion + " names an owner that no web server has")
	if err := d.editAndTag(ctx, badVersion, "owner: root", "owner: shopp"); err != nil {
		return err
	}
	if err := d.rollOut(ctx, protocol.BuildRequest{GitRef: badVersion}, protocol.RolloutHalted); err != nil {
		return err
	}
	failures, err := client.Get[[]protocol.FailureGroup](ctx, d.API, client.Item(protocol.PathRollouts, badVersion)+"/failures")
	if err != nil {
		return err
	}
	progress.Failures(d.out, failures)
	d.say("  It halted in staging, so prod was never offered it.")
	return pause(ctx, 3*time.Second)
}

func (d *demo) hotfix(ctx context.Context) error {
	d.heading(badVersion + " is yanked, and the hotfix " + hotfixVersion + " reaches its machines first")
	if err := d.post(ctx, client.Item(protocol.PathReleases, badVersion)+"/yank", protocol.Reason{Reason: "a misspelt owner"}); err != nil {
		return err
	}
	if err := d.editAndTag(ctx, hotfixVersion, "owner: shopp", "owner: root"); err != nil {
		return err
	}
	if err := d.rollOut(ctx, protocol.BuildRequest{GitRef: hotfixVersion, FixesVersion: badVersion}, protocol.RolloutCompleted); err != nil {
		return err
	}
	return d.verify()
}

func (d *demo) editAndTag(ctx context.Context, version, old, replacement string) error {
	path := filepath.Join(d.Repo.Dir, "web", "layer.yaml")
	layer, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(strings.Replace(string(layer), old, replacement, 1)), 0o644); err != nil {
		return err
	}
	return d.Repo.TagWorkTree(ctx, version)
}

func (d *demo) rollOut(ctx context.Context, request protocol.BuildRequest, want protocol.RolloutState) error {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	build, err := d.API.Build(ctx, request)
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", request.GitRef, err)
	}
	if err := d.post(ctx, protocol.PathRollouts, protocol.RolloutRequest{ReleaseUUID: build.ReleaseUUID}); err != nil {
		return err
	}
	status, err := progress.Follow(ctx, d.API, build.ReleaseUUID, d.out)
	if err == nil && status.Rollout.Status != want {
		err = fmt.Errorf("the rollout of %s is %s: %s", request.GitRef, status.Rollout.Status, status.Rollout.Reason)
	}
	return err
}

func (d *demo) handEdit(ctx context.Context) error {
	m := d.machines[len(d.machines)-1]
	d.heading("Somebody edits /etc/motd on " + m.Hostname + " by hand")
	if err := os.WriteFile(m.Path("/etc/motd"), []byte("Just for a minute.\n"), 0o644); err != nil {
		return err
	}
	edited := time.Now()
	for !m.holds("/etc/motd", m.motd()) {
		if time.Since(edited) > actTimeout {
			return fmt.Errorf("%s did not repair the edit", m.Hostname)
		}
		if err := pause(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	d.say("  Repaired after %s, and recorded as drift.", time.Since(edited).Round(time.Millisecond))
	return nil
}

func (d *demo) stayUp(ctx context.Context) error {
	d.heading("It is yours to play with, until Ctrl-C")
	err := terminal.Table(d.out, d.painter, nil, [][]terminal.Cell{
		terminal.Cells("  dashboard", d.dashboardLink()),
		terminal.Cells("  repository", d.Repo.Dir),
		terminal.Cells("  machines", filepath.Join(d.Dir, "machines")),
		terminal.Cells("  command line", fmt.Sprintf("export KEDGE_SERVER=%s KEDGE_TOKEN=$(cat %s)",
			d.Server.HTTPURL, filepath.Join(d.DataDir(), server.AdminTokenFile))),
	})
	<-ctx.Done()
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
