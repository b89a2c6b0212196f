// Package external is what the engines that drive another program, Salt and Ansible, have in common.
package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

// Limits on one run of the program.
const (
	Timeout   = time.Hour
	MaxOutput = 64 << 20
)

// Tool is an engine.Engine that hands each pass to another program.
type Tool struct {
	Name  protocol.Engine
	Host  *host.Host
	State *host.State
	// Program is the one that the operator named, if any, and Default is used otherwise.
	Program, Default string
	// Entry is the file at the root of a release that the program starts from.
	Entry string
	// Check refuses values that the program would misread.
	Check func(protocol.Values) error
	// Apply makes a pass. Its units need no redaction yet, and an error fails the pass after them.
	Apply func(context.Context, *Run) ([]protocol.Unit, error)
}

// Load implements engine.Engine.
func (t Tool) Load(_ context.Context, input engine.Input) (engine.Program, error) {
	program, err := t.load(input)
	if err != nil {
		return nil, fmt.Errorf("cannot run this %s release: %w", t.Name, err)
	}
	return program, nil
}

func (t Tool) load(input engine.Input) (*program, error) {
	name := cmp.Or(t.Program, t.Default)
	if !t.Host.Live() && t.Program == "" {
		return nil, fmt.Errorf("%s would change this machine, not the root %s", name, t.Host.Root())
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("%s is not installed, or is not an executable file", name)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if input.Dir, err = filepath.Abs(input.Dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(input.Dir, t.Entry)); err != nil {
		return nil, fmt.Errorf("it has no %s at its root", t.Entry)
	}
	return &program{tool: t, path: path, input: input, redactor: values.NewRedactor(input.KnownSecrets...)}, t.Check(input.Values)
}

type program struct {
	tool     Tool
	path     string
	input    engine.Input
	redactor *values.Redactor
}

func (p *program) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	switch {
	case options.NoExecution:
		return protocol.Pass{}, fmt.Errorf("cannot plan without running the release's code: %s runs some even in a dry run", p.tool.Name)
	case len(options.Only) > 0 || len(options.Leave) > 0:
		return protocol.Pass{}, fmt.Errorf("cannot leave out single resources: %s applies a release as a whole", p.tool.Name)
	}
	run := &Run{Input: p.input, Plan: options.Plan, program: p}
	if err := run.makeDirs(); err != nil {
		return protocol.Pass{}, fmt.Errorf("cannot prepare for %s: %w", p.tool.Name, err)
	}
	defer os.RemoveAll(run.Scratch)

	units, err := p.tool.Apply(ctx, run)
	if errors.Is(err, engine.ErrBusy) || errors.Is(err, context.Canceled) {
		return protocol.Pass{}, p.redactor.Error(err)
	} else if err != nil {
		units = append(units, protocol.Unit{Ref: filepath.Base(p.tool.Default), Action: protocol.ActionNone, State: protocol.UnitFailed, Reason: err.Error()})
	}
	p.redactor.Units(units)
	seen := map[string]int{}
	for i := range units {
		unit := &units[i]
		unit.Provider = string(p.tool.Name)
		if seen[unit.Ref]++; seen[unit.Ref] > 1 {
			unit.Ref = fmt.Sprintf("%s #%d", unit.Ref, seen[unit.Ref])
		}
	}
	pass := protocol.NewPass(p.input.Host, "", units, p.tool.Host.WantsReboot())
	pass.ExitCode = run.exitCode
	return pass, nil
}

// Run is one pass in the making.
type Run struct {
	engine.Input
	Plan bool
	// Home is the program's private directory, which lasts from pass to pass.
	Home string
	// Scratch is a private directory for this pass alone.
	Scratch string

	program *program
	// exitCode is that of the latest Exec.
	exitCode int
}

func (r *Run) makeDirs() error {
	state := r.program.tool.State
	err := state.Create()
	if err != nil {
		return err
	}
	if r.Home, err = filepath.Abs(state.Path(string(r.program.tool.Name))); err != nil {
		return err
	}
	r.Scratch = filepath.Join(r.Home, "run")
	if err := os.RemoveAll(r.Scratch); err != nil { // left by a pass that was killed
		return err
	}
	return os.MkdirAll(r.Scratch, 0o700)
}

// WriteFiles writes private files, by their paths below Home or Scratch.
func WriteFiles(files map[string][]byte) error {
	for path, data := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Exec runs the program in the release's directory. It may be in the middle of a package transaction at
// any moment, so cancelling ctx does not stop it; a deadline does.
func (r *Run) Exec(ctx context.Context, env []string, args ...string) (host.Output, error) {
	timeout := Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline).Round(time.Millisecond), time.Millisecond)
	}
	machine := r.program.tool.Host
	output, err := machine.Run(ctx, host.Command{
		Args: append([]string{r.program.path}, args...), Dir: r.Dir,
		Env:     slices.Concat([]string{"LC_ALL=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1", "KEDGE_ROOT=" + machine.Root()}, env),
		Timeout: timeout, MaxOutput: MaxOutput, Finish: true, Outside: true,
	})
	r.exitCode = max(output.Code, 0)
	if output.Truncated {
		return host.Output{Code: output.Code}, fmt.Errorf("%s printed more than the limit of %d MiB", r.program.path, MaxOutput>>20)
	}
	return output, err
}
