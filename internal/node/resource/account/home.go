package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	// noHome is the home that, by convention, must never exist.
	noHome   = "/nonexistent"
	keysFile = "authorized_keys"
	// othersWrite are the permissions for which sshd ignores a directory.
	othersWrite = 0o022
)

// expectHome announces what the tools make for a new user, so that an undo takes it away while it is as they left it.
func expectHome(h *host.Host, home, name string) error {
	const skeleton = "/etc/skel"
	entries := []string{"."}
	err := h.Walk(skeleton, func(entry string, _ host.Info) error {
		entries = append(entries, strings.TrimPrefix(entry, skeleton))
		return nil
	})
	return cmp.Or(err, h.ExpectBelow(home, entries), h.Expect("/var/mail/"+name))
}

// compareHome works where the user has control. The host follows the user's links only to what is
// the user's own, and replaces a link at the file itself.
func (l *userLook) compareHome(u user) error {
	h, want := l.env.Host, l.want
	owned := func(mode manifest.Mode) host.Attrs { return host.Attrs{UID: &u.uid, GID: &u.gid, Mode: &mode} }
	hasKeys := len(want.AuthorizedKeys) > 0
	switch {
	case hasKeys && (u.home == noHome || path.Dir(path.Clean(u.home)) == path.Clean(u.home)):
		return fmt.Errorf("cannot give %s keys: it has no home of its own", want.Name)
	case u.home == noHome, want.Home == "" && want.AuthorizedKeys == nil:
		return nil
	}
	home, err := h.Stat(u.home)
	if err == nil && !home.Exists() && (want.Home != "" || hasKeys) {
		l.found.Note("no home")
		l.found.Then(func(context.Context) error { return h.Mkdir(u.home, owned(0o700)) })
	}
	// The keys of a home that is only too open are written all the same, or users could hold on to revoked ones.
	var foreign bool
	var refusal error
	if err == nil && hasKeys {
		foreign, refusal = l.checkHome(u)
	}
	if err == nil && want.AuthorizedKeys != nil && !foreign {
		err = l.compareKeys(u, owned)
	}
	if errors.Is(err, fs.ErrPermission) && !h.Privileged() {
		l.found.Skipped = "only root can look into " + u.home
		return nil
	}
	return cmp.Or(err, refusal)
}

func (l *userLook) compareKeys(u user, owned func(manifest.Mode) host.Attrs) error {
	h := l.env.Host
	var data []byte
	for _, key := range l.want.AuthorizedKeys {
		data = fmt.Appendln(data, key)
	}
	content := manifest.ContentOf(data)

	dirPath, err := h.Resolve(path.Join(u.home, ".ssh"))
	if err != nil {
		return err
	}
	filePath := path.Join(dirPath, keysFile)
	// It may be somebody's way in for an emergency, so Kedge does not take it away.
	if second, _ := h.Lstat(filePath + "2"); second.Size > 0 {
		l.found.Unfixable = cmp.Or(l.found.Unfixable, "sshd by default also takes the keys in "+filePath+"2")
	}
	dir, dirErr := h.Lstat(dirPath)
	file, fileErr := h.Lstat(filePath)
	if err := errors.Join(dirErr, fileErr); err != nil || !file.Exists() && len(data) == 0 {
		return err
	}
	if other := l.housemate(u, dir); other != "" {
		return fmt.Errorf("cannot manage the keys of %s: %s belongs to %s, who has the same home", l.want.Name, dirPath, other)
	}
	if !dir.IsDir() || dir.Mode&othersWrite != 0 || !isTrusted(dir, u) || !l.canEnter(dirPath, dir, u) {
		if dir.Exists() {
			l.found.Note("sshd would not trust " + dirPath)
		}
		l.found.Then(func(context.Context) error { return h.Mkdir(dirPath, owned(0o700)) })
	}

	same, err := h.Holds(filePath, file, content)
	if err != nil {
		return err
	}
	if same && len(owned(0o600).Differences(file)) == 0 {
		return nil
	}
	// Even a wrong owner is put right with a new file: the old one may be a hard link to any other.
	l.found.Note("authorizedKeys")
	if !same {
		l.env.Diff(l.resource, filePath, content, &l.found)
	}
	l.found.Then(func(context.Context) error {
		if err := l.env.Keep(l.resource, filePath); err != nil {
			return err
		}
		return h.WriteFile(filePath, data, owned(0o600))
	})
	return nil
}

// housemate names another user who has the same home and owns its .ssh. Taking that over would shut them out.
func (l *userLook) housemate(u user, dir host.Info) string {
	if !dir.Exists() || dir.UID == u.uid {
		return ""
	}
	for name, other := range l.db.users {
		if other.uid == dir.UID && path.Clean(other.home) == path.Clean(u.home) {
			return name
		}
	}
	return ""
}
