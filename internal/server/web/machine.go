package web

import (
	"encoding/json"
	"errors"
	"slices"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

const (
	resultsPerPage = 10
	// unitsPerResult bounds what a result shows at once. The search finds the rest.
	unitsPerResult = 25
)

func machinesPage(r *request) (response, error) {
	all, placesErr := r.places()
	fleet, fleetErr := r.session.Fleet(r.ctx)
	inUse := slices.DeleteFunc(fleet.Releases, func(c protocol.ReleaseCount) bool { return c.UUID == "" })

	l := r.listing("Search hostnames")
	query := control.MachineQuery{Query: l.query(), Retired: new(false)}
	query.Environment, query.Ring = all.filters(l)
	query.HostState = choose(l, "state", "Any state", protocol.HostStates...)
	query.Release = choose(l, "release", "Any release", names(inUse, func(c protocol.ReleaseCount) string { return c.Version })...)
	switch choose(l, "condition", "Any condition", "offline", "paused", "unassigned", "retired") {
	case "offline":
		query.Online = new(false)
	case "paused":
		query.Paused = new(true)
	case "unassigned":
		query.Placed = new(false)
	case "retired":
		query.Retired = new(true)
	}
	machines, err := r.session.Machines(r.ctx, query)
	return page{Title: "Machines", Section: "/machines", Refresh: idly, template: "machines", view: paged(l, machines.Items, machines.Total)},
		errors.Join(placesErr, fleetErr, err)
}

type machineView struct {
	protocol.Machine
	Why        string
	Pauses     []breaker
	RingPaused bool
	// Tab names the list under the machine's heading, which is List.
	Tab  string
	List any
}

// breaker is one reason for which a machine is paused.
type breaker struct {
	// What is paused, and Path is that object's.
	What, Path, Reason string
}

func machinePage(tab string, list func(*request, protocol.Machine) (any, error)) handler {
	return func(r *request) (response, error) {
		m, err := r.session.Machine(r.ctx, r.key())
		if err != nil {
			return nil, err
		}
		why, whyErr := r.session.Why(r.ctx, m.UUID)
		all, placesErr := r.places()
		environment, ring := indexed(all.Environments, environmentSlug)[m.EnvironmentSlug], indexed(all.Rings, ringSlug)[m.RingSlug]
		view := machineView{Machine: m, Why: why.Text, Pauses: breakers(m, environment, ring), RingPaused: ring.ConfigPaused, Tab: tab}
		view.List, err = list(r, m)
		return page{Title: m.Hostname, Section: "/machines", Refresh: idly, template: "machine", view: view}, errors.Join(whyErr, placesErr, err)
	}
}

func breakers(m protocol.Machine, environment protocol.Environment, ring protocol.Ring) (tripped []breaker) {
	note := func(what, path string, pause protocol.Pause) {
		if pause.ConfigPaused {
			tripped = append(tripped, breaker{what, path, pause.ConfigPauseReason})
		}
	}
	note("This machine", "/machines/"+m.Hostname, m.Pause)
	note("Its ring, "+m.RingSlug+",", "/rings/"+m.RingSlug, ring.Pause)
	note("Its environment, "+m.EnvironmentSlug+",", "/environments/"+m.EnvironmentSlug, environment.Pause)
	return tripped
}

type resultView struct {
	protocol.ApplyResult
	Open    bool
	TookMS  float64
	Changed int
	Failed  int
	// Units are those worth showing, failures first, and Omitted counts the ones past the limit.
	Units   []protocol.Unit
	Omitted int
	// NotUndone and Leftovers are cut to the same limit.
	NotUndone []protocol.Remnant
	Leftovers []protocol.Leftover
}

func machineResults(r *request, m protocol.Machine) (any, error) {
	rollouts, rolloutsErr := r.session.Rollouts(r.ctx, control.RolloutQuery{Query: control.Query{Limit: usualPageSize}})
	l := r.listing("Search resources")
	l.size = resultsPerPage
	release := choose(l, "release", "Any release", names(rollouts.Items, func(r protocol.Rollout) string { return r.ReleaseVersion })...)
	results, err := r.session.Results(r.ctx, control.ResultQuery{Query: l.query(), Machine: m.UUID, Rollout: release})
	views := make([]resultView, len(results))
	for i, result := range results {
		views[i] = newResultView(result, l)
		views[i].Open = len(views[i].Units)+len(views[i].NotUndone)+len(views[i].Leftovers) > 0 && (i == 0 || l.Search != "")
	}
	// A failed release is followed by the pass that reverts it, and the failure is what the visitor came for.
	if i := slices.IndexFunc(views, func(v resultView) bool { return v.Failed > 0 }); i == 1 || i > 1 && m.HostState == protocol.HostFailed {
		views[0].Open, views[i].Open = l.Search != "", true
	}
	return paged(l, views, uncounted), errors.Join(rolloutsErr, err)
}

// newResultView leaves out the units that were already right, unless they are searched for.
func newResultView(result protocol.ApplyResult, l *listing) resultView {
	view := resultView{ApplyResult: result, TookMS: result.FinishedAt.Sub(result.StartedAt).Seconds() * 1000}
	var failed, others []protocol.StateResult
	for _, state := range result.StateResults {
		changed := protocol.Unit{Action: state.Action}.Changed()
		if !state.Result {
			view.Failed++
		} else if changed {
			view.Changed++
		}
		switch {
		case l.Search == "" && !changed && state.State == protocol.UnitConverged:
		case l.Search != "" && !l.finds(state.StateID+" "+state.Comment):
		case state.State == protocol.UnitFailed:
			failed = append(failed, state)
		default:
			others = append(others, state)
		}
	}
	notable := slices.Concat(failed, others)
	view.Omitted = max(len(notable)-unitsPerResult, 0)
	for _, state := range notable[:len(notable)-view.Omitted] {
		view.Units = append(view.Units, unitOf(state))
	}
	view.NotUndone = firstFound(&view, l, result.NotUndone, func(r protocol.Remnant) string { return r.Ref })
	view.Leftovers = firstFound(&view, l, result.Leftovers, func(r protocol.Leftover) string { return r.Ref })
	return view
}

// firstFound returns as many of the entries that the search finds as a result shows, and counts the rest as omitted.
func firstFound[T any](view *resultView, l *listing, entries []T, ref func(T) string) []T {
	found := slices.DeleteFunc(slices.Clone(entries), func(entry T) bool { return !l.finds(ref(entry)) })
	view.Omitted += max(len(found)-unitsPerResult, 0)
	return found[:min(len(found), unitsPerResult)]
}

func unitOf(state protocol.StateResult) protocol.Unit {
	unit := protocol.Unit{Ref: state.StateID, Action: state.Action, State: state.State, Reason: state.Comment}
	var changes struct {
		Action   protocol.Action
		Diff     string
		Triggers []string
	}
	err := json.Unmarshal([]byte(state.ChangesJSON), &changes)
	unit.Diff, unit.Triggers = changes.Diff, changes.Triggers
	if err != nil || changes.Action == "" && changes.Diff == "" && state.ChangesJSON != "{}" {
		unit.Diff = state.ChangesJSON // another engine's own account
	}
	return unit
}

func machineValues(r *request, m protocol.Machine) (any, error) {
	merged, err := r.session.MergedValues(r.ctx, m.UUID)
	layers := names(merged.Sources, func(s protocol.ValueSource) string { return s.Layer })
	slices.Sort(layers)
	l := r.listing("Search paths")
	layer := choose(l, "layer", "Any layer", slices.Compact(layers)...)
	sources := slices.DeleteFunc(merged.Sources, func(s protocol.ValueSource) bool { return layer != "" && s.Layer != layer })
	return struct {
		table[protocol.ValueSource]
		Error string
	}{pagedHere(l, sources, func(s protocol.ValueSource) string { return s.Path }), merged.Error}, err
}

func machineDrift(r *request, m protocol.Machine) (any, error) { return r.drift(m.UUID) }

func machineEvents(r *request, m protocol.Machine) (any, error) {
	return r.events(r.listing("Search events"), control.EventQuery{Subject: m.UUID})
}
