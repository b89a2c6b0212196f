package manifest

import (
	"errors"
	"slices"
	"strings"

	"kedge/internal/schema"
)

// User is a local account.
type User struct {
	Name         string `json:"name"`
	Absent       bool   `json:"absent,omitempty"`
	UID          *int   `json:"uid,omitempty"`
	PrimaryGroup string `json:"primary_group,omitempty"`
	// Groups is the whole supplementary set: empty means none, and nil that it is not managed.
	Groups   []string `json:"groups,omitzero"`
	MemberOf []string `json:"member_of,omitempty"`
	Home     string   `json:"home,omitempty"`
	Shell    string   `json:"shell,omitempty"`
	Comment  *string  `json:"comment,omitempty"`
	System   bool     `json:"system,omitempty"`
	// PasswordHash comes from a secret: never print it.
	PasswordHash string `json:"-"`
	// AuthorizedKeys is the whole set: empty means none, and nil that it is not managed.
	AuthorizedKeys []string `json:"authorized_keys,omitzero"`
	Locked         *bool    `json:"locked,omitempty"`
}

// The aspects of a User.
const (
	AspectGID      = "gid"
	AspectHome     = "home"
	AspectShell    = "shell"
	AspectComment  = "comment"
	AspectPassword = "password"
	AspectKeys     = "keys"
	AspectLocked   = "locked"
	// AspectMember has the name of a group after it.
	AspectMember = "member of "
)

var userDefinition = Definition{
	About: "A local account.",
	Fields: []*schema.Field{
		stateField, nameField(schema.AccountName),
		{Name: "uid", Kind: schema.Integer(0, schema.MaxID), About: "Set at creation. A differing one is reported, never changed."},
		{Name: "primaryGroup", Kind: schema.Account, About: "A group's name or number."},
		{Name: "groups", Kind: schema.ListOf(schema.AccountName, ", "), About: "All of its supplementary groups."},
		{Name: "memberOf", Kind: schema.ListOf(schema.AccountName, ", "), About: "Groups that it is in, besides any others."},
		{Name: "home", Kind: schema.PathOf(accountPath), About: "Created, and never moved or deleted."},
		{Name: "shell", Kind: schema.PathOf(accountPath), About: "The login shell."},
		{Name: "comment", Kind: schema.TextOf(schema.Matching("one line without a colon", isComment)), About: "The full name."},
		systemField,
		{Name: "passwordRef", Kind: schema.Secret, About: "A secret that holds a password hash.", Use: schema.SecretName},
		{Name: "authorizedKeys", Kind: schema.ListOf(authorizedKey, "\r\n"), About: "All of its SSH keys."},
		{Name: "locked", Kind: schema.Boolean, About: "Whether the account is locked."},
	},
	build: func(v schema.Values) Desired {
		return &User{
			Name: v.Text("name"), Absent: v.Absent(), UID: schema.Optional[int](v, "uid"), PrimaryGroup: v.Text("primaryGroup"),
			Groups: v.List("groups"), MemberOf: v.List("memberOf"), Home: v.Text("home"), Shell: v.Text("shell"),
			Comment: schema.Optional[string](v, "comment"), System: schema.Get[bool](v, "system"), PasswordHash: v.Text("passwordRef"),
			AuthorizedKeys: v.List("authorizedKeys"), Locked: schema.Optional[bool](v, "locked"),
		}
	},
}

// Footprint implements Desired.
func (d *User) Footprint() Footprint {
	home := d.Home
	// Taking access away must not wait for a file system.
	if home == "" && !d.System && !d.Absent && (d.Locked == nil || !*d.Locked) {
		home = "/home/" + d.Name
	}
	return Footprint{
		Target: Target{Type: TypeUser, Name: d.Name}, Absent: d.Absent, Uses: d.Home, After: home,
		Groups: slices.Concat([]string{d.PrimaryGroup}, d.Groups, d.MemberOf),
	}
}

// Aspects implements Desired.
func (d *User) Aspects() []string {
	aspects := managed(map[string]bool{
		AspectExists: true, AspectGID: d.PrimaryGroup != "", AspectHome: d.Home != "", AspectShell: d.Shell != "", AspectComment: d.Comment != nil,
		AspectPassword: d.PasswordHash != "", AspectKeys: d.AuthorizedKeys != nil, AspectLocked: d.Locked != nil,
	})
	for _, group := range slices.Concat(d.Groups, d.MemberOf) {
		aspects = append(aspects, AspectMember+group)
	}
	return aspects
}

func isComment(text string) bool { return schema.IsLine(text) && !strings.Contains(text, ":") }

func accountPath(text string) (string, error) {
	if strings.Contains(text, ":") {
		return "", schema.MustBe("a path without a colon", text)
	}
	return schema.AbsolutePath(text)
}

func authorizedKey(text string) (string, error) { return schema.FilledLine(strings.TrimSpace(text)) }

// PasswordHash checks the secret that a passwordRef names. The error does not show it.
func PasswordHash(secret string) (string, error) {
	hash := strings.TrimSpace(secret)
	if !schema.IsWord(hash) || strings.Contains(hash, ":") || !strings.ContainsAny(hash[:1], "$!*") {
		return "", errors.New("must name a secret that holds a password hash, as mkpasswd writes it")
	}
	return hash, nil
}
