package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/terminal"
)

// storeFlags find the agent's state the way that the agent does.
type storeFlags struct {
	machineFlags
	json bool
}

func (f *storeFlags) register(cmd *cobra.Command) {
	f.machineFlags.register(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
	useSettings(cmd, "root", "state")
}

// openStore refuses to answer for, or to pause, an empty state directory in place of root's.
func (f *storeFlags) openStore() (state.Store, *host.State, error) {
	machine, dir, err := f.open()
	if err != nil {
		return state.Store{}, nil, err
	}
	defer machine.Close()
	_, missing := os.Stat(dir.Path())
	if f.state == "" && missing != nil && machine.Live() && !machine.Privileged() && machine.Exists(host.SystemStateDir) {
		return state.Store{}, nil, errors.New("this machine's state is in " + host.SystemStateDir + ", which only root can read: use sudo")
	}
	return state.In(dir), dir, nil
}

// print writes result as JSON, or else text for people.
func (f *storeFlags) print(cmd *cobra.Command, result any, text string) error {
	if f.json {
		return terminal.JSON(cmd.OutOrStdout(), result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), terminal.Text(text))
	return err
}

// readText reads a small file as an editor may have saved it. No path gives no text.
func readText(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(data), err
}

// lockedExit gives the error of a second agent the exit code of a held lock.
func lockedExit(err error) error {
	if errors.Is(err, state.ErrClaimed) {
		return terminal.Exit{Code: terminal.ExitLocked, Err: err}
	}
	return err
}
