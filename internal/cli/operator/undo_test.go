package operator_test

import (
	"errors"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestCommandsSayWhatStaysOnAMachine(t *testing.T) {
	f := sandboxtest.Standard(t)
	logIn(t, f, f.Server.URL)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	pass := protocol.FailedPass("web-1", "Service[shop]", errors.New("it died"))
	pass.Undone, pass.NotUndone = true, []protocol.Remnant{{Ref: "Exec[migrate]", Reason: "it has no undo"}}
	pass.Leftovers = []protocol.Leftover{{Ref: "File[old]", Reason: "/etc/old stays"}}
	m.Finish(pass)
	preview := sandboxtest.Post[protocol.Preview](f, protocol.PathReleases+"/v1.0.0/preview", sandboxtest.JSON{}).UUID
	f.Check(m.AnswerPreview(t.Context(), protocol.PreviewAnswer{UUID: preview, Units: []protocol.Unit{
		{Ref: "File[old]", Action: protocol.ActionNone, State: protocol.UnitSkipped, Reason: "/etc/old stays"},
	}}))

	for line, wants := range map[string][]string{
		"machine results web-1":    {"failed, partly undone", "not undone Exec[migrate]\n      it has no undo", "leftover File[old]"},
		"rollout failures":         {"not undone: Exec[migrate]: it has no undo"},
		"release previews v1.0.0":  {"File[old] would stay as a leftover", "1 machine would not change"},
		"ring reapply web --prune": {"and to prune", "too old to prune on web-1"},
	} {
		_, printed, err := kedge(t, "", line)
		for _, want := range wants {
			if err != nil || !strings.Contains(printed, want) {
				t.Errorf("kedge %s (%v) does not say %q:\n%s", line, err, want, printed)
			}
		}
	}
}
