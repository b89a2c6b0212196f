package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"kedge/internal/manifest"
)

const (
	// noPassword matches no password. With "!" instead, an sshd without PAM refuses keys as well.
	noPassword = "*"
	// lockedExpiry is the day on which a locked account expired. Locking a password does not stop keys.
	lockedExpiry = "1"
)

func declaredHash(want *manifest.User) string { return strings.TrimSpace(want.PasswordHash) }

func checkHash(want *manifest.User) error {
	hash := declaredHash(want)
	odd := func(r rune) bool { return r == ':' || unicode.IsSpace(r) || unicode.IsControl(r) }
	bare := strings.TrimLeft(hash, "!")
	if strings.ContainsFunc(hash, odd) || bare != "" && bare != noPassword && (bare[0] != '$' || strings.Count(bare, "$") < 3) {
		return fmt.Errorf("the password of %s is not a hash such as `openssl passwd -6` prints", want.Name)
	}
	return nil
}

// nextPassword keeps what is not declared, so a new hash does not lift a lock that somebody set by hand.
func nextPassword(now password, want *manifest.User) password {
	next := now
	// A lone "!" is how the tools write that there is no password.
	bare := strings.TrimLeft(now.hash, "!")
	switch hash := declaredHash(want); {
	case hash != "" && bare != "" && bare != now.hash && now.hash != "!*":
		next.hash = "!" + strings.TrimLeft(hash, "!")
	case hash != "":
		next.hash = hash
	case bare == "" && now.hash != "" && len(want.AuthorizedKeys) > 0:
		next.hash = noPassword
	}
	switch bare = cmp.Or(strings.TrimLeft(next.hash, "!"), noPassword); {
	case want.Locked == nil:
	case *want.Locked:
		next.expiry = lockedExpiry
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
	declared := declaredHash(want) != "" || want.Locked != nil
	if !declared && len(want.AuthorizedKeys) == 0 {
		return nil
	}
	passwords, err := l.db.passwords()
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
