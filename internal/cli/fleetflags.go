package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/fleet/dirfs"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/terminal"
)

// fleetFlags choose a repository and a host, and stand in for the control plane.
type fleetFlags struct {
	repo, host    string
	values, facts string
	labels        []string
	json          bool
}

func (f *fleetFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.repo, "repo", ".", "the `DIR` of the fleet repository")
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

func (f *fleetFlags) open() (fs.FS, error) {
	// A command that reads a repository is over too soon to gain from collecting its garbage early.
	debug.SetGCPercent(300)
	info, err := os.Stat(f.repo)
	if err != nil {
		return nil, fmt.Errorf("cannot read the repository: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("cannot read the repository: %s is not a directory", f.repo)
	}
	return dirfs.New(f.repo), nil
}

func (f *fleetFlags) load() (*fleet.Repository, error) {
	tree, err := f.open()
	if err != nil {
		return nil, err
	}
	repository, err := fleet.Load(tree)
	return repository, f.explainError(err)
}

// explainError puts a repository's problems under a heading, with paths that open from here.
func (f *fleetFlags) explainError(err error) error {
	if errors.Is(err, fleet.ErrNoFleet) {
		return fmt.Errorf("cannot read the repository %s: %w (name another with --repo, or start one with kedge init)", f.repo, err)
	}
	if problems, are := errors.AsType[fleet.Problems](err); are {
		return fmt.Errorf("the repository has %s:\n%w", terminal.Count(len(problems), "error"), f.fromHere(problems))
	}
	return err
}

func (f *fleetFlags) fromHere(problems fleet.Problems) fleet.Problems {
	moved := append(fleet.Problems{}, problems...)
	for i := range moved {
		if moved[i].File != "" {
			moved[i].File = filepath.Join(f.repo, moved[i].File)
		}
	}
	return moved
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
	if target.Values, err = readMapping(f.values); err != nil {
		return target, fmt.Errorf("cannot read the values: %w", err)
	}
	if target.Facts, err = readMapping(f.facts); err != nil {
		return target, fmt.Errorf("cannot read the facts: %w", err)
	}
	return target, nil
}

// readMapping returns nil only if there is no file name.
func readMapping(name string) (map[string]any, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, yamldoc.MaxSize+1))
	if err != nil {
		return nil, err
	}
	mapping, err := yamldoc.Mapping(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return mapping, nil
}

func (f *fleetFlags) inspect() (*fleet.Inspection, error) {
	repository, err := f.load()
	if err != nil {
		return nil, err
	}
	target, err := f.target()
	if err != nil {
		return nil, err
	}
	inspection, err := repository.Inspect(target)
	return inspection, f.explainError(err)
}
