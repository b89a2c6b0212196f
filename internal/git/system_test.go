//go:build system

package git_test

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
	"kedge/internal/testbed"
)

func TestVerify(t *testing.T) {
	t.Parallel()
	origin, trusted, stranger := gittest.New(t), gittest.NewKey(t), gittest.NewKey(t)
	origin.Commit(nil)
	origin.Git("branch", "unsigned")
	origin.Git("tag", "--annotate", "--message=-----BEGIN SSH SIGNATURE-----", "pretended")
	origin.Git("tag", "--local-user="+trusted.Path, "--message=m", "signed-tag")
	origin.Git("tag", "--local-user="+stranger.Path, "--message=m", "strange-tag")
	origin.Git("update-ref", "refs/tags/renamed", "signed-tag")
	origin.Git("commit", "--allow-empty", "--message=m", "--gpg-sign="+trusted.Path)
	origin.Git("branch", "signed")
	origin.Git("tag", "--annotate", "--message=m", "on-signed")
	origin.Write(files{"forged": strings.Replace(origin.Git("cat-file", "commit", "HEAD"), "\n\nm", "\n\nforged", 1)})
	origin.Git("branch", "forged", origin.Git("hash-object", "-w", "-t", "commit", "forged"))
	origin.Git("commit", "--allow-empty", "--message=m", "--gpg-sign="+stranger.Path)
	mirror := fetched(t, git.Remote{URL: origin.Dir})
	verify := func(ref, signers string) error {
		revision, err := mirror.Resolve(t.Context(), ref)
		check(t, err)
		return mirror.Verify(t.Context(), revision, signers)
	}

	signers := "\ufeff" + strings.ReplaceAll("# operators\n\n"+trusted.Signer(), "\n", "\r\n")
	for _, ref := range []string{"signed-tag", "signed", "on-signed"} {
		check(t, verify(ref, signers))
	}
	check(t, verify("signed", trusted.Public))
	for ref, says := range map[string]string{
		"unsigned": "the commit has no SSH signature", "pretended": "not accepted", "strange-tag": "No principal matched",
		"renamed": "signed under another name", "main": "No principal matched", "forged": "not accepted",
	} {
		err := verify(ref, signers)
		if wantError(t, err, says); !errors.Is(err, git.ErrUntrusted) {
			t.Errorf("%s: got %v", ref, err)
		}
	}
	wantError(t, verify("signed", "# nobody\n"), "not signed by an allowed signer")
}

func TestLocalRemoteOfAnotherUser(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	want := origin.Commit(nil)
	check(t, exec.Command("chown", "-R", "65534", origin.Dir).Run())
	mirror := fetched(t, git.Remote{URL: origin.Dir})
	if got, err := mirror.Remote.Lookup(t.Context(), "main"); got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSSH(t *testing.T) {
	key, stranger := gittest.NewKey(t), gittest.NewKey(t)
	machine := testbed.Debian(t)
	want := machine.Run(`
		DEBIAN_FRONTEND=noninteractive apt-get -qq install openssh-server >/dev/null 2>&1
		mkdir -p /root/.ssh; echo "$1" >/root/.ssh/authorized_keys; systemctl start ssh
		git init -q -b main /srv/fleet; cd /srv/fleet
		git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m first; git rev-parse HEAD`, key.Public)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := machine.DialContext(t.Context(), "tcp", "127.0.0.1:22"); err == nil {
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				_, _ = io.Copy(near, far)
			}
			near.Close()
		}
	}()
	scratch := filepath.Join(t.TempDir(), "with space")
	check(t, os.Mkdir(scratch, 0o700))
	t.Setenv("TMPDIR", scratch)

	address := "[" + strings.Replace(listener.Addr().String(), ":", "]:", 1) + " "
	remote := git.Remote{
		URL:        "ssh://root@" + listener.Addr().String() + "/srv/fleet",
		SSHKey:     strings.ReplaceAll(strings.TrimSpace(key.Private), "\n", "\r\n"),
		KnownHosts: address + machine.Run("cat /etc/ssh/ssh_host_ed25519_key.pub"),
	}
	if got, err := fetched(t, remote).Resolve(t.Context(), "main"); got.Commit != want {
		t.Errorf("got %v, %v", got, err)
	}
	for says, spoil := range map[string]func(*git.Remote){
		"Permission denied":            func(r *git.Remote) { r.SSHKey = stranger.Private },
		"IDENTIFICATION HAS CHANGED":   func(r *git.Remote) { r.KnownHosts = address + stranger.Public },
		"Host key verification failed": func(r *git.Remote) { r.KnownHosts = "" },
	} {
		spoiled := remote
		spoil(&spoiled)
		_, err := spoiled.Lookup(t.Context(), "main")
		wantError(t, err, says)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
