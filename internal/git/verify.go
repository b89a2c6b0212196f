package git

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// ErrUntrusted means that no allowed signer vouches for a revision.
var ErrUntrusted = errors.New("not signed by an allowed signer")

// Verify requires that the revision's tag, or else its commit, is signed by an SSH key in allowedSigners,
// the text of a file in the ALLOWED SIGNERS format of ssh-keygen(1), or of public keys alone.
func (r *Repo) Verify(ctx context.Context, revision Revision, allowedSigners string) error {
	var files scratch
	defer files.remove()
	signers := files.write("allowed_signers", withPrincipals(allowedSigners))
	if files.err != nil {
		return fmt.Errorf("cannot check signatures: %w", files.err)
	}
	var reasons []string
	for _, object := range []struct{ kind, id string }{{"tag", revision.Object}, {"commit", revision.Commit}} {
		if object.kind == "tag" && object.id == revision.Commit {
			continue
		}
		reason, err := r.distrust(ctx, object.kind, object.id, revision.Tag, signers)
		if err != nil {
			return fmt.Errorf("cannot check signatures: %w", err)
		} else if reason == "" {
			return nil
		}
		reasons = append(reasons, "the "+object.kind+" "+reason)
	}
	return fmt.Errorf("%.12s is %w: %s", revision.Commit, ErrUntrusted, strings.Join(reasons, ", and "))
}

// distrust says why an object's signature does not count, or nothing if it does.
func (r *Repo) distrust(ctx context.Context, kind, id, tag, signersFile string) (string, error) {
	text, err := r.command("cat-file", kind, id).output(ctx)
	if err != nil {
		return "", err
	}
	if !strings.Contains(text, "-----BEGIN SSH SIGNATURE-----") {
		return "has no SSH signature", nil
	}
	// Whoever can push could otherwise offer an old signed tag under a new name.
	if header, _, _ := strings.Cut(text, "\n\n"); kind == "tag" && !strings.Contains(header, "\ntag "+tag+"\n") {
		return "was signed under another name", nil
	}
	if _, err := exec.LookPath("ssh-keygen"); err != nil { // git would call that a bad signature
		return "", err
	}
	verify := r.command("verify-"+kind, id)
	// The two other programs would accept whatever this user's keyrings do.
	verify.config = []string{
		"gpg.ssh.allowedSignersFile=" + signersFile, "gpg.minTrustLevel=fully", "gpg.openpgp.program=false", "gpg.x509.program=false",
	}
	err = verify.run(ctx, nil)
	if refusal, ok := errors.AsType[*failure](err); ok {
		return "has a signature that is not accepted (" + strings.ReplaceAll(refusal.Error(), signersFile, "allowed signers") + ")", nil
	}
	return "", err
}

// CheckSigners refuses text that is not a list of public keys, such as a private key given by mistake.
func CheckSigners(allowedSigners string) error {
	keys := 0
	for i, line := range strings.Split(plainText(allowedSigners), "\n") {
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || fields[0][0] == '#':
		case slices.ContainsFunc(fields[1:], isKey):
			keys++
		default:
			return fmt.Errorf("line %d of the allowed signers has no SSH public key", i+1)
		}
	}
	if keys == 0 {
		return errors.New("the allowed signers have no SSH public key")
	}
	return nil
}

// isKey goes by the length prefix with which every SSH public key begins, in base64.
func isKey(field string) bool { return strings.HasPrefix(field, "AAAA") }

// withPrincipals names the signer of each line that is only a public key, which ssh-keygen would pass over.
func withPrincipals(allowedSigners string) string {
	lines := strings.Split(plainText(allowedSigners), "\n")
	for i, line := range lines {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0][0] != '#' && isKey(fields[1]) {
			lines[i] = "signer " + line
		}
	}
	return strings.Join(lines, "\n")
}
