package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

const enrollTokenVariable = "KEDGE_ENROLL_TOKEN"

type enrollFlags struct {
	storeFlags
	agent       agentFlags
	enrollment  agent.Enrollment
	tokenFile   string
	wait, reset bool
	timeout     time.Duration
}

func enrollCommand() *cobra.Command {
	var f enrollFlags
	cmd := &cobra.Command{
		Use:   "enroll",
		Short: "Join this machine to a control plane",
		Long: `Make a key, trade an enrolment token for its certificate, and store both in the state directory.

The token names the server's CA, so it is sent to no other server. Other users can see a command line:
prefer --token-file or ` + enrollTokenVariable + ` for a token that can be used more than once.`,
		Example: `  kedge enroll --server https://kedge.example.com:8443 --token-file /run/kedge-token --wait
  kedge enroll --reset    # before saving a machine as an image`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.reset {
				return lockedExit(f.forget(cmd))
			}
			return lockedExit(f.enroll(cmd))
		},
	}
	f.machineFlags.register(cmd)
	f.agent.registerPass(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.enrollment.Server, "server", "", "the control plane's `URL`")
	flags.StringVar(&f.enrollment.Token, "token", "", "an enrolment token (default $"+enrollTokenVariable+")")
	flags.StringVar(&f.tokenFile, "token-file", "", "read the token from this `file`")
	flags.StringVar(&f.enrollment.Hostname, "hostname", "", "the machine's `name` in the fleet (default: its hostname)")
	flags.BoolVar(&f.enrollment.Replace, "force", false, "replace the identity that the machine has")
	flags.BoolVar(&f.wait, "wait", false, "also converge once, and fail if that fails")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Minute, "how long --wait may take")
	flags.BoolVar(&f.reset, "reset", false, "erase the identity, and the releases and secrets that came with it")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file", "reset")
	cmd.MarkFlagsMutuallyExclusive("server", "reset")
	useSettings(cmd, append([]string{"root", "state"}, passSettings...)...)
	return cmd
}

func (f *enrollFlags) forget(cmd *cobra.Command) error {
	_, dir, err := f.openStore()
	if err == nil {
		err = agent.Reset(agent.Config{Root: f.root, StateDir: dir.Path()})
	}
	if err != nil {
		return fmt.Errorf("cannot reset: %w", err)
	}
	return f.print(cmd, map[string]bool{"enrolled": false}, "Erased the identity and the agent's work. What Kedge has set up on the machine stays.")
}

func (f *enrollFlags) enroll(cmd *cobra.Command) error {
	f.agent.machine = f.machineFlags
	config, err := f.agent.resolve(cmd)
	if err != nil {
		return err
	}
	fromFile, err := readText(f.tokenFile)
	if err != nil {
		return fmt.Errorf("cannot read the token: %w", err)
	}
	enrollment := f.enrollment
	enrollment.Token = strings.TrimSpace(cmp.Or(enrollment.Token, fromFile, os.Getenv(enrollTokenVariable)))
	if enrollment.Server == "" || enrollment.Token == "" {
		return errors.New("enrolling needs --server, and a token from --token, --token-file or " + enrollTokenVariable)
	}
	if enrollment.Hostname == "" {
		if enrollment.Hostname, err = os.Hostname(); err != nil {
			return fmt.Errorf("cannot find the hostname, so give --hostname: %w", err)
		}
	}
	joined, err := agent.Enroll(cmd.Context(), config, enrollment)
	if err != nil {
		return err
	}

	result := struct {
		state.Enrollment
		Pass *protocol.Pass `json:"pass,omitempty"`
	}{Enrollment: joined}
	text := fmt.Sprintf("Enrolled with %s as %s (%s).", joined.Server, joined.Hostname, joined.MachineUUID)
	if !f.wait {
		return f.print(cmd, result, text+" Start `kedge agent` to converge.")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	pass, err := agent.Once(ctx, config)
	if err != nil {
		return errors.Join(f.print(cmd, result, text), err)
	}
	result.Pass = &pass
	if err := f.print(cmd, result, text+" The first pass left it "+string(pass.HostState)+"."); err != nil || pass.Outcome != protocol.OutcomeFailed {
		return err
	}
	return terminal.Exit{Code: terminal.ExitFailed}
}
