package server_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestAFetchedObjectCanBeSentBack(t *testing.T) {
	t.Parallel()
	var notified atomic.Value
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { notified.Store(r.URL.Path) }))
	t.Cleanup(receiver.Close)
	f := sandboxtest.Standard(t, allowPrivateWebhooks)
	m := f.Scripted("web-1", "staging", "web")
	f.Release("v1.0.0", sandboxtest.Motd("one"))
	f.Patch(ringPath("web"), body{"config_values": body{"id": json.Number("12345678901234567890"), "none": nil}})
	post(f, protocol.PathRoles, body{"name": "app"})
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "open-sesame"})
	post(f, protocol.PathVariables, body{"name": "ZONE", "value": "north"})
	hook := sandboxtest.Post[protocol.Webhook](f, protocol.PathWebhooks, body{"url": receiver.URL + "/hook", "events": []string{"rollout.started"}})

	logged := len(events(f, ""))
	for _, path := range []string{
		protocol.PathAccount, envPath("prod"), ringPath("web"), machinePath("web-1"), releasePath("v1.0.0"), protocol.PathRoles + "/app",
		protocol.PathSecrets + "/KEY", protocol.PathVariables + "/ZONE", client.Item(protocol.PathWebhooks, hook.UUID),
	} {
		fetched := sandboxtest.Get[json.RawMessage](f, path)
		f.Patch(path, fetched)
		equal(t, path, string(sandboxtest.Get[json.RawMessage](f, path)), string(fetched))
	}
	equal(t, "events", len(events(f, "")), logged)

	fetched := sandboxtest.Get[body](f, machinePath("web-1"))
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.0.0"})
	f.Await("a notice at the webhook's whole address", func() bool { return notified.Load() == "/hook" })
	m.Apply() // which leaves the copy out of date
	fetched["region"] = "north"
	f.Patch(machinePath("web-1"), fetched)
	equal(t, "the edited field", machine(f, "web-1").Region, "north")

	fetched["config_paused"] = true
	f.Refused(http.MethodPatch, machinePath("web-1"), fetched, http.StatusUnprocessableEntity, "config_paused: it is read-only")
	f.Refused(http.MethodPatch, machinePath("web-1"), body{"paused": true}, http.StatusUnprocessableEntity, "paused: it is read-only")
	f.Refused(http.MethodPatch, machinePath("web-1"), body{"regoin": "x"}, http.StatusUnprocessableEntity, "regoin: unknown field")
}
