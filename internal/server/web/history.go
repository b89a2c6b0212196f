package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

const (
	usualDriftPeriod = "day"
	driftPerPage     = 25
)

var driftPeriods = map[string]time.Duration{
	"hour": time.Hour, usualDriftPeriod: 24 * time.Hour, "week": 7 * 24 * time.Hour, "month": 30 * 24 * time.Hour,
}

type driftView struct {
	table[protocol.Drift]
	Chart driftChart
}

// drift is that of one machine, or of all if machine is empty.
func (r *request) drift(machine string) (driftView, error) {
	l := r.listing("Search resources")
	l.size = driftPerPage
	period := cmp.Or(choose(l, "period", usualDriftPeriod, "hour", "week", "month"), usualDriftPeriod)
	if driftPeriods[period] == 0 {
		return driftView{}, &protocol.Problem{Status: http.StatusBadRequest, Detail: "the period must be hour, day, week or month"}
	}
	chart, chartErr := r.driftChart(period, machine, l.Search)
	records, err := r.session.Drift(r.ctx, control.DriftQuery{Query: l.query(), Machine: machine, Since: chart.Since})
	return driftView{paged(l, records, chart.Records), chart}, errors.Join(chartErr, err)
}

func (r *request) driftChart(period, machine, search string) (driftChart, error) {
	draw := func() (driftChart, error) {
		since := r.dashboard.config.Plane.Now().Add(-driftPeriods[period])
		summary, err := r.session.DriftSummary(r.ctx, control.DriftQuery{Query: control.Query{Search: search}, Machine: machine, Since: since})
		chart := newDriftChart(summary, period)
		chart.Cut = summary.Since.After(since)
		return chart, err
	}
	if machine != "" || search != "" {
		return draw()
	}
	shared, _ := r.dashboard.driftSummaries.LoadOrStore([2]string{r.session.AccountName, period}, &memo[driftChart]{})
	return shared.(*memo[driftChart]).get(draw)
}

func driftPage(r *request) (response, error) {
	view, err := r.drift("")
	return page{Title: "Drift", Section: "/drift", Refresh: idly, template: "drift", view: view}, err
}

func (r *request) events(l *listing, query control.EventQuery) (table[protocol.Event], error) {
	query.Query = l.query()
	events, err := r.session.Events(r.ctx, query)
	return paged(l, events, uncounted), err
}

func eventsPage(r *request) (response, error) {
	l := r.listing("Search text and actors")
	kind := choose(l, "type", "Any type",
		"rollout", "release", "build", "preview", "machine", "environment", "ring", "role", "secret", "variable", "token", "webhook", "account")
	view, err := r.events(l, control.EventQuery{Type: kind})
	return page{Title: "Events", Section: "/events", Refresh: idly, template: "events", view: view}, err
}

func webhooksPage(r *request) (response, error) {
	all, err := r.session.Webhooks().List(r.ctx, control.Query{})
	l := r.listing("Search addresses and errors")
	status := choose(l, "status", "Any status", "failing", "working")
	webhooks := slices.DeleteFunc(all.Items, func(w protocol.Webhook) bool {
		return status != "" && (w.LastError != "") != (status == "failing")
	})
	view := pagedHere(l, webhooks, func(w protocol.Webhook) string { return w.URL + " " + w.LastError })
	return page{Title: "Webhooks", Section: "/webhooks", Refresh: idly, template: "webhooks", view: view}, err
}
