package cli

import (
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

// open creates nothing.
func (f *machineFlags) open() (*host.Host, *host.State, error) {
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
