package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/internal/cli/operator"
	"kedge/internal/client"
	"kedge/internal/fleet"
	"kedge/internal/fleet/template"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
	"kedge/internal/values"
)

// validateIn checks a checkout against what the server has stored for an environment: for all of its machines, or
// only for host. Remarks go to notes.
func validateIn(ctx context.Context, slug string, tree fs.FS, host string, notes io.Writer) (*fleet.Report, error) {
	if slug == "" {
		return nil, errors.New("--env is empty")
	}
	api, err := operator.Connect()
	if err != nil {
		return nil, err
	}
	defer api.Close()
	stored, err := fetchEnvironment(ctx, api, slug)
	if err != nil {
		return nil, err
	}
	for _, change := range stored.halted {
		fmt.Fprintf(notes, "Change %d is halted, so machines may not have the values that this checks against.\n", change.Number)
	}
	var targets []fleet.Target
	for _, m := range stored.machines {
		if m.RingSlug != "" && !m.Retired && (host == "" || strings.EqualFold(m.Hostname, host)) {
			targets = append(targets, stored.machineTarget(m))
		}
	}
	switch {
	case targets != nil:
		return fleet.ValidateMachines(tree, targets), nil
	case host != "":
		return nil, fmt.Errorf("the environment %s has no machine %q that is in a ring", slug, host)
	}
	fmt.Fprintf(notes, "No machine is placed in %s, so this checks the repository's hosts with the account's and the environment's values.\n", terminal.Line(slug))
	target := stored.target(stored.layers(protocol.Machine{}))
	target.Labels = map[string]string{"environment": stored.environment.Slug}
	return fleet.Validate(tree, target), nil
}

// storedEnvironment is all that a read token can learn of what an environment's machines are to be given.
type storedEnvironment struct {
	account     protocol.Account
	environment protocol.Environment
	rings       []protocol.Ring
	// roles are in the order in which they merge.
	roles     []protocol.Role
	machines  []protocol.Machine
	halted    []protocol.Change
	secrets   map[string]bool
	variables map[string]string
}

func fetchEnvironment(ctx context.Context, api *client.API, key string) (*storedEnvironment, error) {
	environment, err := client.Get[protocol.Environment](ctx, api, client.Item(protocol.PathEnvironments, key))
	if err != nil {
		return nil, err
	}
	s := &storedEnvironment{environment: environment, secrets: map[string]bool{}, variables: map[string]string{}}
	var secrets []protocol.Secret
	var variables []protocol.Variable
	var group errgroup.Group
	group.Go(fetchInto(ctx, api, protocol.PathAccount, &s.account))
	group.Go(fetchInto(ctx, api, protocol.PathRings, &s.rings))
	group.Go(fetchInto(ctx, api, protocol.PathRoles, &s.roles))
	group.Go(fetchInto(ctx, api, protocol.PathSecrets, &secrets))
	group.Go(fetchInto(ctx, api, protocol.PathVariables, &variables))
	group.Go(fetchInto(ctx, api, protocol.PathChanges+"?status="+string(protocol.ChangeHalted), &s.halted))
	group.Go(fetchInto(ctx, api, protocol.PathMachines+"?environment_slug="+url.QueryEscape(environment.Slug), &s.machines))
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(s.roles, func(a, b protocol.Role) int {
		return cmp.Or(cmp.Compare(a.MergePriority, b.MergePriority), strings.Compare(a.Name, b.Name))
	})
	for _, secret := range secrets {
		s.secrets[secret.Name] = !secret.NoDefault || slices.Contains(secret.Environments, environment.Slug)
	}
	for _, variable := range variables {
		s.variables[variable.Name] = variable.Value
	}
	return s, nil
}

func fetchInto[T any](ctx context.Context, api *client.API, path string, answer *T) func() error {
	return func() (err error) {
		*answer, err = client.Get[T](ctx, api, path)
		return err
	}
}

// layers are a machine's, lowest first.
func (s *storedEnvironment) layers(m protocol.Machine) []values.Layer {
	layers := []values.Layer{{Values: s.account.ConfigValues}, {Values: s.environment.ConfigValues}}
	for _, ring := range s.rings {
		if ring.Slug == m.RingSlug {
			layers = append(layers, values.Layer{Values: ring.ConfigValues})
		}
	}
	for _, role := range s.roles {
		if slices.Contains(m.RoleNames, role.Name) {
			layers = append(layers, values.Layer{Values: role.ConfigValues})
		}
	}
	return append(layers, values.Layer{Values: m.ConfigValues})
}

func (s *storedEnvironment) machineTarget(m protocol.Machine) fleet.Target {
	target := s.target(s.layers(m))
	target.Host, target.Enrolled = m.Hostname, true
	target.Labels, target.Facts = m.NativeLabels(m.RingSlug), m.Facts(s.account.Name, m.UUID, m.RingSlug)
	return target
}

// target has the merged values. A text that holds a secret is unknown there, since any stand-in could fail a check
// that the secret passes.
func (s *storedEnvironment) target(layers []values.Layer) fleet.Target {
	target := fleet.Target{HasSecret: func(name string) bool { return s.secrets[name] }}
	merged := values.Merge(values.ListMerge(s.account.ConfigListMerge), layers...)
	target.Values = values.MapStrings(merged, func(text string) any {
		var unknown string
		// The server has refused malformed references.
		expanded, _ := values.Expand(map[string]any{"": text}, func(ref values.Reference) (string, bool) {
			value, defined := s.variables[ref.Name]
			if ref.Kind == values.Secret {
				defined = s.secrets[ref.Name]
			}
			if !defined {
				target.Undefined = append(target.Undefined, ref)
			}
			if !defined || ref.Kind == values.Secret {
				unknown = ref.String()
			}
			return value, true
		})
		if unknown != "" {
			return template.Unknown{Key: unknown}
		}
		return expanded[""]
	}).(map[string]any)
	return target
}
