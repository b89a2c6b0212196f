package server_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func awaitPreview(f *fleet, started protocol.Preview, done func(protocol.Preview) bool) (preview protocol.Preview) {
	f.T.Helper()
	f.Await("the preview", func() bool {
		preview = sandboxtest.Get[protocol.Preview](f, client.Item(protocol.PathPreviews, started.UUID))
		return done(preview)
	})
	return preview
}

func isDone(p protocol.Preview) bool { return p.Status == protocol.PreviewDone }

func TestAPreviewChangesNothingAndSaysWhatTheRolloutThenDoes(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Agent("stg-1", "staging", "web"), f.Agent("web-1", "prod", "web")
	blocked, paused := f.Agent("web-2", "prod", "web"), f.Agent("web-3", "prod", "db")
	f.Deploy("v1.0.0", sandboxtest.Motd("one\n"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	f.Check(os.MkdirAll(blocked.Path("/etc/key/in-the-way"), 0o755))
	post(f, machinePath("web-3")+"/config-pause", nil)
	post(f, protocol.PathSecrets, body{"name": "KEY", "value": "open-sesame"})
	files := sandboxtest.Motd("two\n")
	files["key.yaml"] = "datum: v1alpha1\ntype: File\nname: key\ndesired: {path: /etc/key, secretRef: KEY}\n"
	f.Release("v1.1.0", files)

	preview := awaitPreview(f, sandboxtest.Post[protocol.Preview](f, releasePath("v1.1.0")+"/preview", nil), isDone)
	var groups []string
	for _, g := range preview.Groups {
		groups = append(groups, fmt.Sprint(g.Machines, " ", g.Ref, " ", g.State == protocol.UnitFailed, " ", g.Hostnames))
	}
	equal(t, "groups", strings.Join(groups, "; "), "3 File[motd] false [stg-1 web-1 web-2]; 2 File[key] false [stg-1 web-1]; 1 File[key] true [web-2]")
	contains(t, "the diff", preview.Groups[0].Diff, "-one\n+two\n")
	equal(t, "paused and silent", fmt.Sprint(preview.Paused, preview.Silent), "[web-3] []")
	equal(t, "shows a secret", strings.Contains(compact(t, preview), "sesame"), false)
	equal(t, "the machines' motds", motd(staging)+motd(prod)+motd(blocked)+motd(paused), "one\none\none\none\n")
	equal(t, "results", len(results(f, "web-1")), 1)

	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.1.0"})
	awaitState(f, "v1.1.0", "web-2", protocol.MachineFailed)
	failure := sandboxtest.Get[[]protocol.FailureGroup](f, rolloutPath("v1.1.0")+"/failures")[0]
	equal(t, "the real failure", failure.Reason, preview.Groups[2].Reason)
	for _, unit := range results(f, "stg-1")[0].StateResults {
		if unit.StateID == "File[motd]" {
			contains(t, "the real change", unit.ChangesJSON, compact(t, preview.Groups[0].Diff))
		}
	}
}

func TestAPreviewNamesTheSilentAndEndsItsCredentials(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	quick, silent, outside := f.Scripted("web-1", "prod", "web"), f.Scripted("web-2", "prod", "web"), f.Scripted("stg-1", "staging", "web")
	f.Scripted("db-1", "prod", "db")
	f.Patch(ringPath("db"), body{"config_values": body{"key": "{{ secrets.MISSING }}"}})
	f.Release("v1.0.0", saltTree)
	path := releasePath("v1.0.0") + "/preview"
	f.Refused(http.MethodPost, path, nil, http.StatusUnprocessableEntity, "allow_execution")
	request := protocol.PreviewRequest{EnvironmentSlug: "prod", AllowExecution: true, TimeoutSeconds: 100}
	started := sandboxtest.Post[protocol.Preview](f, path, request)
	f.Refused(http.MethodPost, path, request, http.StatusConflict, "still running")

	equal(t, "asked in another environment", outside.Assignment().Preview, nil)
	order := silent.Assignment().Preview
	f.Check(pull(f, silent, order.Pull))
	wantNothing(t, "during a preview", quick)
	for _, m := range []*sandboxtest.Scripted{quick, outside} {
		f.Check(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: started.UUID}))
	}
	equal(t, "asked again", quick.Assignment().Preview, nil)

	f.Skip(101 * time.Second)
	preview := awaitPreview(f, started, isDone)
	equal(t, "counts", fmt.Sprint(preview.Machines, preview.Answered, preview.Unchanged, preview.Silent), "3 2 1 [web-2]")
	contains(t, "the machine whose values do not render", preview.Groups[0].Reason, "MISSING")
	equal(t, "asked after the end", silent.Assignment().Preview, nil)
	f.WantRefusal(pull(f, silent, order.Pull), http.StatusUnauthorized, "")
}
