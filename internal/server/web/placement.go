package web

import (
	"errors"
	"slices"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

// places are the environments, in promotion order, and the rings.
type places struct {
	Environments []protocol.Environment
	Rings        []protocol.Ring
}

func (r *request) places() (places, error) {
	environments, environmentsErr := r.session.Environments().List(r.ctx, control.Query{})
	rings, ringsErr := r.session.Rings().List(r.ctx, control.Query{})
	return places{environments.Items, rings.Items}, errors.Join(environmentsErr, ringsErr)
}

func environmentSlug(e protocol.Environment) string { return e.Slug }

func ringSlug(r protocol.Ring) string { return r.Slug }

// filters adds the choice of an environment and of a ring to a list.
func (p places) filters(l *listing) (environment, ring string) {
	return choose(l, "environment", "Any environment", names(p.Environments, environmentSlug)...),
		choose(l, "ring", "Any ring", names(p.Rings, ringSlug)...)
}

// placeView lists environments or rings.
type placeView[T any] struct {
	table[T]
	// Machines counts by slug.
	Machines map[string]int
}

func environmentsPage(r *request) (response, error) {
	all, err := r.places()
	census, censusErr := r.session.Census(r.ctx)
	l := r.listing("Search environments")
	keep := pauseFilter(l)
	rows := slices.DeleteFunc(all.Environments, func(e protocol.Environment) bool { return !keep(e.Pause) })
	view := placeView[protocol.Environment]{pagedHere(l, rows, func(e protocol.Environment) string { return e.Slug + " " + e.Name }), census.ByEnvironment}
	return page{Title: "Environments", Section: "/environments", Refresh: idly, template: "environments", view: view}, errors.Join(err, censusErr)
}

func ringsPage(r *request) (response, error) {
	all, err := r.places()
	census, censusErr := r.session.Census(r.ctx)
	l := r.listing("Search rings")
	keep := pauseFilter(l)
	rows := slices.DeleteFunc(all.Rings, func(ring protocol.Ring) bool { return !keep(ring.Pause) })
	view := placeView[protocol.Ring]{pagedHere(l, rows, func(ring protocol.Ring) string { return ring.Slug + " " + ring.Name }), census.ByRing}
	return page{Title: "Rings", Section: "/rings", Refresh: idly, template: "rings", view: view}, errors.Join(err, censusErr)
}

func pauseFilter(l *listing) (keep func(protocol.Pause) bool) {
	chosen := choose(l, "status", "Paused or not", "paused", "unpaused")
	return func(pause protocol.Pause) bool { return chosen == "" || pause.ConfigPaused == (chosen == "paused") }
}
