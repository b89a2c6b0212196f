package web

import (
	"errors"
	"fmt"
	"math"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

const (
	// maxLinkedCells is the largest ring whose cells each link to a machine. A larger one is grouped by state.
	maxLinkedCells = 200
	maxCauses      = 20
)

func rolloutsPage(r *request) (response, error) {
	l := r.listing("Search versions")
	status := choose(l, "status", "Any status", protocol.RolloutStates...)
	rollouts, err := r.session.Rollouts(r.ctx, control.RolloutQuery{Query: l.query(), Status: status})
	all, placesErr := r.places()
	view := struct {
		table[protocol.Rollout]
		places
	}{paged(l, rollouts.Items, rollouts.Total), all}
	return page{Title: "Rollouts", Section: "/rollouts", Refresh: idly, template: "rollouts", view: view}, errors.Join(err, placesErr)
}

// rolloutView is a rollout's status, joined with the settings that explain it.
type rolloutView struct {
	Rollout protocol.Rollout
	Summary protocol.RolloutSummary
	Stages  []stage
	rings   map[string]protocol.Ring
}

// stage is one environment of a rollout.
type stage struct {
	protocol.EnvironmentProgress
	Gates protocol.Environment
	// State is passed, active, held, halted or waiting.
	State          string
	Applied, Total int
	Bar            []share
	Cards          []ringCard
}

// ringCard is one ring in one environment.
type ringCard struct {
	protocol.RingProgress
	Settings protocol.Ring
	Shares   []share
	// Cells is empty in a large ring.
	Cells []protocol.RolloutMachine
}

func newRolloutView(status protocol.RolloutStatus, all places) *rolloutView {
	type place struct{ environment, ring string }
	cells := map[place][]protocol.RolloutMachine{}
	for _, m := range status.Machines {
		if at := (place{m.Environment, m.Ring}); len(cells[at]) < maxLinkedCells {
			cells[at] = append(cells[at], m)
		}
	}
	environments, rings := indexed(all.Environments, environmentSlug), indexed(all.Rings, ringSlug)
	view := &rolloutView{Rollout: status.Rollout, Summary: status.Summary, rings: rings}
	for _, env := range status.Environments {
		s := stage{EnvironmentProgress: env, Gates: environments[env.Slug], State: view.stageState(env)}
		var counts protocol.StateCounts
		for _, ring := range env.Rings {
			card := ringCard{RingProgress: ring, Settings: rings[ring.Slug], Shares: rolloutShares(ring.States)}
			if ring.Total <= maxLinkedCells {
				card.Cells = cells[place{env.Slug, ring.Slug}]
			}
			for _, state := range protocol.MachineStates {
				*counts.Of(state) += *ring.States.Of(state)
			}
			s.Total, s.Cards = s.Total+ring.Total, append(s.Cards, card)
		}
		s.Applied, s.Bar = counts.Applied, rolloutShares(counts)
		view.Stages = append(view.Stages, s)
	}
	return view
}

func (v *rolloutView) stageState(env protocol.EnvironmentProgress) string {
	switch {
	case env.Passed:
		return "passed"
	case !env.Active && v.Running():
		return "waiting"
	case !env.Active:
		return "not-reached"
	case !v.Running():
		return string(v.Rollout.Status)
	case v.Summary.StallReason != "":
		return "held"
	default:
		return "active"
	}
}

func (v *rolloutView) Running() bool { return v.Rollout.Status == protocol.RolloutRunning }

func (v *rolloutView) InWaves(ring string) bool { return v.rings[ring].Waves }

func (v *rolloutView) refresh() time.Duration {
	if v.Running() {
		return briskly
	}
	return idly
}

// Headline is the stall reason if there is one, and otherwise how things stand.
func (v *rolloutView) Headline() string {
	r := v.Rollout
	switch {
	case v.Summary.StallReason != "":
		return v.Summary.StallReason
	case v.Running():
		return fmt.Sprintf("%s is rolling through %s.", r.ReleaseVersion, r.ActiveEnvironment)
	case r.Status == protocol.RolloutCompleted && r.Canary:
		return r.ReleaseVersion + " has passed its canary environment."
	case r.Status == protocol.RolloutCompleted:
		return r.ReleaseVersion + " has passed every environment."
	case r.Reason == "":
		return fmt.Sprintf("The rollout was %s.", r.Status)
	default:
		return sentence(fmt.Sprintf("the rollout was %s: %s", r.Status, r.Reason))
	}
}

func rolloutPage(r *request) (response, error) {
	status, err := r.session.RolloutStatus(r.ctx, r.key(), control.StatusQuery{Limit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	all, placesErr := r.places()
	release, releaseErr := r.session.Release(r.ctx, status.Rollout.ReleaseUUID)
	latest, latestErr := r.session.Rollout(r.ctx, protocol.LatestRollout)
	failures, failuresErr := r.session.RolloutFailures(r.ctx, status.Rollout.UUID)

	l := r.listing("Search hostnames")
	query := control.StatusQuery{Search: l.Search, Limit: l.query().Limit, Offset: l.query().Offset}
	query.Environment, query.Ring = all.filters(l)
	query.State = choose(l, "state", "Any state", protocol.MachineStates...)
	listed, listErr := r.session.RolloutStatus(r.ctx, status.Rollout.UUID, query)

	shown := min(len(failures), maxCauses)
	view := struct {
		*rolloutView
		Release     protocol.Release
		Latest      protocol.Rollout
		Failures    []protocol.FailureGroup
		OtherCauses int
		Machines    table[protocol.RolloutMachine]
	}{newRolloutView(status, all), release, latest, failures[:shown], len(failures) - shown, paged(l, listed.Machines, listed.Matched)}
	return page{Title: "Rollout of " + release.Version, Section: "/rollouts", Refresh: view.refresh(), template: "rollout", view: view},
		errors.Join(placesErr, releaseErr, latestErr, failuresErr, listErr)
}
