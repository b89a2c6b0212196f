package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"path"
	"slices"
	"strings"

	"kedge/internal/git"
	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// CheckoutKind implements Checkout. git works only in the state directory, and the files come from the store as
// an Archive's do. So git never reads what the owner of the tree can write.
func CheckoutKind() resource.Kind {
	return resource.Kind{
		Open:    resource.Always(func(env *resource.Env) checkouts { return checkouts{provider{env}} }),
		Brings:  members,
		Watches: members,
	}
}

type checkouts struct{ provider }

func (checkouts) Name() string { return "git" }

// export fetches a commit into the store.
func (p provider) export(ctx context.Context, r *manifest.Resource, store store, contents *index) error {
	checkout := r.Desired.(*manifest.Checkout)
	if r.Sensitive {
		return errors.New("a value has put a secret into its fields, and every user can see git's arguments; use tokenRef or sshKeyRef")
	}
	remote := git.Remote{URL: checkout.URL, Token: checkout.Token, SSHKey: checkout.SSHKey, KnownHosts: checkout.KnownHosts}
	if local, err := url.Parse(remote.URL); err == nil && local.Scheme == "file" {
		resolved, err := p.Host.Resolve(local.Path)
		if err != nil {
			return err
		}
		remote.URL = path.Join(p.Host.Root(), resolved)
	}
	if err := store.prepare(contents); err != nil {
		return fmt.Errorf("cannot fetch %s: %w", remote, err)
	}
	external := func(name string, what error) error {
		if at := path.Join(checkout.Path, name); !p.isDeclared(at) {
			return fmt.Errorf("%q is %w, so the commit lacks its content: declare %s as a resource of its own, which may be absent", name, what, at)
		}
		return nil
	}
	err := store.fill(ctx, contents, func(b *builder) error {
		return remote.Export(ctx, checkout.Commit, store.path(""), external, b.addCommitted)
	})
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("git is not installed; declare Package[git]")
	}
	return err
}

func (p provider) isDeclared(name string) bool {
	return slices.ContainsFunc(p.Manifest.Resources, func(r *manifest.Resource) bool {
		f := r.Desired.Footprint()
		return f.Path == name && f.Form != manifest.FormEdit
	})
}

// addCommitted gives an entry the mode that git gives it under the usual umask. It gets no time, so that a file
// which the next commit leaves alone is not written again.
func (b *builder) addCommitted(header *tar.Header, content io.Reader) error {
	// Whoever ran git in the tree would run that commit's hooks.
	if slices.Contains(strings.Split(strings.ToLower(header.Name), "/"), ".git") {
		return fmt.Errorf("%q is a name that git keeps for itself", header.Name)
	}
	return b.add(member{name: header.Name, target: header.Linkname, mode: header.FileInfo().Mode() &^ 0o022, size: header.Size}, content)
}
