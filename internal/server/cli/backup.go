package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/server"
	"kedge/internal/terminal"
)

// standardStream is the FILE that stands for standard input or output.
const standardStream = "-"

// outcome prints the result of a command that works on a whole installation.
type outcome struct{ json bool }

func (o *outcome) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

func (o *outcome) print(cmd *cobra.Command, fields map[string]any, sentence string) error {
	if o.json {
		return terminal.JSON(cmd.OutOrStdout(), fields)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(sentence))
	return err
}

func backupCommand() *cobra.Command {
	var f installationFlags
	var result outcome
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the keys and one moment of the database to a file",
		Long: `Write the keys and one moment of the database to a new file, or to standard output if FILE is -.
The server may be running. Whoever has the file can read every secret and pose as the server.`,
		Example: "  kedge-server backup --data /var/lib/kedge-server /var/backups/kedge/$(date +%F).backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.with(cmd, func(installation *server.Installation) error {
				write := func(to io.Writer) error { return installation.Backup(cmd.Context(), to) }
				if args[0] == standardStream {
					return write(cmd.OutOrStdout())
				}
				if err := writeNew(args[0], write); err != nil {
					return fmt.Errorf("cannot write the backup: %w", err)
				}
				return result.print(cmd, map[string]any{"file": args[0]}, "Wrote "+args[0]+". It holds the keys, so keep it secret.")
			})
		},
	}
	f.register(cmd)
	result.register(cmd)
	return cmd
}

// writeNew makes a private file, which has its name only once it is whole and durable.
func writeNew(path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	buffered := bufio.NewWriter(file)
	if err := errors.Join(cmp.Or(write(buffered), buffered.Flush(), file.Sync()), file.Close()); err != nil {
		return err
	}
	return cmp.Or(os.Rename(file.Name(), path), dir.Sync())
}

func restoreCommand() *cobra.Command {
	var f installationFlags
	var result outcome
	var noPause bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make an installation from a backup",
		Long: `Make an installation from a backup, or from standard input if FILE is -. A backup of either database
restores into either. It overwrites nothing, and restores all of the backup or none of it.

Every environment comes back paused, so that you can make the lost changes again first. A machine that has moved on
since the backup keeps its work until a rollout reaches it, or an edit with --now sends it what the database holds.`,
		Example: "  kedge-server restore --data /var/lib/kedge-server /var/backups/kedge/2027-01-02.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := f.settled(cmd)
			if err != nil {
				return err
			}
			from := cmd.InOrStdin()
			if args[0] != standardStream {
				file, err := os.Open(args[0])
				if err != nil {
					return fmt.Errorf("cannot restore the backup: %w", err)
				}
				defer file.Close()
				from = file
			}
			taken, err := server.Restore(cmd.Context(), config, from, !noPause)
			if err != nil {
				return fmt.Errorf("cannot restore the backup: %w", err)
			}
			sentence := "Restored the backup of " + taken.Format(time.RFC3339) + ". Whatever was changed, yanked or revoked since then is undone."
			if !noPause {
				sentence += " Every environment is paused: make those changes again, and then unpause."
			}
			return result.print(cmd, map[string]any{"data": config.DataDir, "taken_at": taken, "paused": !noPause}, sentence)
		},
	}
	cmd.Flags().BoolVar(&noPause, "no-pause", false, "pause nothing, since nothing has changed after the backup")
	f.register(cmd)
	result.register(cmd)
	return cmd
}

func moveCommand() *cobra.Command {
	var f installationFlags
	var result outcome
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Move an installation from SQLite to PostgreSQL",
		Long: `Move an installation from SQLite to an empty PostgreSQL database. Stop the server first, and start it
again with the same --database. Machines and tokens go on working.`,
		Example: "  kedge-server move --data /var/lib/kedge-server --database postgres://kedge@db.example.com/kedge",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.settled(cmd)
			if err != nil {
				return err
			}
			if err := server.Move(cmd.Context(), config); err != nil {
				return fmt.Errorf("cannot move to PostgreSQL: %w", err)
			}
			old := filepath.Join(config.DataDir, server.MovedFile)
			return result.print(cmd, map[string]any{"old_database": old}, "Moved. Start the server with the same --database; the old one is now "+old+".")
		},
	}
	f.register(cmd)
	result.register(cmd)
	return cmd
}
