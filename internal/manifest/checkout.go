package manifest

import (
	"encoding/hex"
	"errors"
	"strings"

	"kedge/internal/schema"
)

// Checkout is the files of one git commit at Path, without a repository.
type Checkout struct {
	Path   string `json:"path"`
	Absent bool   `json:"absent,omitempty"`
	Commit string `json:"commit,omitempty"`
	Ownership
	// These say how to fetch it, which no machine stores. Token and SSHKey come from secrets: never print them.
	URL        string `json:"-"`
	Token      string `json:"-"`
	SSHKey     string `json:"-"`
	KnownHosts string `json:"-"`
}

var checkoutDefinition = Definition{
	About: "The files of one git commit, fetched once.",
	Fields: []*schema.Field{
		stateField, directoryPathField,
		// As an Identity it can name no secret, which git would show in the list of processes.
		{Name: "url", Kind: schema.TextOf(gitURL), About: "The repository: a URL, or user@host:path.", Flags: schema.Identity},
		{Name: "commit", Kind: schema.TextOf(commitID), About: "The whole id of the commit.", Flags: schema.Required},
		{Name: "tokenRef", Kind: schema.Secret, About: "A secret that holds the token or password for https.", Use: schema.SecretName},
		{Name: "sshKeyRef", Kind: schema.Secret, About: "A secret that holds a private key for ssh, with no passphrase.", Use: schema.SecretName},
		{Name: "knownHosts", Kind: schema.Text, About: "The server's lines of known_hosts, if the machine does not know it."},
		ownerField, groupField,
	},
	check: checkCheckout,
	build: func(v schema.Values) Desired {
		return &Checkout{
			Path: v.Text("path"), Absent: v.Absent(), Commit: v.Text("commit"), Ownership: ownership(v),
			URL: v.Text("url"), Token: v.Text("tokenRef"), SSHKey: v.Text("sshKeyRef"), KnownHosts: v.Text("knownHosts"),
		}
	},
}

// Footprint implements Desired. Its target is an Archive's, so that one can take over from the other, and never share a path with it.
func (d *Checkout) Footprint() Footprint {
	return (&Archive{Path: d.Path, Absent: d.Absent, Ownership: d.Ownership}).Footprint()
}

// Aspects implements Desired.
func (d *Checkout) Aspects() []string {
	return d.aspects(AspectExists, nil)
}

func checkCheckout(v schema.Values) error {
	switch address := v.Text("url"); {
	case v.Absent():
	case v["url"] == nil:
		return schema.Incomplete("desired.url")
	case v["tokenRef"] != nil && address != "" && !strings.HasPrefix(address, "http"):
		return schema.FieldError{Slot: "tokenRef", Message: "has a tokenRef, which needs an https:// url"}
	}
	return nil
}

func gitURL(text string) (string, error) {
	_, rest, _ := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if strings.Contains(authority[:strings.LastIndexByte(authority, '@')+1], ":") {
		return "", errors.New("must hold no password; name a secret in tokenRef")
	}
	// git takes host::path for the name of a program.
	login, place, hasColon := strings.Cut(text, ":")
	if hasColon && schema.MadeOf(login, "@.-") && schema.IsWord(place) && !strings.HasPrefix(place, "//") && !strings.HasPrefix(place, ":") {
		return text, nil
	}
	return schema.URLWith("https", "ssh", "http", "git", "file")(text)
}

func commitID(text string) (string, error) {
	id, err := hex.DecodeString(text)
	if err != nil || len(id) != 20 && len(id) != 32 {
		return "", schema.MustBe("a whole commit id of 40 or 64 hexadecimal digits, as git rev-parse prints it", text)
	}
	return hex.EncodeToString(id), nil
}
