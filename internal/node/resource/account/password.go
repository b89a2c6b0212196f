package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"kedge/internal/manifest"
)

const (
	// noPassword matches no password. With "!" instead, an sshd without PAM refuses keys as well.
	noPassword = "*"
	// lockedExpiry is the day on which a locked account expired. Locking a password does not stop keys.
	lockedExpiry = "1"
	// retiredExpiry marks an account that is locked only until it can be removed. Declaring it again lifts that.
	retiredExpiry = "2"
)

func (p password) isRetired() bool { return p.hash == "!"+noPassword && p.expiry == retiredExpiry }

// nextPassword keeps what is not declared, so a new hash does not lift a lock that somebody set by hand.
func nextPassword(now password, want *manifest.User) password {
	if now.isRetired() {
		now.hash, now.expiry = noPassword, ""
	}
	next := now
	hash, bare := want.PasswordHash, strings.TrimLeft(now.hash, "!")
	// "!", "!!", "!*" and "!locked" are how tools and images write that there is no password yet.
	lockedByHand := bare != now.hash && (strings.HasPrefix(bare, "$") || bare == hash || now.expiry == lockedExpiry)
	switch {
	case hash != "" && lockedByHand:
		next.hash = "!" + strings.TrimLeft(hash, "!")
	case hash != "":
		next.hash = hash
	case bare == "" && now.hash != "" && len(want.AuthorizedKeys) > 0:
		next.hash = noPassword
	}
	switch bare = cmp.Or(strings.TrimLeft(next.hash, "!"), noPassword); {
	case want.Locked == nil:
	case *want.Locked:
		// An expired root can run no cron job, and nobody can sudo to it.
		if want.Name != "root" {
			next.expiry = lockedExpiry
		} else if next.expiry == lockedExpiry {
			next.expiry = ""
		}
		if !strings.HasPrefix(next.hash, "!") {
			next.hash = "!" + bare
		}
	default:
		if strings.HasPrefix(next.hash, "!") {
			next.hash = bare
		}
		if next.expiry == lockedExpiry || next.expiry == "0" {
			next.expiry = ""
		}
	}
	return next
}

func (l *userLook) comparePassword() error {
	want := l.want
	declared := want.PasswordHash != "" || want.Locked != nil
	passwords, err := l.db.passwords()
	if !declared && len(want.AuthorizedKeys) == 0 && !passwords[want.Name].isRetired() {
		return nil
	}
	if errors.Is(err, fs.ErrPermission) {
		l.found.Skipped = "only root can read " + shadowFile
		return nil
	}
	if err != nil {
		return err
	}
	now, exists := passwords[want.Name]
	if !exists && declared {
		return fmt.Errorf("cannot set the password or the lock of %s: it has no line in %s", want.Name, shadowFile)
	}
	next := nextPassword(now, want)
	switch {
	case next == now:
		return nil
	case next.hash == now.hash && next.expiry == "":
		l.found.Note("expired")
	case next.expiry != now.expiry || strings.TrimLeft(next.hash, "!") == strings.TrimLeft(now.hash, "!"):
		if strings.HasPrefix(next.hash, "!") {
			l.found.Note("not locked")
		} else {
			l.found.Note("locked")
		}
	default:
		l.found.Note("password")
	}
	if next.expiry != now.expiry {
		l.found.Then(func(ctx context.Context) error { return l.tools.setExpiry(ctx, want.Name, next.expiry) })
	}
	if next.hash != now.hash {
		l.found.Then(func(ctx context.Context) error { return runner{l.env.Host}.setPassword(ctx, want.Name, next.hash) })
	}
	return nil
}
