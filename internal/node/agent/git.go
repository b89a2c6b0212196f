package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"kedge/internal/git"
	"kedge/internal/node/agent/metrics"
	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

// GitSource is a remote to follow, and what stands in for a control plane.
type GitSource struct {
	Remote git.Remote
	// Ref is a branch, a tag or a commit; by default the remote's default branch.
	Ref string
	// Poll is the longest time between two questions to the remote.
	Poll time.Duration
	// AllowedSigners, if set, names a file of the SSH keys that may sign revisions. It is read at each poll.
	AllowedSigners string
	// Accept is the full id of a commit that may be taken although it does not descend from the one before.
	// It is spent once the machine is on that commit, or one left in the settings would allow a replay for good.
	Accept string

	Host          string
	Labels        map[string]string
	Values, Facts protocol.Values
	Secret        func(name string) (string, error)
}

// Check refuses a source that could never work. It reads no file and reaches no network.
func (g GitSource) Check() error {
	if g.Accept != "" && !git.IsWholeID(strings.ToLower(g.Accept)) {
		return fmt.Errorf("cannot accept %q: give the commit's full id", g.Accept)
	}
	return cmp.Or(g.Remote.Check(), git.CheckRef(cmp.Or(g.Ref, git.Head)))
}

// gitFollower is the source of a machine with no control plane.
type gitFollower struct {
	*shared
	GitSource
	mirror *git.Mirror
	// valuesHash makes other values into other work.
	valuesHash string

	last verdict
}

// verdict is the last revision that was taken or refused, and what that depended on.
type verdict struct {
	git.Revision
	signers string
	// base is the commit that the machine was on.
	base    string
	refusal error
	// expires is when to build a revision again that did not build, in case the machine was at fault.
	expires time.Time
}

// covers reports whether the verdict is on this question. The object's id may be abbreviated.
func (v verdict) covers(object, signers, base string) bool {
	return strings.HasPrefix(v.Object, object) && signers == v.signers && (base == v.base || base == v.Commit)
}

func newGitFollower(s *shared) (*gitFollower, error) {
	g := &gitFollower{shared: s, GitSource: *s.Git, mirror: git.NewMirror(s.store.MirrorDir(), s.Git.Remote)}
	g.Ref, g.Poll = cmp.Or(g.Ref, git.Head), cmp.Or(g.Poll, DefaultPoll)
	if _, err := s.store.Credentials(); !errors.Is(err, state.ErrNotEnrolled) {
		return nil, cmp.Or(err, errors.New("cannot follow git: this machine is enrolled with a control plane; kedge enroll --reset undoes that"))
	}
	data, err := json.Marshal([]any{g.Host, g.Labels, g.Values, g.Facts})
	g.valuesHash = release.Digest(data)
	g.Accept = strings.ToLower(g.Accept)
	_, signersErr := g.signers()
	return g, cmp.Or(err, g.Check(), signersErr)
}

func (g *gitFollower) signers() (string, error) {
	if g.AllowedSigners == "" {
		return "", nil
	}
	text, err := os.ReadFile(g.AllowedSigners)
	if err != nil {
		return "", fmt.Errorf("cannot read the allowed signers: %w", err)
	}
	if err := git.CheckSigners(string(text)); err != nil {
		return "", fmt.Errorf("cannot trust any revision with %s: %w", g.AllowedSigners, err)
	}
	return string(text), nil
}

func (g *gitFollower) follow(ctx context.Context) {
	timings := Timings{RetryMin: min(g.RetryMin, g.Poll), RetryMax: g.Poll}
	failures := 0
	for ctx.Err() == nil {
		wait := g.Poll
		if err := g.check(ctx); err == nil {
			failures = 0
			g.complain(g.last.refusal)
		} else if ctx.Err() == nil {
			failures++
			wait = timings.backoff(failures)
			g.complain(err)
		}
		sleep(ctx, jitter(wait))
	}
}

// gitLink connects anew for each Ping.
type gitLink struct {
	remote git.Remote
	ref    string
}

func (g *gitFollower) link() (link, error) { return gitLink{g.Remote, g.Ref}, nil }

// Ping asks for the ref too: an agent that follows one which is not there is as good as cut off.
func (l gitLink) Ping(ctx context.Context) (time.Duration, error) {
	if git.IsWholeID(l.ref) {
		return 0, l.remote.Ping(ctx)
	}
	_, err := l.remote.Lookup(ctx, l.ref)
	return 0, err
}

func (gitLink) Close() {}

// check asks where the ref is, and fetches only if it has moved. After an error, asking again may help.
func (g *gitFollower) check(ctx context.Context) error {
	signers, err := g.signers()
	if err != nil {
		return err
	}
	object, err := g.Remote.Lookup(ctx, g.Ref)
	machine := g.inbox.published()
	again := g.last.covers(object, signers, machine.commit)
	if err != nil || again && (g.last.expires.IsZero() || time.Now().Before(g.last.expires)) {
		return err
	}
	if err := g.mirror.Fetch(ctx); err != nil {
		return err
	}
	revision, err := g.mirror.Resolve(ctx, g.Ref)
	if err != nil {
		return err
	}
	g.metrics.Update(func(m *metrics.Values) {
		m.Attempted = protocol.Artifact{GitSHA: revision.Commit, CommittedAt: revision.Time}
	})
	err = g.take(ctx, revision, signers, machine)
	refused, isRefusal := errors.AsType[refusal](err)
	if err != nil && !isRefusal || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	g.last = verdict{Revision: revision, signers: signers, base: machine.commit}
	if !isRefusal {
		return nil
	}
	g.last.refusal = fmt.Errorf("refused revision %.12s: %w", revision.Commit, err)
	if refused.reason == metrics.RefusedInvalid {
		g.last.expires = time.Now().Add(g.RetryMax)
	}
	if !again {
		g.metrics.Refuse(refused.reason)
	}
	return nil
}

// refusal is a verdict on a revision, which stands until the ref or the machine moves.
type refusal struct {
	error
	reason metrics.Refusal
}

// take puts a revision on disk and offers it.
func (g *gitFollower) take(ctx context.Context, revision git.Revision, signers string, machine standing) error {
	if signers != "" {
		if err := g.mirror.Verify(ctx, revision, signers); errors.Is(err, git.ErrUntrusted) {
			return refusal{err, metrics.RefusedUntrusted}
		} else if err != nil {
			return err
		}
	}
	if err := g.checkDescent(ctx, revision.Commit, machine); err != nil {
		return err
	}
	built, err := release.Build(ctx, g.mirror, release.Request{Ref: g.Ref, SkipValidation: true})
	if err != nil {
		return refusal{err, metrics.RefusedInvalid}
	}
	g.releases.spare(built.SHA256)
	defer g.releases.spare()
	if !g.releases.has(built.SHA256) {
		if err := g.releases.add(built.Artifact, bytes.NewReader(built.Tarball)); err != nil {
			return fmt.Errorf("cannot unpack revision %.12s: %w", revision.Commit, err)
		}
	}
	work := &protocol.Work{
		WorkID:   protocol.WorkID{ReleaseUUID: built.GitSHA, ValuesHash: g.valuesHash},
		Artifact: built.Artifact, Hostname: g.Host, Labels: g.Labels, Values: g.Values, Facts: g.Facts,
	}
	g.inbox.order(func(o *orders) { o.heard, o.Work, o.Base = true, work, &machine.commit })
	return nil
}

// checkDescent keeps whoever controls the remote from replaying an old revision, whose signature is still good.
func (g *gitFollower) checkDescent(ctx context.Context, commit string, machine standing) error {
	accepted := machine.commit
	if accepted == "" || commit == g.Accept && commit != machine.spentAccept {
		return nil
	}
	descends, err := g.mirror.IsAncestor(ctx, accepted, commit)
	if err != nil || descends {
		return err
	}
	advice := "if that is meant, pass --accept-commit " + commit
	if commit == g.Accept {
		advice = "--accept-commit has let it in once already; to do so again, start the agent once without it"
	}
	return refusal{
		fmt.Errorf("it does not descend from %.12s, which this machine is on; %s", accepted, advice),
		metrics.RefusedNotDescendant,
	}
}
