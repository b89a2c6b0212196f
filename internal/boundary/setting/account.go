package setting

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// The fields of a user. A group has State and GID.
const (
	State          = "state"
	UID            = "uid"
	GID            = "gid"
	Shell          = "shell"
	Home           = "home"
	Comment        = "comment"
	PrimaryGroup   = "primary_group"
	Groups         = "groups"
	Password       = "password"
	AuthorizedKeys = "authorized_keys"
)

func userItem(name, field string) string { return "user." + name + "." + field }

// User defines a field of a user.
func (l *List) User(name, field, value string, at boundary.Position) {
	item := userItem(name, field)
	switch field {
	case PrimaryGroup:
		l.identity(item, value, at)
	case Password:
		l.Set(item, value, at).Sensitive = true
	case AuthorizedKeys:
		if before := l.latest[item]; before != nil && before.Value != value {
			l.Vague(item, "cloud-init adds these keys to those that were written before", at)
		} else {
			l.Set(item, value, at)
		}
	default:
		l.Set(item, value, at)
	}
}

// Group defines a field of a group.
func (l *List) Group(name, field, value string, at boundary.Position) {
	l.Set("group."+name+"."+field, value, at)
}

// Join adds a user to groups, and leaves it in those it has.
func (l *List) Join(user string, groups []string, at boundary.Position) {
	item := userItem(user, Groups)
	before := l.latest[item]
	if before == nil || before.Unknown != "" {
		l.Vague(item, "provisioning adds to whichever groups the user has", at)
		return
	}
	if before.Value != Members(nil) {
		groups = slices.Concat(groups, strings.Split(before.Value, ", "))
	}
	l.Set(item, Members(groups), at)
}

// MemberOf asks that a user be in at least some groups.
func (l *List) MemberOf(user string, groups []string, at boundary.Position) {
	d := l.Set(userItem(user, Groups), "at least "+Members(groups), at)
	d.Judge = func(provisioned *boundary.Definition) boundary.Verdict {
		has := strings.Split(provisioned.Value, ", ")
		if slices.ContainsFunc(groups, func(group string) bool { return !slices.Contains(has, group) }) {
			return boundary.Conflict
		}
		return boundary.Agree
	}
}

// Keys spells a set of authorized keys by their fingerprints and options. Their comments mean nothing.
func Keys(lines []string) string {
	var keys []string
	for _, line := range lines {
		if source.HasHole(line) {
			return source.Hole
		}
		words := strings.Fields(line)
		// Every key's encoding starts with the zeros of a short length.
		i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "AAAA") })
		if i < 1 {
			keys = append(keys, fingerprint(line))
			continue
		}
		blob, _ := source.Base64(words[i]) // a damaged key still has a fingerprint of its own
		keys = append(keys, strings.Join(append(words[:i-1], fingerprint(blob)), " "))
	}
	return Members(keys)
}

func fingerprint(blob string) string {
	sum := sha256.Sum256([]byte(blob))
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}
