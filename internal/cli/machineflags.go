package cli

import (
	"syscall"

	"github.com/spf13/cobra"

	"kedge/internal/node/host"
)

// machineFlags name the machine that a command acts on.
type machineFlags struct {
	root, state, secrets string
}

func (f *machineFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.root, "root", "/", "manage this `directory` as if it were /")
	cmd.Flags().StringVar(&f.state, "state", "", "state `directory` (default "+host.SystemStateDir+" in the root; without privilege, the XDG state directory)")
}

func (f *machineFlags) registerSecrets(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.secrets, "secrets", host.SecretsDir, "`directory` with one file for each secret")
}

// open creates nothing. It sets the umask that commands inherit, so that what they make does not depend
// on the shell that Kedge was started from.
func (f *machineFlags) open() (*host.Host, *host.State, error) {
	syscall.Umask(0o022)
	machine, err := host.Open(f.root)
	if err != nil {
		return nil, nil, err
	}
	dir := f.state
	if dir == "" {
		if dir, err = machine.DefaultStateDir(); err != nil {
			return nil, nil, err
		}
	}
	state, err := host.OpenState(dir)
	return machine, state, err
}
