package account

import (
	"testing"

	"kedge/internal/manifest"
)

func TestNextPassword(t *testing.T) {
	const old, fresh = "$6$salt$old", "$6$salt$new"
	keys := []string{"ssh-ed25519 AAAA"}
	for name, c := range map[string]struct {
		now  password
		user manifest.User
		next password
	}{
		"a hash replaces no password":       {password{"!!", ""}, manifest.User{PasswordHash: fresh}, password{fresh, ""}},
		"a hash replaces a placeholder":     {password{"!*", ""}, manifest.User{PasswordHash: fresh}, password{fresh, ""}},
		"a hash keeps a lock set by hand":   {password{"!" + old, ""}, manifest.User{PasswordHash: fresh}, password{"!" + fresh, ""}},
		"no password keeps that lock too":   {password{"!" + old, ""}, manifest.User{PasswordHash: "*"}, password{"!*", ""}},
		"keys work without PAM":             {password{"!", ""}, manifest.User{AuthorizedKeys: keys}, password{"*", ""}},
		"keys lift no lock":                 {password{"!*", "1"}, manifest.User{AuthorizedKeys: keys}, password{"!*", "1"}},
		"a lock covers an empty password":   {password{"", ""}, manifest.User{Locked: new(true)}, password{"!*", "1"}},
		"a lock keeps the hash":             {password{old, "30000"}, manifest.User{Locked: new(true)}, password{"!" + old, "1"}},
		"unlocking never empties the field": {password{"!", "1"}, manifest.User{Locked: new(false)}, password{"*", ""}},
		"unlocking keeps an expiry date":    {password{"!" + old, "30000"}, manifest.User{Locked: new(false)}, password{old, "30000"}},
	} {
		if got := nextPassword(c.now, &c.user); got != c.next {
			t.Errorf("%s: got %v, want %v", name, got, c.next)
		}
		if again := nextPassword(c.next, &c.user); again != c.next {
			t.Errorf("%s: a second pass makes it %v", name, again)
		}
	}
}
