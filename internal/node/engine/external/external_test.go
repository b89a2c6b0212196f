package external_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external"
	"kedge/internal/node/engine/external/externaltest"
	"kedge/internal/protocol"
)

// tool runs a script and reports each line that it prints as a unit.
func tool(t *testing.T, root, script string) (external.Tool, engine.Input) {
	machine, state := externaltest.Machine(t, root)
	return external.Tool{
		Name: "toy", Host: machine, State: state, Default: externaltest.Script(t, script), Entry: "entry",
		Check: func(protocol.Values) error { return nil },
		Apply: func(ctx context.Context, run *external.Run) (units []protocol.Unit, err error) {
			output, err := run.Exec(ctx, nil)
			for line := range strings.FieldsSeq(string(output.Stdout)) {
				units = append(units, protocol.Unit{Ref: line, Action: protocol.ActionNone, State: protocol.UnitConverged})
			}
			return units, err
		},
	}, engine.Input{Host: "web-1", Dir: externaltest.Dir(t, map[string]string{"entry": ""})}
}

func TestLoadSaysWhyItCannotRun(t *testing.T) {
	for want, spoil := range map[string]func(*external.Tool){
		"/nowhere/salt-call is not installed": func(tool *external.Tool) { tool.Program = "/nowhere/salt-call" },
		"it has no top.sls at its root":       func(tool *external.Tool) { tool.Entry = "top.sls" },
		"would change this machine":           func(tool *external.Tool) { tool.Host, _ = externaltest.Machine(t, t.TempDir()) },
	} {
		subject, input := tool(t, "/", "")
		spoil(&subject)
		if _, err := subject.Load(t.Context(), input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamedProgramLearnsTheRoot(t *testing.T) {
	subject, input := tool(t, t.TempDir(), "echo $KEDGE_ROOT")
	subject.Program = subject.Default
	externaltest.Expect(t, externaltest.Pass(t, subject, input, engine.Options{}), protocol.OutcomeConverged, subject.Host.Root()+" none converged")
}

func TestRefusesPromisesThatItCannotKeep(t *testing.T) {
	subject, input := tool(t, "/", "touch ran")
	program, err := subject.Load(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	for _, options := range []engine.Options{{Plan: true, NoExecution: true}, {Only: []string{"a"}}, {Leave: map[string]string{"a": "paused"}}} {
		if _, err := program.Run(t.Context(), options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
	if _, err := os.Stat(filepath.Join(input.Dir, "ran")); err == nil {
		t.Error("the program ran")
	}
}

func TestRefsAreUniqueAndRedacted(t *testing.T) {
	subject, input := tool(t, "/", "echo a a hunter22; echo hunter22 >&2; exit 3")
	input.KnownSecrets = []string{"hunter22"}
	pass := externaltest.Pass(t, subject, input, engine.Options{})
	externaltest.Expect(t, pass, protocol.OutcomeFailed, "a none converged", "a #2 none converged", "***REDACTED*** none converged", "program none failed")
	if reason := pass.Resources[3].Reason; !strings.HasSuffix(reason, "status 3: ***REDACTED***") {
		t.Errorf("the reason is %q", reason)
	}
	if pass.ExitCode != 3 {
		t.Errorf("the exit code is %d, want the program's", pass.ExitCode)
	}
}

func TestDeadlineKillsAHungProgram(t *testing.T) {
	subject, input := tool(t, "/", "sleep 600")
	program, _ := subject.Load(t.Context(), input)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	pass, err := program.Run(ctx, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	externaltest.Expect(t, pass, protocol.OutcomeFailed, "program none failed")
}

func TestCancellingLetsTheProgramFinish(t *testing.T) {
	subject, input := tool(t, "/", "touch started; until [ -e go ]; do sleep 0.02; done; echo finished")
	program, _ := subject.Load(t.Context(), input)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ctx.Err() == nil {
			if _, err := os.Stat(filepath.Join(input.Dir, "started")); err == nil {
				cancel()
			}
			time.Sleep(10 * time.Millisecond)
		}
		_ = os.WriteFile(filepath.Join(input.Dir, "go"), nil, 0o600)
	}()
	pass, err := program.Run(ctx, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	externaltest.Expect(t, pass, protocol.OutcomeConverged, "finished none converged")
	if _, err := program.Run(ctx, engine.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a pass after the cancel gave %v", err)
	}
}
