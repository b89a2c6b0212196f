package server_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server"
)

func allowPrivateWebhooks(c *server.Config) { c.AllowPrivateWebhooks = true }

func lastWebhookError(f *fleet) string {
	f.T.Helper()
	return sandboxtest.Get[[]protocol.Webhook](f, protocol.PathWebhooks)[0].LastError
}

func TestNoticesSurviveARestartAndAReceiverThatIsDown(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	var mu sync.Mutex
	var received []protocol.Notice
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		content, _ := io.ReadAll(request.Body)
		mac := hmac.New(sha256.New, []byte("shared"))
		mac.Write(content)
		equal(t, "signature", request.Header.Get("X-Kedge-Signature"), "sha256="+hex.EncodeToString(mac.Sum(nil)))
		var notice protocol.Notice
		equal(t, "decoding", json.Unmarshal(content, &notice), nil)
		mu.Lock()
		defer mu.Unlock()
		received = append(received, notice)
	}))
	t.Cleanup(receiver.Close)
	f := sandboxtest.Standard(t, allowPrivateWebhooks)
	staging := f.Scripted("stg-1", "staging", "web")
	post(f, protocol.PathWebhooks, body{"url": receiver.URL + "/hook", "secret": "shared"})
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	staging.Apply()
	post(f, rolloutPath("v1.0.0")+"/halt", body{"reason": "<!channel>"})
	f.Await("a failed try", func() bool { return strings.Contains(lastWebhookError(f), "502") })

	f.Check(f.StopServer())
	up.Store(true)
	f.Skip(10 * time.Minute)
	f.Check(f.StartServer(t.Context()))
	f.Await("three notices", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(received) == 3
	})
	equal(t, "their order", received[0].Type+" "+received[1].Type+" "+received[2].Type, "build.succeeded rollout.promoted rollout.halted")
	contains(t, "text", received[2].Text, "&lt;!channel&gt;")
	equal(t, "the error afterwards", lastWebhookError(f), "")
}

func TestAReceiverThatHangsHoldsNoRolloutUp(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}, 100), make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		entered <- struct{}{}
		<-release
	}))
	t.Cleanup(receiver.Close)
	defer close(release)
	f := sandboxtest.Standard(t, allowPrivateWebhooks)
	staging, prod := f.Scripted("stg-1", "staging", "web"), f.Scripted("web-1", "prod", "web")
	post(f, protocol.PathWebhooks, body{"url": receiver.URL})
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	<-entered
	staging.Apply()
	prod.Apply()
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	equal(t, "the first delivery has ended", lastWebhookError(f), "")
}

func TestLoopbackNeedsTheServersConsent(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the receiver was reached") }))
	t.Cleanup(receiver.Close)
	f := sandboxtest.Start(t)
	post(f, protocol.PathWebhooks, body{"url": strings.Replace(receiver.URL, "127.0.0.1", "localhost", 1)})
	f.Release("v1.0.0", sandboxtest.Motd("one"))
	f.Await("the refusal", func() bool { return strings.Contains(lastWebhookError(f), "--allow-private-webhooks") })
}

func TestAHaltedChangeIsSentToAWebhookThatNamesNoEvents(t *testing.T) {
	t.Parallel()
	texts := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var notice protocol.Notice
		equal(t, "decoding", json.NewDecoder(request.Body).Decode(&notice), nil)
		texts <- notice.Text
	}))
	t.Cleanup(receiver.Close)
	f := sandboxtest.Standard(t, allowPrivateWebhooks)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", saltTree)
	m.Apply()
	post(f, protocol.PathWebhooks, body{"url": receiver.URL})
	setWord(f, ringPath("web"), "typo")
	m.Fail("service.running", "it died")
	f.Await("a notice", func() bool { return len(texts) > 0 })
	equal(t, "the notice", <-texts, "Change 1 (ring web: word) halted: web-1 failed on it in staging.")
}
