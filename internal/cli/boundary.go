package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/boundary"
	"kedge/internal/boundary/plain"
	"kedge/internal/boundary/provisioning"
	"kedge/internal/boundary/repository"
	"kedge/internal/boundary/source"
	"kedge/internal/terminal"
)

type boundaryFlags struct {
	fleetFlags
	provisioning, varFiles            []string
	config, inventory, changes, baked string
	machines                          int
	interval                          time.Duration
}

func boundaryCommand() *cobra.Command {
	var f boundaryFlags
	cmd := &cobra.Command{
		Use:   "boundary --provisioning PATH... [--repo DIR | --config FILE]",
		Short: "Find what both provisioning and configuration write, and what neither does",
		Long: `Compare what creates the machines (Terraform, OpenTofu, cloud-init) with what configures them.
It shows the settings that both write, which value wins after a rebuild, and what nobody owns.
It only reads files. Without --host it audits every host of the repository.

The exit code is 2 if there is a conflict or a gap.`,
		Example: `  kedge boundary --provisioning terraform/ --repo fleet
  kedge boundary --provisioning user-data.yaml --provisioning terraform.tfstate --repo fleet --host web-001
  kedge boundary --provisioning provisioning.infra --config config.record \
      --inventory inventory.txt --changes changes.txt --machines 14 --interval 30m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not turn a part of the audit off.
			for _, name := range []string{"config", "inventory", "changes", "baked"} {
				if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty", name)
				}
			}
			input, err := f.input()
			if err != nil {
				return err
			}
			report := boundary.Audit(input)
			switch {
			case f.json && len(report.Overlap) > 10_000:
				// Nobody reads this much, and indenting it would take longer than the audit.
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			case f.json:
				err = terminal.JSON(cmd.OutOrStdout(), report)
			default:
				err = printAudit(cmd.OutOrStdout(), report, f.changes != "")
			}
			if err == nil && report.Failed() {
				return terminal.Exit{Code: terminal.ExitDifferences}
			}
			return err
		},
	}
	f.registerForAllHosts(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.provisioning, "provisioning", nil, "the `PATH` of user-data, .tf files, a state, a plan in JSON or a record in blocks (repeatable)")
	flags.StringArrayVar(&f.varFiles, "var-file", nil, "a `FILE` of values for the Terraform variables (repeatable)")
	flags.StringVar(&f.config, "config", "", "a `FILE` with a configuration record in lines, in place of a repository")
	flags.StringVar(&f.inventory, "inventory", "", "a `FILE` with an item and its layer on each line, for finding gaps")
	flags.StringVar(&f.changes, "changes", "", "a `FILE` with a changed item on each line, for counting rebuilds")
	flags.StringVar(&f.baked, "baked", "", "a `REGEX` for the items that an image would carry (default: packages, services and the timezone)")
	flags.IntVar(&f.machines, "machines", 1, "how many machines the configuration is written to")
	flags.DurationVar(&f.interval, "interval", 30*time.Minute, "the longest time between the agent's passes")
	for _, name := range []string{"repo", "host", "values", "facts", "label"} {
		cmd.MarkFlagsMutuallyExclusive("config", name)
	}
	return cmd
}

func (f *boundaryFlags) input() (in boundary.Input, err error) {
	in = boundary.Input{Machines: f.machines, Interval: f.interval, Baked: boundary.BakedByDefault}
	switch {
	case len(f.provisioning) == 0:
		return in, errors.New("name what creates the machines with --provisioning")
	case f.machines < 1 || f.interval <= 0:
		return in, errors.New("--machines and --interval must be above zero")
	case f.machines > 1 && f.config == "" && f.host == "":
		return in, errors.New("--machines needs --host: without one, each host of the repository is already counted")
	case f.baked != "":
		pattern, err := regexp.Compile(f.baked)
		if err != nil {
			return in, fmt.Errorf("cannot use --baked: %w", err)
		}
		in.Baked = pattern.MatchString
	}
	var problems [4]error
	var reading sync.WaitGroup
	reading.Go(func() { in.Provisioning, problems[0] = provisioning.Read(f.provisioning, f.varFiles) })
	if f.config != "" {
		in.Config, problems[1] = readRecord(f.config, plain.Lines)
	} else {
		in.Config, in.OtherHosts, problems[1] = f.readRepository()
	}
	in.Inventory, problems[2] = readRecord(f.inventory, plain.Inventory)
	in.Changes, problems[3] = readRecord(f.changes, plain.Changes)
	reading.Wait()
	return in, errors.Join(problems[:]...)
}

// readRecord parses a file, and returns the zero value when none is named.
func readRecord[T any](file string, parse func(file, data string) (T, error)) (record T, err error) {
	if file == "" {
		return record, nil
	}
	data, err := source.Read(file)
	if err != nil {
		return record, err
	}
	return parse(file, data)
}

func (f *boundaryFlags) readRepository() (record boundary.Record, otherHosts []string, err error) {
	repo, err := f.repo.Load()
	if err != nil {
		return record, nil, err
	}
	target, err := f.data()
	if err != nil {
		return record, nil, err
	}
	hosts := repo.Hosts()
	if f.host != "" {
		hosts, otherHosts = []string{f.host}, slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return host == f.host })
	}
	if len(hosts) == 0 {
		return record, nil, errors.New("the repository declares no host: name one with --host, and its labels with --label")
	}
	record, err = repository.Read(repo, string(f.repo), target, hosts)
	return record, otherHosts, f.repo.Explain(err)
}
