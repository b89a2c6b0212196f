package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/protocol"
	"kedge/internal/server"
	"kedge/internal/server/control"
	"kedge/internal/terminal"
)

func accountCommand() *cobra.Command {
	return terminal.Group("account", "Manage accounts: one for each fleet",
		accountCreateCommand(), accountSetCommand(), accountListCommand())
}

func accountCreateCommand() *cobra.Command {
	return wiringCommand(&cobra.Command{
		Use:     "create NAME",
		Short:   "Create an account",
		Example: "  kedge-server account create shop --data /var/lib/kedge-server --repo https://git.example.com/shop/fleet.git",
		Args:    cobra.ExactArgs(1),
	}, (*control.Plane).CreateAccount)
}

func accountSetCommand() *cobra.Command {
	return wiringCommand(&cobra.Command{
		Use:   "set [NAME]",
		Short: "Set an account's repository, and how releases are taken from it",
		Long: `Set an account's repository, and how releases are taken from it. NAME is "default" if it is left out.

An empty value clears a setting. A new --repo drops the credentials of the old one.`,
		Example: "  kedge-server account set --data /var/lib/kedge-server --repo git@git.example.com:ops/fleet.git \\\n" +
			"      --ssh-key deploy_key --known-hosts known_hosts --allowed-signers signers",
		Args: cobra.MaximumNArgs(1),
	}, func(plane *control.Plane, ctx context.Context, name string, wiring control.Wiring) (protocol.Account, error) {
		operator, err := plane.Operator(ctx, name)
		if err != nil {
			return protocol.Account{}, err
		}
		return operator.Wire(ctx, wiring)
	})
}

func wiringCommand(cmd *cobra.Command, use func(*control.Plane, context.Context, string, control.Wiring) (protocol.Account, error)) *cobra.Command {
	var f accountFlags
	var wiring control.Wiring
	f.register(cmd)
	for _, flag := range []struct {
		name, usage string
		field       **string
		read        func(string) (string, error)
	}{
		{"repo", "the git `URL` of the repository", &wiring.RepoURL, repoURL},
		{"ssh-key", "a private key `file` for the repository", &wiring.SSHKey, readSetting},
		{"known-hosts", "a known_hosts `file` for the repository", &wiring.KnownHosts, readSetting},
		{"repo-token-file", "a `file` with an HTTPS token for the repository", &wiring.Token, readToken},
		{"repo-user", "the user `name` that goes with the token", &wiring.Username, nil},
		{"tag-pattern", "a `glob` for the tags to track", &wiring.TagPattern, nil},
		{"tag-order", "the `order` of tracked tags: version or date", &wiring.TagOrder, nil},
		{"pinned-release", "the `version` of the only release that automation may roll out", &wiring.PinnedRelease, nil},
		{"allowed-signers", "a `file` of the SSH keys that must have signed a ref", &wiring.AllowedSigners, readSetting},
	} {
		cmd.Flags().Func(flag.name, flag.usage, func(value string) (err error) {
			if flag.read != nil && value != "" {
				value, err = flag.read(value)
			}
			*flag.field = &value
			return err
		})
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			f.account = args[0]
		}
		return f.with(cmd, func(installation *server.Installation) error {
			account, err := use(installation.Plane, cmd.Context(), f.account, wiring)
			if err != nil {
				return err
			}
			if f.json {
				return terminal.JSON(cmd.OutOrStdout(), account)
			}
			return printAccounts(cmd, account)
		})
	}
	return cmd
}

// readSetting refuses an empty file, which would silently turn the setting off.
func readSetting(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = fmt.Errorf(`%s is empty; to clear the setting, pass ""`, path)
	}
	return string(text), err
}

func readToken(path string) (string, error) {
	text, err := readSetting(path)
	return strings.Trim(text, "\ufeff \t\r\n"), err
}

func accountListCommand() *cobra.Command {
	var f installationFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the accounts",
		Example: "  kedge-server account list --data /var/lib/kedge-server",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.with(cmd, func(installation *server.Installation) error {
				operators, err := installation.Plane.Operators(cmd.Context())
				if err != nil {
					return err
				}
				accounts := make([]protocol.Account, len(operators))
				for i, operator := range operators {
					if accounts[i], err = operator.Account(cmd.Context()); err != nil {
						return err
					}
				}
				if asJSON {
					return terminal.JSON(cmd.OutOrStdout(), accounts)
				}
				return printAccounts(cmd, accounts...)
			})
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printAccounts(cmd *cobra.Command, accounts ...protocol.Account) error {
	var rows [][]terminal.Cell
	for _, a := range accounts {
		rows = append(rows, terminal.Cells(a.Name, cmp.Or(a.RepoURL, "-"), a.TagPattern+" by "+string(a.TagOrder),
			strconv.FormatBool(a.RequiresSignature), cmp.Or(a.PinnedReleaseUUID, "-")))
	}
	out := cmd.OutOrStdout()
	return terminal.Table(out, terminal.PainterFor(out), []string{"ACCOUNT", "REPOSITORY", "TAGS", "SIGNED ONLY", "PINNED"}, rows)
}
