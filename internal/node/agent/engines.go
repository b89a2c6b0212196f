package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/ansible"
	"kedge/internal/node/engine/native"
	"kedge/internal/node/engine/salt"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

func builtInEngines(machine *host.Host, dir *host.State, config Config) map[protocol.Engine]engine.Engine {
	own := native.New(machine, dir, config.Protected...)
	own.CheckSettings = config.CheckSettings
	return map[protocol.Engine]engine.Engine{
		protocol.EngineNative:  own,
		protocol.EngineSalt:    salt.New(machine, dir, config.SaltCall),
		protocol.EngineAnsible: ansible.New(machine, dir, config.AnsiblePlaybook),
	}
}

// load prepares work, to follow previous if that is set.
// The program is nil after an error, and when the pass says why it cannot run here.
func (a *agent) load(ctx context.Context, work, previous *protocol.Work) (engine.Program, protocol.Pass, error) {
	input := engine.Input{
		Dir: a.releases.path(work.Artifact.SHA256), Host: work.Hostname, Enrolled: a.Git == nil,
		Labels: work.Labels, Values: work.Values, Facts: work.Facts, Previous: previous,
		KnownSecrets: a.knownSecrets(work), SecretValues: work.SecretValues,
		Secret: func(name string) (string, error) {
			if secret, sent := work.Secrets[name]; sent {
				return secret, nil
			}
			return "", fmt.Errorf("the control plane has sent no secret %s", name)
		},
	}
	if a.Git != nil && a.Git.Secret != nil {
		input.Secret = a.Git.Secret
	}
	var program engine.Program
	failed, err := a.call(ctx, work, "load", func() (_ protocol.Pass, err error) {
		if chosen := a.Engines[work.Artifact.Engine]; chosen != nil {
			program, err = chosen.Load(ctx, input)
		} else {
			err = fmt.Errorf("this agent has no %q engine", work.Artifact.Engine)
		}
		return protocol.Pass{}, err
	})
	if err != nil || failed.Outcome == protocol.OutcomeFailed {
		return nil, failed, err
	}
	return program, failed, nil
}

// run makes a pass that leaves paused resources alone. See call for its error.
func (a *agent) run(ctx context.Context, work *protocol.Work, program engine.Program, options engine.Options) (protocol.Pass, error) {
	if _, watchable := program.(engine.Watchable); watchable {
		leave := a.pauses.Leave()
		maps.Copy(leave, options.Leave)
		options.Leave = leave
	} else if len(a.pauses.Resources) > 0 {
		a.Log.Warn("paused resources belong to the native engine, which this release does not use", "release", work.Artifact.Version)
	}
	options.Revert = a.state.KeepsPackages(work)
	return a.call(ctx, work, "engine", func() (protocol.Pass, error) {
		if err := ctx.Err(); err != nil {
			return protocol.Pass{}, err
		}
		return program.Run(ctx, options)
	})
}

// knownSecrets includes those of other work, since a diff shows the secret that a rotation replaces.
func (a *agent) knownSecrets(work *protocol.Work) []string {
	var secrets []string
	for _, known := range append(a.state.Works(), work) {
		secrets = slices.AppendSeq(secrets, maps.Values(known.Secrets))
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

func (a *agent) redactor(work *protocol.Work) *values.Redactor {
	return values.NewRedactor(a.knownSecrets(work)...)
}
