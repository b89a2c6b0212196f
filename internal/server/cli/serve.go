package cli

import (
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"kedge/internal/server"
	"kedge/internal/server/pki"
)

// gcPercent is well under Go's default, since most of the heap is connections and machines that stay.
const gcPercent = 40

func serveCommand() *cobra.Command {
	var f installationFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the control plane",
		Long: `Run the control plane. One HTTPS port serves the API, the dashboard, agents and the embedded registry.

The first start makes the database, the keys and the account "default", and writes ca.pem and admin.token
into the data directory.`,
		Example: "  kedge-server serve --data /var/lib/kedge-server --listen :8443 --url https://kedge.example.com:8443 \\\n" +
			"      --repo https://git.example.com/ops/fleet.git",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.settled(cmd)
			if err != nil {
				return err
			}
			if config.Repo, err = repoURL(config.Repo); err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			s, err := server.Listen(cmd.Context(), config)
			if err != nil {
				return err
			}
			config.Log.Info("serving", "url", s.URL, "ca", filepath.Join(config.DataDir, pki.CAFile))
			if s.HTTPURL != "" {
				config.Log.Info("serving the API and dashboard in plain HTTP", "url", s.HTTPURL)
			}
			return s.Serve(cmd.Context())
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.config.Listen, "listen", server.DefaultListen, "the HTTPS `address`")
	flags.StringVar(&f.config.URL, "url", "", "the `address` that agents use, which goes into the certificate")
	flags.StringVar(&f.config.HTTP, "http", "", "also serve the API and dashboard in plain HTTP at this `address`, for loopback or a proxy")
	flags.StringVar(&f.config.TLSCert, "tls-cert", "", "a public certificate `file` for browsers and API clients")
	flags.StringVar(&f.config.TLSKey, "tls-key", "", "the key `file` of --tls-cert")
	flags.StringVar(&f.config.Repo, "repo", "", "the git `URL` of the default account's repository")
	flags.StringVar(&f.config.Registry, "registry", "", "an outside OCI registry, as `HOST/PREFIX`")
	flags.DurationVar(&f.config.TagPoll, "tag-poll", server.DefaultTagPoll, "how often to ask a tracked repository for new tags")
	flags.BoolVar(&f.config.AllowPrivateWebhooks, "allow-private-webhooks", false, "let webhooks reach loopback and private addresses")
	flags.IntVar(&f.config.MaxConnections, "max-connections", 0, "the most open connections; by default, nearly the limit on open files")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}
