package web_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server/control"
)

func newToken(f *sandboxtest.Fleet, scope protocol.Scope) string {
	return sandboxtest.Post[protocol.Token](f, protocol.PathTokens, protocol.TokenRequest{Name: string(scope), Scope: scope}).Token
}

func TestSigningInAndOut(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	token := newToken(f, protocol.ScopeWrite)
	v := newVisitor(f)
	v.get("/rings?q=web").want(http.StatusUnauthorized, `name="next" value="/rings?q=web"`).without(`role="alert"`)
	v.post("/signin", "token", "kedge_wrong").want(http.StatusUnauthorized, "unknown or has been revoked").without("kedge_wrong")

	page := v.post("/signin", "token", " "+token+"\r\n", "next", "/rings?q=web").want(http.StatusOK, "<h1>Rings</h1>", "token write")
	cookie := page.Request.Response.Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, token[len("kedge_"):]) {
		t.Errorf("the cookie is %v", cookie)
	}
	newVisitor(f).get("/signin?ticket="+cookie.Value).want(http.StatusUnauthorized, "expired")
	f.Restart()
	v.get("/").want(http.StatusOK)
	v.post("/signout").want(http.StatusOK, "API token")
	v.get("/").want(http.StatusUnauthorized)

	v = signedIn(f, token)
	f.Delete(protocol.PathTokens + "/write")
	v.get("/").want(http.StatusUnauthorized, "revoked")

	v = signedIn(f, f.Login.Token)
	f.Skip(13 * time.Hour)
	v.get("/").want(http.StatusUnauthorized)
	v.header.Set("Authorization", "Bearer "+f.Login.Token)
	v.get("/").want(http.StatusOK)

	v = newVisitor(f)
	v.header.Set("X-Forwarded-Proto", "https")
	if cookie := v.post("/signin", "token", f.Login.Token).Request.Response.Cookies()[0]; !cookie.Secure {
		t.Errorf("behind HTTPS the cookie is %v", cookie)
	}
}

func TestSignInLink(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	link := f.Server.Dashboard.SignInLink(f.Login.Token)
	if page := newVisitor(f).get(link).want(http.StatusOK, "Sign out"); page.Request.URL.RequestURI() != "/" {
		t.Errorf("the address bar keeps %s", page.Request.URL)
	}
	f.Skip(13 * time.Hour)
	newVisitor(f).get(link).want(http.StatusUnauthorized, "expired")
}

func TestRedirectsStayOnTheSite(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Start(t)
	v := newVisitor(f)
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, next := range []string{"https://other.example/x", "//other.example", "///other.example", `/\other.example`, "/%2Fother.example", "/\t/other.example", "javascript:x"} {
		location := v.post("/signin", "token", f.Login.Token, "next", next).Header.Get("Location")
		if to, err := url.Parse(location); err != nil || to.Host != "" || location[0] != '/' || strings.ContainsAny(location, "\\\t") || strings.HasPrefix(location, "//") {
			t.Errorf("%q leads to %q", next, location)
		}
	}
}

func TestOnlyAWriterOnThisSiteChangesAnything(t *testing.T) {
	t.Parallel()
	f := startBusyFleet(t, 24, "")
	reader, writer, stranger := signedIn(f.Fleet, newToken(f.Fleet, protocol.ScopeRead)), signedIn(f.Fleet, f.Login.Token), newVisitor(f.Fleet)
	// Every change is logged under the name of the token that made it.
	lastChange := func() int64 {
		return sandboxtest.Get[[]protocol.Event](f.Fleet, protocol.PathEvents+"?search=token")[0].ID
	}
	before := lastChange()
	for _, path := range f.pages() {
		reader.get(path).want(http.StatusOK, "read only").without("data-confirm")
		stranger.get(path).want(http.StatusUnauthorized).without("prod-db", "v1.2.0")
	}
	form := []string{"ref", "v1.0.0", "environment", "prod", "uses", "1", "ttl", "60"}
	for _, path := range f.actions() {
		reader.get(path).want(http.StatusForbidden, "can only read")
		reader.post(path, form...).want(http.StatusForbidden)
		stranger.post(path, form...).want(http.StatusUnauthorized)

		writer.header = http.Header{}
		writer.get(path).want(http.StatusOK, `<form class="panel confirm"`)
		writer.post(path, append(form, "reason", strings.Repeat("x", 100_000))...).want(http.StatusBadRequest, "too large")
		for _, header := range []http.Header{{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"https://other.example"}}} {
			writer.header = header
			writer.post(path, form...).want(http.StatusForbidden)
		}
	}
	if lastChange() != before {
		t.Error("something was changed")
	}
	writer.header = http.Header{"Sec-Fetch-Site": {"same-origin"}}
	if writer.post("/rings/web/pause"); lastChange() == before {
		t.Error("a real change went unnoticed")
	}
}

func TestAnotherAccountSeesNothing(t *testing.T) {
	t.Parallel()
	f := startBusyFleet(t, 24, "")
	_, err := f.Server.Plane.CreateAccount(t.Context(), "other", control.Wiring{})
	f.Check(err)
	operator, err := f.Server.Plane.Operator(t.Context(), "other")
	f.Check(err)
	token, err := operator.CreateToken(t.Context(), protocol.TokenRequest{Name: "theirs"})
	f.Check(err)
	v := signedIn(f.Fleet, token.Token)
	for _, path := range listPages {
		v.get(path).want(http.StatusOK).without("prod-", "v1.1.1", "File[")
	}
	for _, path := range f.pages()[len(listPages):] {
		v.get(path).want(http.StatusNotFound)
	}
}
