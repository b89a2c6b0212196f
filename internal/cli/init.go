package cli

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/terminal"
)

//go:embed starter
var starter embed.FS

func initCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "init [DIR]",
		Short:   "Write a small working fleet",
		Long:    "Write a small working fleet into DIR, or the current directory. If any of its files exists, nothing is written.",
		Example: "  kedge init fleet && cd fleet && kedge plan",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			dir := append(args, ".")[0]
			written, err := writeStarter(dir)
			if err != nil {
				return fmt.Errorf("cannot start a fleet in %s: %w", dir, err)
			}
			if asJSON {
				return terminal.JSON(command.OutOrStdout(), map[string]any{"files": written})
			}
			repo := ""
			if dir != "." {
				repo = " --repo " + dir
			}
			_, err = fmt.Fprint(command.OutOrStdout(), terminal.Text(fmt.Sprintf(
				"Wrote:\n  %s\n\nSee what it would change on this machine:\n  kedge plan%s\n", strings.Join(written, "\n  "), repo)))
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func writeStarter(dir string) (written []string, err error) {
	if exists, _ := fleet.Detect(os.DirFS(dir)); exists {
		return nil, errors.New("it holds one already")
	}
	files, err := fs.Sub(starter, "starter")
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name = filepath.Join(dir, name)
		written = append(written, name)
		if _, err = os.Lstat(name); err == nil {
			return fmt.Errorf("%s exists", name)
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return written, os.CopyFS(dir, files)
}
