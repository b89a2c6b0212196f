package client_test

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

// authority is a CA whose servers enrol anybody, and leave other requests to a handler.
type authority struct {
	t        *testing.T
	keys     *pki.Keys
	requests atomic.Int32
}

func newAuthority(t *testing.T, clockOffset time.Duration) *authority {
	keys, err := pki.Open(t.TempDir(), func() time.Time { return time.Now().Add(clockOffset) })
	if err != nil {
		t.Fatal(err)
	}
	return &authority{t: t, keys: keys}
}

func (a *authority) token() string {
	return protocol.NewEnrollmentToken("secret", a.keys.CAFingerprint())
}

// serve returns the URL of a new server whose certificate has this name.
func (a *authority) serve(name string, handler http.HandlerFunc) string {
	config, err := a.keys.ServerTLS(pki.TLSOptions{Names: []string{name}})
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err = errors.Join(err, listenErr); err != nil {
		a.t.Fatal(err)
	}
	server := &http.Server{TLSConfig: config, ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.requests.Add(1)
		if r.URL.Path != protocol.PathEnroll {
			handler(w, r)
			return
		}
		var request protocol.EnrollRequest
		_ = json.NewDecoder(r.Body).Decode(&request)
		certificate, _ := a.keys.IssueMachine(request.CSR, pki.Machine{Account: "default", UUID: "m1"})
		_ = json.NewEncoder(w).Encode(protocol.Identity{Certificate: certificate, CA: a.keys.CAPEM()})
	})}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	a.t.Cleanup(func() { server.Close() })
	return "https://" + listener.Addr().String()
}

func (a *authority) agent(handler http.HandlerFunc) *client.Agent {
	credentials, err := client.Enroll(a.t.Context(), a.serve("127.0.0.1", handler), a.token(), "web-1", nil)
	if err != nil {
		a.t.Fatal(err)
	}
	agent, err := client.NewAgent(credentials, nil)
	if err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(agent.Close)
	return agent
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestTheTokenGoesOnlyToTheServerThatItNames(t *testing.T) {
	ours, other, ahead := newAuthority(t, 0), newAuthority(t, 0), newAuthority(t, 30*24*time.Hour)
	url := ours.serve("127.0.0.1", nil)
	for name, test := range map[string]struct{ server, token, want string }{
		"another CA":      {other.serve("127.0.0.1", nil), ours.token(), "does not show the CA"},
		"another name":    {ours.serve("kedge.example.com", nil), ours.token(), "127.0.0.1"},
		"a wrong clock":   {ahead.serve("127.0.0.1", nil), ahead.token(), client.ErrClockSkew.Error()},
		"plain HTTP":      {strings.Replace(url, "https", "http", 1), ours.token(), "https://"},
		"a damaged token": {url, ours.token()[:40], "cut short"},
		"a bad address":   {"ftp://127.0.0.1", ours.token(), "must look like"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := client.Enroll(t.Context(), test.server, test.token, "web-1", nil)
			wantError(t, err, test.want)
		})
	}
	if n := ours.requests.Load() + other.requests.Load() + ahead.requests.Load(); n > 0 {
		t.Errorf("%d requests got through", n)
	}
	if _, err := client.Enroll(t.Context(), " "+strings.TrimPrefix(url, "https://")+"/", ours.token(), "web-1", nil); err != nil {
		t.Errorf("with no scheme and a trailing slash: %v", err)
	}
}

func TestARefusalIsAProblem(t *testing.T) {
	for body, want := range map[string]string{`{"detail": "slow down"}`: "slow down", "<html>": "answered 429 Too Many Requests"} {
		agent := newAuthority(t, 0).agent(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			http.Error(w, body, http.StatusTooManyRequests)
		})
		_, err := agent.Poll(t.Context(), protocol.Poll{})
		wantError(t, err, want)
		if client.Status(err) != http.StatusTooManyRequests || client.RetryAfter(err) != 7*time.Second {
			t.Errorf("status %d, retry after %v", client.Status(err), client.RetryAfter(err))
		}
	}
}

func TestRenewalGoesByTheServersClock(t *testing.T) {
	agent := newAuthority(t, 0).agent(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(pki.MachineLifetime*3/4).UTC().Format(http.TimeFormat))
		w.WriteHeader(http.StatusNoContent)
	})
	before := agent.RenewalDue()
	assignment, err := agent.Poll(t.Context(), protocol.Poll{})
	if assignment != nil || err != nil || before || !agent.RenewalDue() {
		t.Errorf("assignment %v, error %v, due before %v and after %v", assignment, err, before, agent.RenewalDue())
	}
}

func TestAPullKeepsItsCredentialsToTheRegistry(t *testing.T) {
	ca := newAuthority(t, 0)
	agent := ca.agent(nil)
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, isMachine := pki.MachineOf(r.TLS)
		_ = json.NewEncoder(w).Encode([]any{r.Header.Get("Authorization"), r.Referer(), isMachine})
	}
	plain := httptest.NewServer(http.HandlerFunc(echo))
	defer plain.Close()
	hangUp := ca.serve("127.0.0.1", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	redirects := map[string]string{
		"/same": "/blob", "/storage": ca.serve("127.0.0.1", echo), "/plain": plain.URL, "/loop": "/loop",
		"/broken": hangUp + "/?signature=hush", "/stranger": newAuthority(t, 0).serve("127.0.0.1", echo),
	}
	registry := ca.serve("127.0.0.1", func(w http.ResponseWriter, r *http.Request) {
		if next := redirects[r.URL.Path]; next != "" {
			http.Redirect(w, r, next, http.StatusTemporaryRedirect)
		} else {
			echo(w, r)
		}
	})
	for path, want := range map[string]string{
		"/blob": `["Bearer pull","",false]`, "/same": `["Bearer pull","",false]`, "/storage": `["","",false]`,
		"/plain": "to plain HTTP", "/loop": "too many redirects", "/broken": "cannot reach", "/stranger": "unknown authority",
	} {
		var got strings.Builder
		if err := agent.Pull(t.Context(), protocol.Pull{URL: registry + path, Token: "pull"}, func(body io.Reader) error {
			_, err := io.Copy(&got, body)
			return err
		}); err != nil {
			got.WriteString(err.Error())
		}
		if !strings.Contains(got.String(), want) || strings.Contains(got.String(), "hush") {
			t.Errorf("%s: got %s, want %s", path, &got, want)
		}
	}
}
