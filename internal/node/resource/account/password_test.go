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
		"a hash replaces no password":       {password{hash: "!!"}, manifest.User{PasswordHash: fresh}, password{hash: fresh}},
		"a hash replaces a placeholder":     {password{hash: "!*"}, manifest.User{PasswordHash: fresh}, password{hash: fresh}},
		"a hash keeps a lock set by hand":   {password{hash: "!" + old}, manifest.User{PasswordHash: fresh}, password{hash: "!" + fresh}},
		"no password keeps that lock too":   {password{hash: "!" + old}, manifest.User{PasswordHash: "*"}, password{hash: "!*"}},
		"keys work without PAM":             {password{hash: "!"}, manifest.User{AuthorizedKeys: keys}, password{hash: "*"}},
		"keys lift no lock":                 {password{hash: "!*", expiry: "1"}, manifest.User{AuthorizedKeys: keys}, password{hash: "!*", expiry: "1"}},
		"a lock covers an empty password":   {password{hash: ""}, manifest.User{Locked: new(true)}, password{hash: "!*", expiry: "1"}},
		"a lock keeps the hash":             {password{hash: old, expiry: "30000"}, manifest.User{Locked: new(true)}, password{hash: "!" + old, expiry: "1"}},
		"unlocking never empties the field": {password{hash: "!", expiry: "1"}, manifest.User{Locked: new(false)}, password{hash: "*"}},
		"unlocking keeps an expiry date":    {password{hash: "!" + old, expiry: "30000"}, manifest.User{Locked: new(false)}, password{hash: old, expiry: "30000"}},
	} {
		if got := nextPassword(c.now, &c.user); got != c.next {
			t.Errorf("%s: got %v, want %v", name, got, c.next)
		}
		if again := nextPassword(c.next, &c.user); again != c.next {
			t.Errorf("%s: a second pass makes it %v", name, again)
		}
	}
}
