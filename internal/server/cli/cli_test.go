package cli_test

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/server/cli"
)

// run runs kedge-server on the fleet's data directory, and returns what it printed.
func run(f *sandboxtest.Fleet, args ...string) (string, error) {
	var output strings.Builder
	root := cli.Root()
	root.SetArgs(append(args, "--data", f.DataDir()))
	root.SetOut(&output)
	root.SetErr(io.Discard)
	err := root.ExecuteContext(f.T.Context())
	return strings.TrimSpace(output.String()), err
}

func must(f *sandboxtest.Fleet, args ...string) string {
	f.T.Helper()
	output, err := run(f, args...)
	f.Check(err)
	return output
}

func refused(f *sandboxtest.Fleet, cause string, args ...string) {
	f.T.Helper()
	if _, err := run(f, args...); err == nil || !strings.Contains(err.Error(), cause) {
		f.T.Errorf("%q: got %v, want an error with %q", args, err, cause)
	}
}

func TestTheOperatorsCommandsWorkWithAndWithoutAServer(t *testing.T) {
	for name, serving := range map[string]bool{"serving": true, "stopped": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Start(t)
			f.Tag("v1.0.0", sandboxtest.Motd("one"))
			f.Tag("v1.0.1", sandboxtest.Motd("two"))
			if !serving {
				f.Check(f.StopServer())
			}
			must(f, "account", "create", "shop", "--repo", f.Repo.Dir)
			must(f, "release", "build", "v1.0.0", "--account", "shop")
			var built protocol.Release
			f.Check(json.Unmarshal([]byte(must(f, "release", "build", "--account", "shop", "--git-ref", "v1.0.1",
				"--fixes", "v1.0.0", "--mark-latest", "--mark-canary", "--notes", "a fix", "--json")), &built))
			must(f, "account", "set", "shop", "--pinned-release", "v1.0.1", "--tag-pattern", "v*", "--tag-order", "date")
			token := must(f, "token", "create", "--account", "shop", "--scope", "read")

			refused(f, "already exists", "account", "create", "shop")
			refused(f, `no account "shpo"`, "token", "create", "--account", "shpo")
			refused(f, "neither version nor date", "account", "set", "shop", "--tag-order", "name")
			refused(f, "no release", "account", "set", "--pinned-release", "v1.0.1") // it is another account's
			refused(f, "no such branch, tag or commit", "release", "build", "v9.0.0")

			if !serving {
				f.Check(f.StartServer(t.Context()))
			}
			shop := f.As(token)
			account := sandboxtest.Get[protocol.Account](shop, protocol.PathAccount)
			if account.Name != "shop" || account.PinnedReleaseUUID != built.UUID || account.TagPattern != "v*" || account.TagOrder != protocol.TagOrderDate {
				t.Errorf("the account is %+v", account)
			}
			served := sandboxtest.Get[protocol.Release](shop, protocol.PathReleases+"/"+built.UUID)
			if served.FixesVersion != "v1.0.0" || !served.IsLatest || !served.IsCanary || served.Notes != "a fix" {
				t.Errorf("the release is %+v", served)
			}
		})
	}
}
