package converge

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

func (f *files) Secret(name string) bool {
	if len(f.pass.ledger.Sensitive) == 0 {
		return false
	}
	resolved, _ := f.host.Resolve(name)
	return f.pass.ledger.Sensitive[name] || f.pass.ledger.Sensitive[resolved]
}

func (f *files) Diff(r *manifest.Resource, name string, next *manifest.Content, to *resource.Difference) {
	if f.pass.options.OmitDiffs {
		return
	}
	if r.Sensitive || f.Secret(name) {
		withhold(to, "sensitive")
		return
	}
	info, err := f.host.Lstat(name)
	if info.Size > manifest.MaxShown || next != nil && next.Size > manifest.MaxShown {
		withhold(to, "large")
		return
	}
	var before, after []byte
	beforeName, afterName := "/dev/null", "/dev/null"
	if err == nil && info.IsFile() {
		before, err = f.host.ReadFile(name)
		beforeName = "a" + name
	}
	if err == nil && next != nil {
		after, err = next.Bytes()
		afterName = "b" + name
	}
	private := len(before) > 0 && !f.host.WorldReadable(name, info) && !f.pass.machine.written.holds(f.state, name, before)
	switch {
	case err != nil:
		withhold(to, "unreadable")
	case private && next == nil:
		withhold(to, "private")
	case !manifest.IsText(before) || !manifest.IsText(after):
		withhold(to, "binary")
	default:
		to.Diff += unified(beforeName, afterName, string(before), string(after))
		to.LocalDiff = to.LocalDiff || private
	}
}

func (f *files) DiffOutput(r *manifest.Resource, got, want string, to *resource.Difference) {
	switch {
	case f.pass.options.OmitDiffs:
	case r.Sensitive:
		withhold(to, "sensitive")
	case max(len(got), len(want)) > manifest.MaxShown:
		withhold(to, "large")
	case !manifest.IsText([]byte(got + want)):
		withhold(to, "binary")
	default:
		// Not everybody on the machine may be able to learn what the command printed.
		to.Diff, to.LocalDiff = unified("get", "want", got, want), got != ""
	}
}

func withhold(to *resource.Difference, why string) { to.Reason += " (" + why + ", so no diff)" }

// unified spares a new file the search for common lines, which would double the cost of a first pass.
func unified(beforeName, afterName, before, after string) string {
	if lines := strings.Count(after, "\n"); before == "" && lines > 1 && strings.HasSuffix(after, "\n") {
		return fmt.Sprintf("--- %s\n+++ %s\n@@ -0,0 +1,%d @@\n+%s", beforeName, afterName, lines, strings.Replace(after, "\n", "\n+", lines-1))
	}
	return udiff.Unified(beforeName, afterName, before, after)
}
