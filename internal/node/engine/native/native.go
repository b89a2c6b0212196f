// Package native is Kedge's own engine: it resolves a fleet repository for one host and converges it.
package native

import (
	"context"
	"maps"
	"slices"

	"kedge/internal/fleet"
	"kedge/internal/fleet/dirfs"
	"kedge/internal/manifest"
	"kedge/internal/node/converge"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

// Engine loads fleet repositories for one machine.
type Engine struct {
	host    *host.Host
	machine *converge.Machine
}

// New changes nothing. No resource may change the state directory, /etc/kedge, or the real paths in
// protected, such as a file of allowed signers.
func New(h *host.Host, state *host.State, protected ...string) *Engine {
	return &Engine{host: h, machine: converge.New(h, state, Kinds(), protected...)}
}

// Load implements engine.Engine. Its Program is an engine.Watchable.
func (e *Engine) Load(_ context.Context, input engine.Input) (engine.Program, error) {
	desired, secrets, err := e.resolve(input)
	redactor := values.NewRedactor(secrets...)
	if err != nil {
		return nil, redactor.Error(err)
	}
	ordered, err := e.machine.Load(desired)
	if err != nil {
		return nil, redactor.Error(err)
	}
	return program{Program: ordered, redactor: redactor}, nil
}

// resolve also returns every secret that it has seen, with or without an error.
func (e *Engine) resolve(input engine.Input) (*manifest.Manifest, []string, error) {
	secrets := slices.Clone(input.KnownSecrets)
	repository, err := fleet.Load(dirfs.New(input.Dir))
	if err != nil {
		return nil, secrets, err
	}
	target := fleet.Target{
		Host: input.Host, Enrolled: input.Enrolled, Labels: input.Labels,
		Values: input.Values, Facts: e.host.Facts(), KnownSecrets: input.KnownSecrets,
	}
	maps.Copy(target.Facts, input.Facts)
	if input.Secret != nil {
		target.Secret = func(name string) (string, error) {
			value, err := input.Secret(name)
			if err == nil {
				secrets = append(secrets, value)
			}
			return value, err
		}
	}
	desired, err := repository.Resolve(target)
	return desired, secrets, err
}

type program struct {
	*converge.Program
	redactor *values.Redactor
}

func (p program) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	pass, err := p.Program.Run(ctx, options)
	p.redactor.Units(pass.Resources)
	return pass, p.redactor.Error(err)
}
