package web

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/api"
	"kedge/internal/server/control"
	"kedge/internal/terminal"
)

// How often an open page fetches itself again.
const (
	briskly = time.Second
	idly    = 5 * time.Second
)

// page is a template to show inside the layout.
type page struct {
	Title string
	// Section is the path of the entry of the navigation that it belongs to.
	Section string
	// Refresh is 0 for a page that stays as it is.
	Refresh time.Duration

	template string
	view     any
	// status is 200 if it is 0.
	status int
}

// redirect goes to a page of this site, which shows the notice once.
type redirect struct{ to, notice string }

func (to redirect) send(r *request) {
	if to.notice != "" {
		r.dashboard.setCookie(r, forNotice, to.notice)
	}
	http.Redirect(r.writer, r.Request, localPath(to.to), http.StatusSeeOther)
}

// frame is what the layout shows.
type frame struct {
	page
	Session *control.Session
	Notice  string
	Body    template.HTML
}

func (p page) send(r *request) {
	d, shown := r.dashboard, frame{page: p, Session: r.session}
	// The script's own requests leave the notice for the page that it is meant for.
	if r.Header.Get("X-Requested-With") == "" {
		if shown.Notice = d.cookie(r, forNotice); shown.Notice != "" {
			d.setCookie(r, forNotice, "")
		}
	}
	html, err := d.renderer.render(shown)
	if err != nil {
		problem := api.Explain(r.ctx, d.config.Log, err)
		http.Error(r.writer, problem.Detail, problem.Status)
		return
	}
	r.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.writer.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = io.WriteString(r.writer, html) // it fails only if the caller has gone
}

func (d *Dashboard) errorPage(r *request, err error) page {
	problem := api.Explain(r.ctx, d.config.Log, err)
	if problem.Status != http.StatusUnauthorized {
		return page{Title: http.StatusText(problem.Status), template: "error", status: problem.Status, view: problem}
	}
	r.writer.Header().Set("WWW-Authenticate", "Bearer")
	view := signInView{Next: r.URL.RequestURI()}
	if d.token(r) != "" {
		view.Error = problem.Detail
	}
	return signInForm(problem.Status, view)
}

// renderer has the templates twice. They differ in what canWrite returns, so no view has to carry that.
type renderer struct{ forReaders, forWriters *template.Template }

func newRenderer(now func() time.Time) *renderer {
	scope := func(canWrite bool) template.FuncMap {
		return template.FuncMap{"canWrite": func() bool { return canWrite }}
	}
	readers := template.Must(template.New("").Funcs(formats(now)).Funcs(scope(false)).ParseFS(files, "templates/*.html"))
	return &renderer{forReaders: readers, forWriters: template.Must(readers.Clone()).Funcs(scope(true))}
}

func (r *renderer) render(f frame) (string, error) {
	templates := r.forReaders
	if f.Session != nil && f.Session.Scope == protocol.ScopeWrite {
		templates = r.forWriters
	}
	var body, whole strings.Builder
	if err := templates.ExecuteTemplate(&body, f.template, f.view); err != nil {
		return "", err
	}
	// Control characters and marks that reverse the direction of text would let a diff lie about itself.
	f.Body = template.HTML(terminal.Text(body.String()))
	err := templates.ExecuteTemplate(&whole, "layout", f)
	return whole.String(), err
}

// assetPath changes with the asset's content, so that browsers may keep it for ever.
func assetPath(name string) (string, error) {
	content, err := files.ReadFile("assets/" + name)
	return fmt.Sprintf("/assets/%s?%.6x", name, sha256.Sum256(content)), err
}
