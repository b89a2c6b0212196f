package web

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

const recentEvents = 6

type fleetView struct {
	protocol.FleetSummary
	places
	Account  protocol.Account
	States   []protocol.HostState
	Bar      []share
	Lag      string
	Concerns []concern
	Drift    driftChart
	Events   []protocol.Event
	// Rollout is the latest, or nil.
	Rollout *rolloutView
}

// concern is something that needs an operator. State picks its mark.
type concern struct{ State, Text, Detail, Link string }

func fleetPage(r *request) (response, error) {
	summary, summaryErr := r.session.Fleet(r.ctx)
	account, accountErr := r.session.Account(r.ctx)
	all, placesErr := r.places()
	drift, driftErr := r.driftChart(usualDriftPeriod, "", "")
	events, eventsErr := r.session.Events(r.ctx, control.EventQuery{Query: control.Query{Limit: recentEvents}})
	rollout, rolloutErr := r.latestRollout(all)
	if err := errors.Join(summaryErr, accountErr, placesErr, driftErr, eventsErr, rolloutErr); err != nil {
		return nil, err
	}
	view := &fleetView{
		FleetSummary: summary, places: all, Account: account, States: protocol.HostStates,
		Bar:   shares(protocol.HostStates, func(state protocol.HostState) int { return summary.HostsByState[state] }),
		Lag:   span(time.Duration(summary.WorstRevisionLagSeconds) * time.Second),
		Drift: drift, Events: events, Rollout: rollout,
	}
	view.noteRollout()
	view.noteMachines()
	err := view.noteServer(r)
	shown := page{Title: "Fleet", Section: "/", Refresh: idly, template: "fleet", view: view}
	if rollout != nil {
		shown.Refresh = rollout.refresh()
	}
	return shown, err
}

func (r *request) latestRollout(all places) (*rolloutView, error) {
	latest, err := r.session.Rollouts(r.ctx, control.RolloutQuery{Query: control.Query{Limit: 1}})
	if err != nil || latest.Total == 0 {
		return nil, err
	}
	status, err := r.session.RolloutStatus(r.ctx, latest.Items[0].UUID, control.StatusQuery{})
	return newRolloutView(status, all), err
}

// Headline is the fleet's health in a sentence.
func (v *fleetView) Headline() string {
	failed, converged := v.HostsByState[protocol.HostFailed], v.HostsByState[protocol.HostConverged]
	var text string
	switch {
	case v.Machines == 0:
		return "No machine has joined yet."
	case failed > 0:
		text = fmt.Sprintf("%s of %s %s failing", number(failed), count(v.Machines, "machine"), phrase.Agree(failed, "is", "are"))
	case converged == v.Machines && converged > 1:
		text = "All " + count(converged, "machine") + " are converged"
	default:
		text = fmt.Sprintf("%s of %s %s converged", number(converged), count(v.Machines, "machine"), phrase.Agree(converged, "is", "are"))
	}
	if v.Offline > 0 {
		text += fmt.Sprintf(", and %s %s offline", number(v.Offline), phrase.Agree(v.Offline, "is", "are"))
	}
	return text + "."
}

func (v *fleetView) noteRollout() {
	if v.Rollout == nil || v.Rollout.Summary.StallReason == "" {
		return
	}
	r := v.Rollout.Rollout
	noted := concern{"held", "The rollout of " + r.ReleaseVersion + " is waiting", v.Rollout.Summary.StallReason, "/rollouts/" + r.UUID}
	if r.Status == protocol.RolloutHalted {
		noted.State, noted.Text, noted.Detail = "halted", "The rollout of "+r.ReleaseVersion+" has halted", sentence(r.Reason)
	}
	v.Concerns = append(v.Concerns, noted)
}

// noteMachines goes from the worst to the mildest.
func (v *fleetView) noteMachines() {
	note := func(n int, state, condition, detail, filter string) {
		if n > 0 {
			v.Concerns = append(v.Concerns, concern{state, count(n, "machine") + phrase.Agree(n, " is ", " are ") + condition, detail, "/machines?" + filter})
		}
	}
	inState := func(state protocol.HostState, condition, detail string) {
		note(v.HostsByState[state], string(state), condition, detail, "state="+string(state))
	}
	inState(protocol.HostFailed, "failing", "The latest pass could not converge every resource.")
	for _, release := range v.Releases {
		if release.Yanked {
			note(release.Machines, "yanked", "on the yanked "+release.Version, "Roll out a fix: no machine goes back by itself.", "release="+url.QueryEscape(release.Version))
		}
	}
	note(v.Offline, "offline", "offline", "An agent that still runs keeps to the release on its disk.", "condition=offline")
	inState(protocol.HostDegraded, "degraded", "The latest pass skipped some resources.")
	inState(protocol.HostDrifted, "drifted", "The drift was seen and not repaired.")
	for _, resource := range v.Drift.Resources {
		if resource.Fights > 0 {
			v.Concerns = append(v.Concerns, concern{"fight", "Something keeps changing " + resource.Ref, "It undoes each repair.", "/drift?q=" + url.QueryEscape(resource.Ref)})
			break
		}
	}
	inState(protocol.HostAwaitingReboot, "awaiting a reboot", "A change takes effect only after one.")
	note(v.Paused, "paused", "paused", "A paused machine gets no work and repairs no drift.", "condition=paused")
	note(v.Unassigned, "unassigned", "unassigned", "A machine gets releases once it has an environment and a ring.", "condition=unassigned")
}

func (v *fleetView) noteServer(r *request) error {
	if v.Account.TagTrackingError != "" {
		v.Concerns = append(v.Concerns, concern{"failed", "The repository's tags cannot be read", v.Account.TagTrackingError, "/events?type=account"})
	}
	builds, buildsErr := r.session.Builds(r.ctx, control.BuildQuery{Query: control.Query{Limit: 1}})
	if len(builds.Items) > 0 && builds.Items[0].Status == protocol.BuildFailed {
		v.Concerns = append(v.Concerns, concern{"failed", "The build of " + builds.Items[0].GitRef + " failed", builds.Items[0].Error, "/builds"})
	}
	webhooks, webhooksErr := r.session.Webhooks().List(r.ctx, control.Query{})
	for _, webhook := range webhooks.Items {
		if webhook.LastError != "" {
			v.Concerns = append(v.Concerns, concern{"degraded", "The webhook to " + webhook.URL + " is failing", webhook.LastError, "/webhooks?status=failing"})
			break
		}
	}
	return errors.Join(buildsErr, webhooksErr)
}
