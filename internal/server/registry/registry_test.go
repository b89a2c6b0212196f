package registry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"kedge/internal/protocol"
	"kedge/internal/release"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
)

var uncapped time.Time

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a store and a clock.
type world struct {
	mu       sync.Mutex
	tarballs map[string][]byte // by account and digest
	loads    int
	broken   bool
	ahead    time.Duration
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) now() (now time.Time) {
	w.change(func() { now = time.Now().Add(w.ahead) })
	return now
}

func (w *world) Pullable(_ context.Context, account, digest string) (ok bool, _ error) {
	w.change(func() { ok = w.tarballs[account+digest] != nil })
	return ok, nil
}

func (w *world) Tarball(_ context.Context, account, digest string) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loads++; w.broken {
		return nil, errors.New("disk on fire")
	}
	return w.tarballs[account+digest], nil
}

func (w *world) add(account, content string) string {
	digest := release.Digest([]byte(content))
	w.change(func() { w.tarballs[account+digest] = []byte(content) })
	return digest
}

func embedded(t testing.TB) (*world, *registry.Embedded, string) {
	w := &world{tarballs: map[string][]byte{}}
	subject := registry.NewEmbedded(w, must(pki.Open(t.TempDir(), time.Now)), w.now, slog.New(slog.DiscardHandler))
	server := httptest.NewServer(subject)
	t.Cleanup(server.Close)
	return w, subject, server.URL
}

// expect makes a request, and looks for want in its status and body.
func expect(t *testing.T, method, url, token, want string, header ...string) {
	t.Helper()
	request := must(http.NewRequest(method, url, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return
	}
	defer response.Body.Close()
	status, says, _ := strings.Cut(want, " ")
	if body := string(must(io.ReadAll(response.Body))); fmt.Sprint(response.StatusCode) != status || !strings.Contains(body, says) {
		t.Errorf("%s %s: got %d %.300s, want %s", method, url, response.StatusCode, body, want)
	}
}

func TestEmbeddedTokenOpensOneRelease(t *testing.T) {
	w, subject, base := embedded(t)
	one, two := w.add("acme", "release one"), w.add("acme", "release two")
	w.add("rival", "release one")
	pull := must(subject.Pull("acme", one, uncapped))
	url := base + pull.URL

	expect(t, "GET", url, pull.Token, "200 release one")
	expect(t, "GET", url, pull.Token, "206 one", "Range", "bytes=8-")
	expect(t, "HEAD", url, pull.Token, "200")
	expect(t, "GET", base+"/v2/", pull.Token, "200")
	expect(t, "GET", base+"/v2/acme/manifests/"+registry.Tag(one), pull.Token, "200 sha256:"+one)
	expect(t, "GET", base+"/v2/acme/tags/list", pull.Token, `200 ["`+registry.Tag(one)+`"]`)

	expect(t, "GET", strings.Replace(url, one, two, 1), pull.Token, "404 another release")
	expect(t, "GET", base+"/v2/acme/manifests/"+registry.Tag(two), pull.Token, "404 MANIFEST_UNKNOWN")
	expect(t, "GET", strings.Replace(url, "acme", "rival", 1), pull.Token, "404 another repository")
	expect(t, "GET", base+"/v2/_catalog", pull.Token, "404")
	expect(t, "DELETE", url, pull.Token, "405 read-only")
	_, elsewhere, _ := embedded(t)
	for _, token := range []string{"", "..", strings.Replace(pull.Token, one, two, 1), must(elsewhere.Pull("acme", one, uncapped)).Token} {
		expect(t, "GET", url, token, "401 no valid pull token")
	}
}

func TestEmbeddedTokensEndAndYanksBiteAtOnce(t *testing.T) {
	w, subject, base := embedded(t)
	digest := w.add("acme", "release")
	pull, brief := must(subject.Pull("acme", digest, time.Now().Add(time.Hour))), must(subject.Pull("acme", digest, time.Now().Add(time.Minute)))
	w.change(func() { w.ahead = time.Minute })
	expect(t, "GET", base+pull.URL, brief.Token, "401 expired")
	expect(t, "GET", base+pull.URL, pull.Token, "200 release")
	w.change(func() { clear(w.tarballs) })
	expect(t, "GET", base+pull.URL, pull.Token, "404 yanked")
	w.change(func() { w.ahead = registry.TokenLifetime })
	expect(t, "GET", base+pull.URL, pull.Token, "401 expired")
}

func TestEmbeddedCache(t *testing.T) {
	w, subject, base := embedded(t)
	pulls, large := map[string]protocol.Pull{}, make([]byte, release.MaxTarballBytes)
	for _, name := range []string{"a", "b", "c"} {
		digest := release.Digest([]byte(name))
		w.tarballs["acme"+digest], pulls[name] = large, must(subject.Pull("acme", digest, uncapped))
	}
	w.change(func() { w.broken = true })
	expect(t, "GET", base+pulls["a"].URL, pulls["a"].Token, "503 see the server's log")
	w.change(func() { w.broken, w.loads = false, 0 })
	for _, step := range []struct {
		name  string
		loads int
	}{{"a", 1}, {"b", 2}, {"a", 2}, {"c", 3}, {"a", 3}, {"b", 4}} {
		var machines sync.WaitGroup
		for range 10 {
			machines.Go(func() {
				expect(t, "GET", base+pulls[step.name].URL, pulls[step.name].Token, "206", "Range", "bytes=0-0")
			})
		}
		machines.Wait()
		w.change(func() {
			if w.loads != step.loads {
				t.Errorf("%+v: %d loads", step, w.loads)
			}
		})
	}
}

func TestOutsideLocations(t *testing.T) {
	keys := must(pki.Open(t.TempDir(), time.Now))
	for location, want := range map[string]string{
		"registry.example.com/ops/kedge/":   "https://registry.example.com/v2/ops/kedge/acme/blobs/sha256:00",
		"registry.example.com:5000":         "https://registry.example.com:5000/v2/acme/blobs/sha256:00",
		"http://127.0.0.1:5000/kedge":       "http://127.0.0.1:5000/v2/kedge/acme/blobs/sha256:00",
		"http://registry.example.com/kedge": "must use HTTPS",
		"me:hunter22@registry.example.com":  "no credentials",
		"registry.example.com/Kedge":        "lower-case",
		"/kedge":                            "HOST/PREFIX",
	} {
		outside, err := registry.NewOutside(location, keys, time.Now)
		got := fmt.Sprint(err)
		if err == nil {
			got = must(outside.Pull("acme", "00", uncapped)).URL
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter22") {
			t.Errorf("%s gave %s", location, got)
		}
	}
}

func TestOutsideTokensAreSharedWhileFresh(t *testing.T) {
	var w world
	outside := must(registry.NewOutside("registry.example.com", must(pki.Open(t.TempDir(), time.Now)), w.now))
	token := func(account string, notAfter time.Time) string {
		return must(outside.Pull(account, "00", notAfter)).Token
	}
	first, end := token("acme", uncapped), time.Now().Add(time.Minute)
	if token("acme", uncapped) != first || token("rival", uncapped) == first {
		t.Error("tokens are not one for each account")
	}
	claims := jwt.MapClaims{}
	if _, _, err := jwt.NewParser().ParseUnverified(token("acme", end), claims); err != nil || claims["exp"] != float64(end.Unix()) {
		t.Errorf("a capped token has %v, %v", claims, err)
	}
	if w.ahead = registry.TokenLifetime / 2; token("acme", uncapped) == first {
		t.Error("an old token was handed out")
	}
}

func BenchmarkPull(b *testing.B) {
	w, inside, _ := embedded(b)
	outside := must(registry.NewOutside("registry.example.com", must(pki.Open(b.TempDir(), time.Now)), time.Now))
	digest := w.add("acme", "release")
	for name, subject := range map[string]registry.Registry{"embedded": inside, "outside": outside} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(subject.Pull("acme", digest, uncapped))
			}
		})
	}
}
