// Package native is Kedge's own engine: it resolves a fleet repository for one host and converges it.
package native

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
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
	// CheckSettings judges the text of the agent's settings file. While it is nil, no resource may manage that file.
	CheckSettings func(text []byte) error
}

// New changes nothing. No resource may change the state directory, /etc/kedge, or the real paths in
// protected, such as a file of allowed signers.
func New(h *host.Host, state *host.State, protected ...string) *Engine {
	return &Engine{host: h, machine: converge.New(h, state, Kinds(), protected...)}
}

// Load implements engine.Engine. Its Program is an engine.Watchable and an engine.Probationer.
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
	ordered.Data, ordered.CheckSettings = e.dataOf(input), e.CheckSettings
	return program{Program: ordered, redactor: redactor}, nil
}

func (e *Engine) dataOf(input engine.Input) converge.Data {
	// Maps are written in the order of their keys, and an empty one as none is.
	text, _ := json.Marshal(struct { // they came from JSON or YAML
		Host          string
		Labels        map[string]string `json:",omitempty"`
		Values, Facts protocol.Values   `json:",omitempty"`
	}{input.Host, input.Labels, input.Values, input.Facts})
	data := converge.Data{ID: fmt.Sprintf("%x", sha256.Sum256(text))}
	if previous := input.Previous; previous != nil {
		data.Earlier = func() *manifest.Manifest {
			input := input
			input.Host, input.Labels, input.Values, input.Facts = previous.Hostname, previous.Labels, previous.Values, previous.Facts
			input.SecretValues = previous.SecretValues
			earlier, _, _ := e.resolve(input) // the release may need the new data
			return earlier
		}
	}
	return data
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
		Values: input.Values, Facts: e.host.Facts(), KnownSecrets: input.KnownSecrets, SecretValues: input.SecretValues,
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
	if err == nil {
		secrets = append(secrets, desired.Computed...)
	}
	return desired, secrets, err
}

type program struct {
	*converge.Program
	redactor *values.Redactor
}

func (p program) Run(ctx context.Context, options engine.Options) (protocol.Pass, error) {
	pass, err := p.Program.Run(ctx, options)
	p.redactor.Texts(pass.Resources)
	p.redactor.Remarks(&pass)
	return pass, p.redactor.Error(err)
}

func (p program) Alters(earlier engine.Program, refs []string) []string {
	if own, is := earlier.(program); is {
		return p.Program.Alters(own.Program, refs)
	}
	return p.Program.Alters(&converge.Program{}, refs)
}
