package web

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"kedge/internal/server/api"
)

const signInPath = "/signin"

// purpose keeps one kind of sealed text from passing for another, and says how long it is good for.
type purpose struct {
	name string
	life time.Duration
}

var (
	forSession = purpose{"session", 12 * time.Hour}
	forLink    = purpose{"link", 12 * time.Hour}
	forNotice  = purpose{"notice", time.Minute}
)

// seal encrypts text with the server's key, so any replica can read it and no browser can.
func (d *Dashboard) seal(p purpose, text string) string {
	plain := binary.AppendVarint(nil, d.config.Plane.Now().Add(p.life).Unix())
	return base64.RawURLEncoding.EncodeToString(d.config.Keys.Encrypt(append(plain, text...), "dashboard "+p.name))
}

// unseal returns "" for what is forged, damaged or too old.
func (d *Dashboard) unseal(p purpose, text string) string {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	plain, err := d.config.Keys.Decrypt(sealed, "dashboard "+p.name)
	if err != nil {
		return ""
	}
	expiry, size := binary.Varint(plain)
	if d.config.Plane.Now().Unix() >= expiry {
		return ""
	}
	return string(plain[size:])
}

// cookieName differs between installations, since browsers share cookies among the ports of a host.
func (d *Dashboard) cookieName(p purpose) string {
	return "kedge_" + p.name + "_" + d.config.Keys.CAFingerprint()[:8]
}

// setCookie removes the cookie when text is empty.
func (d *Dashboard) setCookie(r *request, p purpose, text string) {
	cookie := &http.Cookie{
		Name: d.cookieName(p), Path: "/", MaxAge: -1, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
	if text != "" {
		cookie.Value, cookie.MaxAge = d.seal(p, text), int(p.life.Seconds())
	}
	http.SetCookie(r.writer, cookie)
}

func (d *Dashboard) cookie(r *request, p purpose) string {
	cookie, err := r.Cookie(d.cookieName(p))
	if err != nil {
		return ""
	}
	return d.unseal(p, cookie.Value)
}

// token is the caller's API token, or "".
func (d *Dashboard) token(r *request) string {
	if bearer := api.Bearer(r.Request); bearer != "" {
		return bearer
	}
	return d.cookie(r, forSession)
}

// SignInLink returns a path that signs whoever opens it in with an API token, which it does not reveal.
func (d *Dashboard) SignInLink(token string) string {
	return signInPath + "?ticket=" + d.seal(forLink, token)
}

type signInView struct{ Next, Error string }

func signInForm(status int, view signInView) page {
	return page{Title: "Sign in", template: "signin", status: status, view: view}
}

func (d *Dashboard) signInPage(r *request) (response, error) {
	if !r.Form.Has("ticket") {
		return signInForm(http.StatusOK, signInView{}), nil
	}
	token := d.unseal(forLink, r.Form.Get("ticket"))
	if token == "" {
		return signInForm(http.StatusUnauthorized, signInView{Error: "this link has expired, or is from another server"}), nil
	}
	return d.admit(r, token), nil
}

func (d *Dashboard) signIn(r *request) (response, error) {
	return d.admit(r, strings.TrimSpace(r.PostForm.Get("token"))), nil
}

func (d *Dashboard) admit(r *request, token string) response {
	next := r.PostForm.Get("next")
	if _, err := d.config.Plane.Authenticate(r.ctx, token); err != nil {
		problem := api.Explain(r.ctx, d.config.Log, err)
		return signInForm(problem.Status, signInView{Next: next, Error: problem.Detail})
	}
	d.setCookie(r, forSession, token)
	return redirect{to: next}
}

func (d *Dashboard) signOut(r *request) (response, error) {
	d.setCookie(r, forSession, "")
	return redirect{to: signInPath}, nil
}

// localPath keeps only the path and query of an address, so that going there never leaves this site.
func localPath(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "/"
	}
	return (&url.URL{Path: path.Join("/", parsed.Path), RawQuery: parsed.RawQuery}).String()
}
