package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"kedge/internal/protocol"
)

// action is a change that an operator can make. A GET of its pattern asks for confirmation, and a POST acts.
type action struct {
	pattern string
	// subject looks up what the action is done to. It is nil if the pattern has no key.
	subject func(*request) (subject, error)
	// In question, NAME stands for the subject's name.
	question, consequence, button string
	// grave marks what interrupts the fleet or cannot be undone.
	grave bool
	// fields names what the form asks for, in the template "fields".
	fields string
	run    func(r *request, name string) (response, error)
}

type subject struct {
	name string
	// form is what the fields start with.
	form url.Values
}

type confirmView struct {
	places
	Path, Back                            string
	Question, Consequence, Button, Fields string
	Grave                                 bool
	Form                                  url.Values
	Error                                 string
}

func (a action) find(r *request) (subject, error) {
	if r.session.Scope != protocol.ScopeWrite {
		return subject{}, &protocol.Problem{Status: http.StatusForbidden, Detail: "this needs a write token, and " + r.session.Actor + " can only read"}
	}
	if a.subject == nil {
		return subject{}, nil
	}
	return a.subject(r)
}

func (a action) confirm(r *request) (response, error) {
	found, err := a.find(r)
	if err != nil {
		return nil, err
	}
	return a.form(r, found, localPath(r.Referer()), &protocol.Problem{})
}

func (a action) perform(r *request) (response, error) {
	found, err := a.find(r)
	if err != nil {
		return nil, err
	}
	answer, err := a.run(r, found.name)
	if refusal, ok := errors.AsType[*protocol.Problem](err); ok {
		return a.form(r, subject{found.name, r.PostForm}, localPath(r.field("back")), refusal)
	}
	return answer, err
}

func (a action) form(r *request, s subject, back string, refusal *protocol.Problem) (response, error) {
	all, err := r.places()
	view := confirmView{
		places: all, Path: r.URL.EscapedPath(), Back: back, Question: strings.Replace(a.question, "NAME", s.name, 1),
		Consequence: a.consequence, Button: a.button, Fields: a.fields, Grave: a.grave, Form: s.form, Error: refusal.Detail,
	}
	return page{Title: view.Question, template: "confirm", status: refusal.Status, view: view}, err
}

func (r *request) field(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }

func (r *request) ticked(name string) bool { return r.PostForm.Has(name) }

// back returns to the page from which the action was chosen.
func (r *request) back(notice string) response {
	return redirect{to: cmp.Or(r.field("back"), "/"), notice: notice}
}
