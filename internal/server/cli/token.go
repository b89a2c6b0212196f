package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
	"kedge/internal/terminal"
)

func tokenCommand() *cobra.Command {
	var f accountFlags
	var request protocol.TokenRequest
	create := &cobra.Command{
		Use:     "create",
		Short:   "Create an API token and print it, once",
		Example: "  kedge-server token create --data /var/lib/kedge-server --name ci --scope write",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if request.Name == "" {
				request.Name = string(request.Scope) + "-" + strings.ToLower(pki.NewSecret()[:6])
			}
			return f.asOperator(cmd, func(operator *control.Session) error {
				token, err := operator.CreateToken(cmd.Context(), request)
				if err != nil {
					return err
				}
				if f.json {
					return terminal.JSON(cmd.OutOrStdout(), token)
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), token.Token)
				return err
			})
		},
	}
	f.register(create)
	create.Flags().StringVar(&request.Name, "name", "", "what the event log calls it")
	create.Flags().StringVar((*string)(&request.Scope), "scope", string(protocol.ScopeWrite), "read or write")
	return terminal.Group("token", "Manage API tokens without having one", create)
}
