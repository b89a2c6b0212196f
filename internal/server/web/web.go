// Package web is the dashboard: pages rendered on the server from the same use cases as the API.
//
// Every page works without JavaScript. The one script fetches the page again to keep it live, and shows an
// action's confirmation page in a dialog.
package web

import (
	"context"
	"embed"
	"log/slog"
	"net/http"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
)

//go:embed assets templates
var files embed.FS

const (
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
	maxFormBytes = 64 << 10
)

// Config is what a Dashboard stands on.
type Config struct {
	Plane *control.Plane
	Keys  *pki.Keys
	Log   *slog.Logger
}

// Dashboard serves the pages.
type Dashboard struct {
	config   Config
	renderer *renderer
	handler  http.Handler
	// driftSummaries has a memo for each account and period.
	driftSummaries sync.Map
}

// New returns the handler for every path that nothing else serves.
func New(config Config) *Dashboard {
	d := &Dashboard{config: config, renderer: newRenderer(config.Plane.Now)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		// During an upgrade, a page from one replica can ask another for an asset that it does not have.
		if path, err := assetPath(r.PathValue("name")); err == nil && path == r.URL.RequestURI() {
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, files, r.URL.Path)
	})
	mux.Handle("GET "+signInPath, d.public(d.signInPage))
	mux.Handle("POST "+signInPath, d.public(d.signIn))
	mux.Handle("POST /signout", d.public(d.signOut))
	for pattern, show := range pages {
		mux.Handle("GET "+pattern, d.private(show))
	}
	for _, a := range actions {
		mux.Handle("GET "+a.pattern, d.private(a.confirm))
		mux.Handle("POST "+a.pattern, d.private(a.perform))
	}
	mux.Handle("/", d.public(func(*request) (response, error) {
		return nil, &protocol.Problem{Status: http.StatusNotFound, Detail: "there is no such page"}
	}))
	d.handler = http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(mux), maxFormBytes)
	return d
}

var pages = map[string]handler{
	"/{$}":                   fleetPage,
	"/rollouts":              rolloutsPage,
	"/rollouts/{key}":        rolloutPage,
	"/releases":              releasesPage,
	"/builds":                buildsPage,
	"/previews":              previewsPage,
	"/previews/{key}":        previewPage,
	"/machines":              machinesPage,
	"/machines/{key}":        machinePage("results", machineResults),
	"/machines/{key}/values": machinePage("values", machineValues),
	"/machines/{key}/drift":  machinePage("drift", machineDrift),
	"/machines/{key}/events": machinePage("events", machineEvents),
	"/enrollments":           enrollmentsPage,
	"/drift":                 driftPage,
	"/environments":          environmentsPage,
	"/rings":                 ringsPage,
	"/webhooks":              webhooksPage,
	"/events":                eventsPage,
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	d.handler.ServeHTTP(w, r)
}

// request is one visit to a page. Its session is nil until someone has signed in.
type request struct {
	*http.Request
	ctx       context.Context
	writer    http.ResponseWriter
	session   *control.Session
	dashboard *Dashboard
}

// key names the object of the page, as control.Session takes it.
func (r *request) key() string { return r.PathValue("key") }

type handler func(*request) (response, error)

// response is a page or a redirect.
type response interface {
	send(*request)
}

func (d *Dashboard) public(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, httpRequest *http.Request) {
		r := &request{Request: httpRequest, ctx: httpRequest.Context(), writer: w, dashboard: d}
		var answer response
		// Going on with the part of a form that did parse would act on something that nobody confirmed.
		err := r.ParseForm()
		if err != nil {
			err = &protocol.Problem{Status: http.StatusBadRequest, Detail: "cannot read the request: " + err.Error()}
		} else {
			answer, err = handle(r)
		}
		if err != nil {
			answer = d.errorPage(r, err)
		}
		answer.send(r)
	})
}

func (d *Dashboard) private(handle handler) http.Handler {
	return d.public(func(r *request) (_ response, err error) {
		if r.session, err = d.config.Plane.Authenticate(r.ctx, d.token(r)); err != nil {
			return nil, err
		}
		return handle(r)
	})
}
