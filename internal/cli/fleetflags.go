package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/cli/input"
	"kedge/internal/fleet"
)

// fleetFlags choose a repository and a host, and stand in for the control plane.
type fleetFlags struct {
	repo          input.Repo
	host          string
	values, facts string
	labels        []string
	json          bool
}

func (f *fleetFlags) register(command *cobra.Command) {
	flags := command.Flags()
	addRepoFlag(command, &f.repo)
	flags.StringVar(&f.host, "host", "", "the `NAME` of the host (default: this machine's)")
	flags.StringVar(&f.values, "values", "", "a YAML or JSON `FILE` of values, which go over the layers' own")
	flags.StringVar(&f.facts, "facts", "", "a YAML or JSON `FILE` of facts")
	flags.StringArrayVar(&f.labels, "label", nil, "a label as `KEY=VALUE`, which goes over the Host document's (repeatable)")
	flags.BoolVar(&f.json, "json", false, "print JSON")
}

// registerForAllHosts is register for a command that by default looks at every host.
func (f *fleetFlags) registerForAllHosts(command *cobra.Command) {
	f.register(command)
	command.Flags().Lookup("host").Usage = "look at only the host of this `NAME`"
}

// target is the host that the flags name, or else this machine.
func (f *fleetFlags) target() (fleet.Target, error) {
	target, err := f.data()
	if err == nil && target.Host == "" {
		if target.Host, err = os.Hostname(); err != nil {
			err = fmt.Errorf("cannot find this machine's name: %w", err)
		}
	}
	return target, err
}

// data is target without a default for the host.
func (f *fleetFlags) data() (target fleet.Target, err error) {
	target = fleet.Target{Host: f.host, Labels: map[string]string{}}
	for _, label := range f.labels {
		key, value, found := strings.Cut(label, "=")
		if !found || key == "" {
			return target, fmt.Errorf("cannot use --label %q: write KEY=VALUE", label)
		}
		target.Labels[key] = value
	}
	if target.Values, err = input.Mapping(f.values); err != nil {
		return target, fmt.Errorf("cannot read the values: %w", err)
	}
	if target.Facts, err = input.Mapping(f.facts); err != nil {
		return target, fmt.Errorf("cannot read the facts: %w", err)
	}
	return target, nil
}

func (f *fleetFlags) inspect() (*fleet.Inspection, error) {
	repository, err := f.repo.Load()
	if err != nil {
		return nil, err
	}
	target, err := f.target()
	if err != nil {
		return nil, err
	}
	inspection, err := repository.Inspect(target)
	return inspection, f.repo.Explain(err)
}

func addRepoFlag(command *cobra.Command, repo *input.Repo) {
	command.Flags().StringVar((*string)(repo), "repo", ".", "the `DIR` of the fleet repository")
}
