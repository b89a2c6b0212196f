package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/fleet/suggest"
	"kedge/internal/manifest"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func pauseCommand() *cobra.Command {
	var (
		f         storeFlags
		pause     state.Pause
		duration  time.Duration
		resources []string
	)
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop all passes on this machine, or leave one resource alone",
		Long: `Stop all passes on this machine, or leave one resource alone. A pause holds across restarts.

The command returns once no pass is running, so an edit made after it stays.`,
		Example: `  kedge pause --for 1h --reason "debugging the proxy"
  kedge pause --resource 'File[nginx-config]'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("for") && duration <= 0 {
				return fmt.Errorf("--for must be longer than 0, not %v", duration)
			}
			store, dir, err := f.openStore()
			if err != nil {
				return err
			}
			refs, err := managedRefs(store, resources)
			if err != nil {
				return err
			}
			if pause.Since = time.Now(); duration > 0 {
				pause.Until = pause.Since.Add(duration)
			}
			err = store.EditLocalPauses(pause.Since, func(pauses *state.LocalPauses) error {
				for _, ref := range refs {
					pauses.Resources[ref] = pause
				}
				if len(refs) == 0 {
					pauses.Machine = &pause
				}
				return nil
			})
			if err != nil {
				return fmt.Errorf("cannot pause: %w", err)
			}
			if err := awaitNoPass(cmd, dir); err != nil {
				return fmt.Errorf("the pause is set, but a pass may still be running: %w", err)
			}
			if !store.Claimed() {
				cmd.PrintErrln("kedge: no agent is running with the state directory", terminal.Line(dir.Path())+"; one with another --state is not paused")
			}
			return f.printPauses(cmd, store)
		},
	}
	f.register(cmd)
	cmd.Flags().DurationVar(&duration, "for", 0, "end the pause by itself after this long")
	cmd.Flags().StringVar(&pause.Reason, "reason", "", "why, for whoever finds the pause")
	cmd.Flags().StringArrayVar(&resources, "resource", nil, "pause only this `Type[name]`, which may be the use of a module; repeatable")
	return cmd
}

func unpauseCommand() *cobra.Command {
	var (
		f         storeFlags
		resources []string
	)
	cmd := &cobra.Command{
		Use:   "unpause",
		Short: "Lift this machine's own pauses, and retry a release that the agent has given up on",
		Example: `  kedge unpause
  kedge unpause --resource 'File[nginx-config]'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, _, err := f.openStore()
			if err != nil {
				return err
			}
			if err := store.EditLocalPauses(time.Now(), func(pauses *state.LocalPauses) error { return lift(pauses, resources) }); err != nil {
				return fmt.Errorf("cannot unpause: %w", err)
			}
			return f.printPauses(cmd, store)
		},
	}
	f.register(cmd)
	cmd.Flags().StringArrayVar(&resources, "resource", nil, "unpause only this `Type[name]`; repeatable")
	return cmd
}

// lift ends one level of pause at a time, so that unpausing a machine does not undo somebody's work on a resource.
func lift(pauses *state.LocalPauses, resources []string) error {
	for _, text := range resources {
		ref, err := manifest.ParseRef(text)
		if err != nil {
			return err
		}
		paused := covered(ref, slices.Collect(maps.Keys(pauses.Resources)))
		if paused == nil {
			return fmt.Errorf("%s is not paused%s", ref, suggest.Hint(ref.String(), maps.Keys(pauses.Resources)))
		}
		for _, key := range paused {
			delete(pauses.Resources, key)
		}
	}
	if len(resources) == 0 {
		if pauses.Machine == nil {
			clear(pauses.Resources)
		}
		pauses.Machine = nil
		pauses.Unpauses++
	}
	return nil
}

// managedRefs refuses a resource whose pause would protect nothing.
func managedRefs(store state.Store, resources []string) ([]string, error) {
	if len(resources) == 0 {
		return nil, nil
	}
	status, err := store.Status(time.Now())
	if err != nil {
		return nil, err
	}
	if release := status.Release; release != nil && release.Engine != protocol.EngineNative {
		return nil, fmt.Errorf("the %s engine cannot leave one resource alone: pause the whole machine", release.Engine)
	}
	var managed, refs []string
	if status.LastPass != nil && status.LastPass.Digest != "" {
		for _, unit := range status.LastPass.Resources {
			managed = append(managed, unit.Ref)
		}
	}
	for _, text := range resources {
		ref, err := manifest.ParseRef(text)
		if err != nil {
			return nil, err
		}
		found := covered(ref, managed)
		switch {
		case found != nil:
			refs = append(refs, found...)
		case managed != nil:
			return nil, fmt.Errorf("this machine has no resource %s%s", ref, nearMiss(ref, managed))
		case ref.Type.Definition() == nil:
			return nil, fmt.Errorf("%s is no type of resource, and no pass has shown a module of that name", ref.Type)
		default:
			refs = append(refs, ref.String())
		}
	}
	return refs, nil
}

// covered lists those of the references that are ref, or lie in the use of a module that it names.
func covered(ref manifest.Ref, refs []string) (found []string) {
	for _, text := range refs {
		if other, err := manifest.ParseRef(text); err == nil && ref.Covers(other) {
			found = append(found, text)
		}
	}
	return found
}

// nearMiss also finds a resource in another use: one that several share goes by the reference of the first.
func nearMiss(ref manifest.Ref, refs []string) string {
	for _, text := range refs {
		if other, err := manifest.ParseRef(text); err == nil && other.Type == ref.Type && other.Name == ref.Name {
			return "; did you mean " + text + "?"
		}
	}
	return suggest.Hint(ref.String(), slices.Values(refs))
}

func awaitNoPass(cmd *cobra.Command, dir *host.State) error {
	const recheck, patience = 20 * time.Millisecond, 25
	for tries := 0; ; tries++ {
		unlock, err := dir.Lock()
		if err == nil {
			unlock()
		}
		if !errors.Is(err, host.ErrLocked) {
			return err
		}
		if tries == patience {
			cmd.PrintErrln("Waiting for the pass that is running.")
		}
		select {
		case <-time.After(recheck):
		case <-cmd.Context().Done():
			return cmd.Context().Err()
		}
	}
}

func (f *storeFlags) printPauses(cmd *cobra.Command, store state.Store) error {
	status, err := store.Status(time.Now())
	if err != nil {
		return err
	}
	lines := describePauses(status)
	if len(lines) == 0 {
		lines = []string{"nothing is paused now"}
	}
	return f.print(cmd, status.Pauses, strings.Join(lines, "\n"))
}

func describePauses(status state.Status) []string {
	var lines []string
	if pause := status.Pauses.Server; pause != nil {
		lines = append(lines, pause.Describe("paused by the control plane"))
	}
	if pause := status.Pauses.Machine; pause != nil {
		lines = append(lines, pause.Describe("paused on this machine"))
	}
	for _, ref := range slices.Sorted(maps.Keys(status.Pauses.Resources)) {
		lines = append(lines, status.Pauses.Resources[ref].Describe(ref+" is paused"))
	}
	return lines
}
