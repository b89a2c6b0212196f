package software_test

import (
	"cmp"
	"strings"
	"testing"

	"kedge/internal/manifest"
	"kedge/internal/node/resource/software"
)

const (
	armouredKey = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nmDMEZ\n-----END PGP PUBLIC KEY BLOCK-----\n"
	debian      = "ID=debian\nVERSION_CODENAME=trixie\n"
)

func vendor(key string) manifest.Repository {
	return manifest.Repository{ID: "vendor", URL: "https://example.com/apt", SigningKey: manifest.ContentOf([]byte(key))}
}

func TestRepositoryFiles(t *testing.T) {
	for name, c := range map[string]struct {
		osRelease, key string
		sensitive      bool
		// want maps a path to its mode and the end of its content.
		want map[string][2]string
	}{
		"the suite is the codename, and an editor's key is a clean one": {
			osRelease: debian, key: "\ufeff" + strings.ReplaceAll(armouredKey, "\n", " \r\n  "),
			want: map[string][2]string{
				"/etc/apt/sources.list.d/vendor.sources": {"0644", "Suites: trixie\nComponents: main\nSigned-By: /etc/apt/keyrings/vendor.asc\n"},
				"/etc/apt/keyrings/vendor.asc":           {"0644", armouredKey},
			},
		},
		"a binary key stays as it is, and readable beside a secret address": {
			osRelease: debian, key: "\x99\r\n\x04", sensitive: true,
			want: map[string][2]string{
				"/etc/apt/sources.list.d/vendor.sources": {"0600", "vendor.gpg\n"},
				"/etc/apt/keyrings/vendor.gpg":           {"0644", "\x99\r\n\x04"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := machine(t, c.osRelease, nil)
			difference, err := look(t, software.Repositories(), h, &manifest.Resource{Desired: new(vendor(c.key)), Sensitive: c.sensitive})
			if err != nil {
				t.Fatal(err)
			}
			if err := difference.Apply(t.Context()); err != nil {
				t.Fatal(err)
			}
			for path, want := range c.want {
				info, _ := h.Stat(path)
				if content, _ := h.ReadFile(path); info.Mode.String() != want[0] || !strings.HasSuffix(string(content), want[1]) {
					t.Errorf("%s is %s %q, want %q", path, info.Mode, content, want)
				}
			}
		})
	}
}

func TestRepositoriesThatWouldBreakTheManager(t *testing.T) {
	const list, sources, conflict = "/etc/apt/sources.list.d/own.list", "/etc/apt/sources.list.d/own.sources", "lists the same repository"
	for name, c := range map[string]struct {
		osRelease string
		others    files
		change    func(*manifest.Repository)
		want      string
	}{
		"another key in a list":  {others: files{list: "deb [ arch=amd64 signed-by=/k.gpg ] https://example.com/apt/ trixie main"}, want: list + " " + conflict},
		"no key in sources.list": {others: files{"/etc/apt/sources.list": "deb-src\thttps://example.com/apt trixie main\r\n"}, want: conflict},
		"another key in a stanza": {
			others: files{sources: "URIs: http://a\r\nSuites: b\r\n\r\nuris: http://a\r\n https://example.com/apt\r\n# note\r\nSuites: sid trixie\r\nSigned-By: /k.gpg"},
			want:   sources + " " + conflict,
		},
		"another scheme and a password": {others: files{list: "deb [signed-by=/k.gpg] http://me:pw@example.com/apt trixie main"}, want: conflict},
		"another key by the same name":  {others: files{list: "deb [signed-by=/k.asc] https://example.com/apt trixie main", "/k.asc": "other"}, want: conflict},
		"a copy of the key":             {others: files{list: "deb [signed-by=/k.asc] https://example.com/apt trixie main", "/k.asc": armouredKey}, want: "is missing"},
		"the same key":                  {others: files{list: "deb [signed-by=/etc/apt/keyrings/vendor.asc] https://example.com/apt trixie main"}, want: "is missing"},
		"another suite":                 {others: files{list: "deb https://example.com/apt sid main"}, want: "is missing"},
		"a comment":                     {others: files{list: "# deb https://example.com/apt trixie main\ndeb [ a b"}, want: "is missing"},
		"a disabled one":                {others: files{sources: "URIs: https://example.com/apt\nSuites: trixie\nEnabled: no\n"}, want: "is missing"},
		"a backup":                      {others: files{list + ".save": "deb https://example.com/apt trixie main"}, want: "is missing"},

		"a web page for a key": {change: func(r *manifest.Repository) { *r = vendor("<html>404</html>") }, want: "not an OpenPGP public key"},
		"an empty key":         {change: func(r *manifest.Repository) { *r = vendor("") }, want: "is empty"},
		"a private key":        {change: func(r *manifest.Repository) { *r = vendor(strings.ReplaceAll(armouredKey, "PUBLIC", "PRIVATE")) }, want: "private key"},
		"a second line":        {change: func(r *manifest.Repository) { r.URL += "\nTrusted: yes" }, want: "one word"},
		"a path for an id":     {change: func(r *manifest.Repository) { r.ID = "../x" }, want: "not a valid repository id"},
		"an id that apt skips": {change: func(r *manifest.Repository) { r.ID = "a@b" }, want: "not a valid repository id"},
		"flat with components": {change: func(r *manifest.Repository) { r.Suite, r.Components = "./", []string{"main"} }, want: "flat repository"},
		"no suite at all":      {osRelease: "ID=debian", want: "needs a suite"},

		"dnf has the id": {osRelease: "ID=fedora", others: files{"/etc/yum.repos.d/x.repo": "[a]\r\n[vendor]\r\n"}, want: "x.repo defines"},
		"dnf would keep an absent id": {
			osRelease: "ID=fedora", others: files{"/etc/yum.repos.d/x.repo": "\ufeff[vendor]\n"}, change: func(r *manifest.Repository) { r.Absent = true }, want: "x.repo defines",
		},
		"dnf and a binary key": {osRelease: "ID=fedora", change: func(r *manifest.Repository) { *r = vendor("\x99") }, want: "gpg --armor"},
		"apk and OpenPGP":      {osRelease: "ID=alpine", want: "not a PEM public key"},
		"apk and no key":       {osRelease: "ID=alpine", change: func(r *manifest.Repository) { r.SigningKey, r.Unsigned = nil, true }, want: "give a signingKey"},
	} {
		t.Run(name, func(t *testing.T) {
			want := vendor(armouredKey)
			if c.change != nil {
				c.change(&want)
			}
			h := machine(t, cmp.Or(c.osRelease, debian), c.others)
			if got := verdict(look(t, software.Repositories(), h, &manifest.Resource{Desired: &want})); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
