package web

import (
	"errors"
	"slices"
	"strings"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

const groupsPerPage = 25

func releasesPage(r *request) (response, error) {
	l := r.listing("Search versions, commits and notes")
	query := control.ReleaseQuery{Query: l.query()}
	if status := choose(l, "status", "Any status", "available", "yanked"); status != "" {
		query.Yanked = new(status == "yanked")
	}
	releases, releasesErr := r.session.Releases(r.ctx, query)
	rollouts, rolloutsErr := r.session.Rollouts(r.ctx, control.RolloutQuery{})
	fleet, fleetErr := r.session.Fleet(r.ctx)
	view := struct {
		table[protocol.Release]
		// Both are by the release's UUID.
		Rollouts map[string]protocol.Rollout
		InUse    map[string]protocol.ReleaseCount
	}{
		paged(l, releases.Items, releases.Total),
		indexed(rollouts.Items, func(r protocol.Rollout) string { return r.ReleaseUUID }),
		indexed(fleet.Releases, func(c protocol.ReleaseCount) string { return c.UUID }),
	}
	return page{Title: "Releases", Section: "/releases", Refresh: idly, template: "releases", view: view}, errors.Join(releasesErr, rolloutsErr, fleetErr)
}

func buildsPage(r *request) (response, error) {
	l := r.listing("Search refs and errors")
	status := choose(l, "status", "Any status", protocol.BuildQueued, protocol.BuildRunning, protocol.BuildSucceeded, protocol.BuildFailed)
	builds, err := r.session.Builds(r.ctx, control.BuildQuery{Query: l.query(), Status: status})
	shown := page{Title: "Builds", Section: "/releases", Refresh: idly, template: "builds", view: paged(l, builds.Items, builds.Total)}
	if slices.ContainsFunc(builds.Items, func(b protocol.Build) bool { return !b.Status.Finished() }) {
		shown.Refresh = briskly
	}
	return shown, err
}

func previewsPage(r *request) (response, error) {
	all, err := r.session.Previews(r.ctx, control.Query{})
	l := r.listing("Search versions")
	status := choose(l, "status", "Any status", protocol.PreviewRunning, protocol.PreviewDone)
	previews := slices.DeleteFunc(all.Items, func(p protocol.Preview) bool { return status != "" && p.Status != status })
	view := pagedHere(l, previews, protocol.Preview.Subject)
	return page{Title: "Previews", Section: "/releases", Refresh: idly, template: "previews", view: view}, err
}

type previewView struct {
	protocol.Preview
	Effects table[protocol.PreviewGroup]
}

// Headline sums the answers up.
func (v previewView) Headline() string {
	subject := strings.Replace(v.Subject(), "the edit", "The edit", 1)
	switch changing := v.Answered - v.Unchanged; {
	case v.Status == protocol.PreviewRunning:
		return number(v.Answered) + " of " + count(v.Answered+len(v.Silent), "machine") + phrase.Agree(v.Answered, " has", " have") + " answered so far."
	case v.Answered == 0:
		return "No machine answered, so nothing is known."
	case slices.ContainsFunc(v.Groups, func(g protocol.PreviewGroup) bool { return effectOf(g) == "fail" }):
		return subject + " would fail on some machines."
	case changing == 0:
		return subject + " would change nothing on the " + count(v.Answered, "machine") + " that answered."
	default:
		return subject + " would affect " + number(changing) + " of the " + count(v.Answered, "machine") + " that answered."
	}
}

func previewPage(r *request) (response, error) {
	preview, err := r.session.Preview(r.ctx, r.key())
	l := r.listing("Search resources, diffs and errors")
	l.size = groupsPerPage
	effect := choose(l, "effect", "Any effect", effects...)
	groups := slices.DeleteFunc(slices.Clone(preview.Groups), func(g protocol.PreviewGroup) bool { return effect != "" && effect != effectOf(g) })
	slices.SortStableFunc(groups, func(a, b protocol.PreviewGroup) int {
		return slices.Index(effects, effectOf(a)) - slices.Index(effects, effectOf(b))
	})
	view := previewView{preview, pagedHere(l, groups, func(g protocol.PreviewGroup) string { return g.Ref + " " + g.Reason + " " + g.Diff })}
	shown := page{Title: "Preview of " + preview.Subject(), Section: "/releases", template: "preview", view: view}
	if preview.Status == protocol.PreviewRunning {
		shown.Refresh = briskly
	}
	return shown, err
}

// effects are in the order in which a preview shows them: one failure must not hide behind pages of changes.
var effects = []string{"fail", "change", "unknown", "leftover"}

func effectOf(group protocol.PreviewGroup) string {
	if group.Leftover() {
		return "leftover"
	}
	switch group.State {
	case protocol.UnitFailed, protocol.UnitBlocked:
		return "fail"
	case protocol.UnitSkipped:
		return "unknown"
	default:
		return "change"
	}
}
