package web_test

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestPausingAndReapplying(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	v := signedIn(f, f.Login.Token)
	for _, object := range []string{"/environments/staging", "/rings/web", "/machines/web-1"} {
		generation := m.Apply().Generation
		v.post(object+"/pause", "reason", "a look around", "back", "/machines/web-1").
			want(http.StatusOK, `role="status">Paused `, "a look around", "has not confirmed", object+"/unpause")
		v.get("/machines/web-1").without(`role="status"`)
		if assignment := m.Assignment(); !assignment.Paused || assignment.PauseReason != "a look around" {
			t.Errorf("after pausing %s the machine is told %+v", object, assignment)
		}
		v.post(object+"/unpause").want(http.StatusOK, "Unpaused ")
		v.post(object+"/reapply").want(http.StatusOK, "Told 1 machine to reapply.")
		if m.Work().Generation <= generation {
			t.Errorf("reapplying %s gave no new generation", object)
		}
	}
	v.post("/machines/web-1/move", "environment", "prod", "ring", "").want(http.StatusOK, "Moved web-1.", "1 machine is unassigned")
	v.get("/machines/web-1/move").want(http.StatusOK, "<option selected>prod</option>")
	v.post("/rings/none/pause").want(http.StatusNotFound)
}

func TestFromATagToAYank(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	f.Tag("v1.0.0", sandboxtest.Motd("one"))
	v := signedIn(f, f.Login.Token)

	v.post("/builds/new", "ref", "", "notes", "kept for another try").want(http.StatusUnprocessableEntity, `role="alert"`, "kept for another try")
	v.post("/builds/new", "ref", " v1.0.0 ", "notes", "the first", "latest", "on").want(http.StatusOK, "<title>Builds")
	f.Await("the build", func() bool { return strings.Contains(v.get("/builds").html, "Release v1.0.0") })
	v.get("/releases").want(http.StatusOK, "the first", ">latest<")

	preview := v.post("/releases/v1.0.0/preview", "environment", "staging").want(http.StatusOK, "0 of 1 machine", `data-refresh="1000"`)
	f.Check(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: m.Assignment().Preview.UUID}))
	f.Await("the preview", func() bool {
		return strings.Contains(v.get(preview.Request.URL.Path).html, "v1.0.0 would change nothing")
	})

	v.post("/releases/v1.0.0/roll-out", "protected", "on").want(http.StatusOK, "v1.0.0 is rolling through staging.", ">protected<")
	v.post("/rollouts/v1.0.0/halt", "reason", "too soon", "back", "/rollouts/v1.0.0").want(http.StatusOK, "The rollout is halted: too soon.", "Start again")
	v.post("/rollouts/v1.0.0/halt").want(http.StatusConflict, "Cannot halt")
	v.post("/rollouts/v1.0.0/cancel", "reason", "not today", "back", "/rollouts/v1.0.0").want(http.StatusOK, "The rollout was cancelled: not today.")
	v.post("/releases/v1.0.0/yank", "reason", "wrong", "back", "/releases").want(http.StatusOK, "yanked: wrong").without("/roll-out")
}

func TestAddingAMachine(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	v := signedIn(f, f.Login.Token)
	v.post("/enrollments/new", "uses", "many", "ttl", "60").want(http.StatusUnprocessableEntity, "whole numbers")
	page := v.post("/enrollments/new", "environment", "prod", "ring", "db", "uses", "2", "ttl", "3600").
		want(http.StatusOK, html.EscapeString("kedge enroll --server '"+f.Server.URL+"'"), "#cloud-config", `data-refresh="0"`)
	token := regexp.MustCompile(`kedge_enroll_\w+`).FindString(page.html)

	f.ScriptedWith(token, "db-1")
	v.get("/machines?environment=prod&ring=db").want(http.StatusOK, "db-1")
	revoke := regexp.MustCompile(`/enrollments/[^/"]+/revoke`).FindString(v.get("/enrollments").want(http.StatusOK, "1 of 2").without(token).html)
	v.post(revoke, "back", "/enrollments").want(http.StatusOK, "There is no enrolment token.")
}
