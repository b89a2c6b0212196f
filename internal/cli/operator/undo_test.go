package operator_test

import (
	"strings"
	"testing"

	"kedge/internal/sandbox/sandboxtest"
)

func TestCommandsSayWhatStaysOnAMachine(t *testing.T) {
	f := sandboxtest.Standard(t)
	logIn(t, f, f.Server.URL)
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	m.LeaveRemains("v1.0.0")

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
