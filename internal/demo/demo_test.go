package demo_test

import (
	"bytes"
	"context"
	"os"
	"strings"
	"testing"

	"kedge/internal/demo"
)

// stopAt ends the demo once it has printed a text.
type stopAt struct {
	bytes.Buffer
	text string
	stop func()
}

func (w *stopAt) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.text)) {
		w.stop()
	}
	return w.Buffer.Write(p)
}

func TestDemo(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("HOME", temporary)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("the demo left %v behind", left)
		}
	})
	// The whole story takes a while, most of it waiting on ladders.
	options, want := demo.Options{Exit: true}, []string{"All 24 machines have their files."}
	if !testing.Short() {
		options.Exit, want = false, append(want, "File[site] failed on 2 machines", "/signin?ticket=", "hotfix", "Repaired after")
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out := &stopAt{text: "until Ctrl-C", stop: stop}
	options.Out = out
	if err := demo.Run(ctx, options); err != nil {
		t.Errorf("the demo failed: %v", err)
	}
	for _, text := range want {
		if !strings.Contains(out.String(), text) {
			t.Errorf("the demo did not say %q:\n%s", text, out)
		}
	}
}
