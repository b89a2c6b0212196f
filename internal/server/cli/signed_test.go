//go:build system

package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"kedge/internal/git/gittest"
	"kedge/internal/sandbox/sandboxtest"
)

func TestWithAllowedSignersOnlyTheirRefsAreBuilt(t *testing.T) {
	f := sandboxtest.Start(t)
	allowed, stranger := gittest.NewKey(t), gittest.NewKey(t)
	signers := filepath.Join(t.TempDir(), "signers")
	f.Check(os.WriteFile(signers, []byte(allowed.Signer()), 0o600))
	must(f, "account", "set", "--allowed-signers", signers)
	f.Tag("v1.0.0", sandboxtest.Motd("one"))
	for tag, key := range map[string]gittest.Key{"v1.0.1": stranger, "v1.0.2": allowed} {
		_, err := f.Repo.Git(t.Context(), "-c", "gpg.format=ssh", "-c", "user.signingKey="+key.Path, "tag", "--sign", "--message", tag, tag)
		f.Check(err)
	}
	must(f, "release", "build", "v1.0.2")
	for _, ref := range []string{"v1.0.0", "v1.0.1", "main"} { // although their commit now has a release
		refused(f, "not signed by an allowed signer", "release", "build", ref)
	}
}
