package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/self"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
)

// agentFlags are the agent's settings.
type agentFlags struct {
	machine machineFlags
	fleet   fleetFlags
	config  agent.Config
	git     agent.GitSource
	// given are flags from outside the settings file that bear on its check.
	given map[string]string

	mode                                  string
	watch                                 bool
	sshKeyFile, knownHostsFile, tokenFile string
}

// gitOnlyFlags mean nothing to an enrolled agent.
var gitOnlyFlags = []string{
	"ref", "poll", "allowed-signers", "accept-commit", "git-ssh-key", "git-known-hosts", "git-token-file", "git-username",
	"host", "label", "values", "facts",
}

func agentCommand() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Keep this machine converged, from the control plane or from git",
		Long: `Keep this machine converged, from the control plane or from git.

Each flag can also be a variable, such as KEDGE_METRICS_LISTEN, or a key in ` + settingsFile + `.`,
		Example: `  kedge agent
  kedge agent --git https://git.example.com/fleet.git --ref main --allowed-signers /etc/kedge/signers`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.resolve(cmd)
			if err != nil {
				return err
			}
			machine, dir, err := f.machine.open()
			if err != nil {
				return err
			}
			defer machine.Close()
			order := state.GuardOrder{ConfirmTimeout: config.ConfirmTimeout, PassTimeout: config.PassTimeout}
			if service := self.Find(cmd.Context(), machine, dir, order); service != nil {
				config.Service = service
			}
			config.TrimMemory = true
			return lockedExit(agent.Run(cmd.Context(), config))
		},
	}
	f.register(cmd)
	useSettings(cmd)
	// The remote may come from outside the file, which may then hold the settings that go with one.
	readSettings := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if remote := cmp.Or(f.git.Remote.URL, os.Getenv("KEDGE_GIT")); remote != "" {
			f.given = map[string]string{"git": remote}
		}
		return readSettings(cmd, args)
	}
	return cmd
}

func (f *agentFlags) register(cmd *cobra.Command) {
	f.machine.register(cmd)
	f.machine.registerSecrets(cmd)
	f.registerPass(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&f.config.Interval, "interval", agent.DefaultInterval, "longest time between whole passes; the shortest is half of it")
	flags.BoolVar(&f.watch, "watch", true, "repair drift as it happens")
	flags.StringVar(&f.config.MetricsListen, "metrics-listen", "127.0.0.1:10056", "`address` for Prometheus, or none")
	flags.StringVar(&f.config.MetricsTextfile, "metrics-textfile", "", "also write the metrics to this `file`")

	flags.StringVar(&f.git.Remote.URL, "git", "", "follow this repository's `URL`, with no control plane")
	flags.StringVar(&f.git.Ref, "ref", "", "branch, tag or commit to follow (default: the remote's default branch)")
	flags.DurationVar(&f.git.Poll, "poll", agent.DefaultPoll, "longest time between two questions to the remote")
	flags.StringVar(&f.git.AllowedSigners, "allowed-signers", "", "take only revisions signed by an SSH key in this `file`")
	flags.StringVar(&f.git.Accept, "accept-commit", "", "take the commit with this full `id` although it does not descend from the last")
	flags.StringVar(&f.sshKeyFile, "git-ssh-key", "", "private key `file` for an SSH remote")
	flags.StringVar(&f.knownHostsFile, "git-known-hosts", "", "known_hosts `file` for an SSH remote")
	flags.StringVar(&f.tokenFile, "git-token-file", "", "`file` with the token for an HTTPS remote")
	flags.StringVar(&f.git.Remote.Username, "git-username", "", "user `name` that goes with that token")
	var donor cobra.Command
	f.fleet.register(&donor)
	for _, name := range []string{"host", "label", "values", "facts"} {
		flags.AddFlag(donor.Flag(name))
	}
}

// passSettings shape each pass, also that of enroll --wait.
var passSettings = []string{"mode", "pass-timeout", "confirm-timeout", "salt-call", "ansible-playbook"}

func (f *agentFlags) registerPass(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.mode, "mode", "enforce", "enforce, or observe to record drift and change nothing")
	flags.DurationVar(&f.config.PassTimeout, "pass-timeout", agent.DefaultPassTimeout, "time limit of one pass")
	flags.DurationVar(&f.config.ConfirmTimeout, "confirm-timeout", agent.DefaultConfirmTimeout, "undo new work after which the source does not answer for this long")
	flags.StringVar(&f.config.SaltCall, "salt-call", "", "`program` that applies Salt releases (default /usr/bin/salt-call)")
	flags.StringVar(&f.config.AnsiblePlaybook, "ansible-playbook", "", "`program` that applies Ansible releases (default: the one on the PATH)")
}

// check validates the flags that the command has. It reads no file.
func (f *agentFlags) check(cmd *cobra.Command) error {
	if listen := f.config.MetricsListen; listen != "" && !strings.EqualFold(listen, "none") {
		if _, _, err := net.SplitHostPort(listen); err != nil {
			return fmt.Errorf("--metrics-listen must be HOST:PORT or none, not %q", listen)
		}
	}
	if !strings.EqualFold(f.mode, "observe") && !strings.EqualFold(f.mode, "enforce") {
		return fmt.Errorf("--mode must be enforce or observe, not %q", f.mode)
	}
	for _, name := range []string{"interval", "pass-timeout", "confirm-timeout", "poll"} {
		if duration, err := cmd.Flags().GetDuration(name); err == nil && duration < 100*time.Millisecond {
			return fmt.Errorf("--%s must be at least 100ms, not %v", name, duration)
		}
	}
	if f.git.Remote.URL != "" {
		return f.git.Check()
	}
	for _, name := range gitOnlyFlags {
		if cmd.Flags().Changed(name) {
			return errors.New("--" + name + " needs --git")
		}
	}
	return nil
}

// resolve checks the flags, and reads the files that they name.
func (f *agentFlags) resolve(cmd *cobra.Command) (agent.Config, error) {
	config := f.config
	config.Root, config.StateDir, config.NoWatch = f.machine.root, f.machine.state, !f.watch
	config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	trusted := []string{f.machine.secrets, f.git.AllowedSigners, f.sshKeyFile, f.knownHostsFile, f.tokenFile, cmd.Flag("config").Value.String()}
	config.Protected = slices.DeleteFunc(trusted, func(path string) bool { return path == "" || path == settingsFile })
	config.CheckSettings = func(text []byte) error { return checkSettingsUnder(f.given, text) }
	config.Observe = strings.EqualFold(f.mode, "observe")
	if strings.EqualFold(config.MetricsListen, "none") {
		config.MetricsListen = ""
	}
	if err := f.check(cmd); err != nil || f.git.Remote.URL == "" {
		return config, err
	}

	target, targetErr := f.fleet.target()
	source := f.git
	source.Host, source.Labels, source.Values, source.Facts = target.Host, target.Labels, target.Values, target.Facts
	source.Secret = host.Secrets(f.machine.secrets)
	key, keyErr := readText(f.sshKeyFile)
	knownHosts, hostsErr := readText(f.knownHostsFile)
	token, tokenErr := readText(f.tokenFile)
	source.Remote.SSHKey, source.Remote.KnownHosts, source.Remote.Token = key, knownHosts, strings.TrimSpace(token)
	config.Git = &source
	return config, cmp.Or(targetErr, keyErr, hostsErr, tokenErr)
}
