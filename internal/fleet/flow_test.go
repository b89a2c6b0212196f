package fleet_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
	"kedge/internal/values"
)

// withSecret is a target as a control plane makes it. A released one does not say where its secrets went.
func withSecret(t *testing.T, secret string, says bool) fleet.Target {
	written := map[string]any{
		"key": "{{ secrets.s }}", "port": "5432",
		"db":    map[string]any{"url": "pg://app:{{ secrets.s }}@db", "name": "shop"},
		"users": []any{map[string]any{"name": "ann", "key": "{{ secrets.s }}"}, map[string]any{"name": "bob", "key": "none"}},
	}
	expanded, err := values.Expand(written, func(values.Reference) (string, bool) { return secret, true })
	same(t, err, nil)
	target := fleet.Target{Host: "h", Values: expanded, KnownSecrets: []string{secret}, Secret: secretsOf(map[string]string{"s": secret})}
	if says {
		target.SecretValues = values.SecretPlaces(written)
	}
	return target
}

func drawTemplate(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	value := pick("values.key", "values.port", "values.db.url", "values.db.name", "secrets.s", `(index values.users 0 "key")`,
		"values.users.1.key", "(toJson values.db)", "(toYaml values.users)", "(toJson (slice values.users 1))", `(get values "key")`)
	for range random.IntN(4) {
		value = "(" + fmt.Sprintf(pick("slice (print %s 12345) 1 5", "html %s", "quote %s", "shellQuote %s", "shellCode %s", "urlquery %s", "indent 2 %s",
			"toJson %s", "toYaml %s", `printf "%%.5s" %s`, `printf "<%%s>" %s`, `default "x" %s`, `default %s ""`, `or "" %s`, "and 1 %s", "println %s",
			"upper %s", "lower %s", "trim %s", `trimPrefix "h" %s`, `replace "2" "3" %s`, `replace "x" %s "axb"`, "b64enc %s", "b64dec (b64enc %s)", "sha256 %s",
			`index (split "r" %s) 0`, `join "," (append (list 1) %s)`, `toToml (dict "k" %s)`, `(dict "k" %s).k`, `ternary %s "" true`, `include "same" %s`), value) + ")"
	}
	return `{{ define "same" }}{{ . }}{{ end }}` + fmt.Sprintf(pick("{{ %s }}", "a {{ %s }}", "{{ $v := %s }}{{ $v }}", "{{ with %s }}{{ . }}{{ end }}",
		`{{ define "t" }}{{ . }}{{ end }}{{ template "t" %s }}`, "{{ range values.users }}{{ .name }}{{ %s }}{{ end }}"), value)
}

func TestWhatChangesWithASecretIsSensitiveAndItsDigestDoesNot(t *testing.T) {
	const count = 300
	random := rand.New(rand.NewPCG(1, 2))
	var documents strings.Builder
	sources := make([]string, count)
	for i := range sources {
		sources[i] = drawTemplate(random)
		fmt.Fprintf(&documents, "@File f%d\ndesired: {path: /f%d, content: %q}\n", i, i, sources[i])
	}
	files := tree(documents.String())
	for _, says := range []bool{true, false} {
		one, other := resolve(t, files, withSecret(t, "hunter2<&>x", says)), resolve(t, files, withSecret(t, "Tr0ub4dor-3", says))
		same(t, one.Digest, other.Digest)
		var differing int
		for i, source := range sources {
			ref := fmt.Sprintf("File[f%d]", i)
			r, mentions := find(t, one, ref), !strings.Contains(source, "port") && !strings.Contains(source, "db.name") && !strings.Contains(source, "users.1") && !strings.Contains(source, "users 1")
			differs := contentOf(t, one, ref) != contentOf(t, other, ref)
			if differs && !r.WritesSecret || r.Sensitive != mentions {
				t.Errorf("%s: sensitive is %t, and another secret changes it: %t", source, r.Sensitive, differs)
			}
			if differs {
				differing++
			}
		}
		if differing < count/4 {
			t.Errorf("only %d templates show their secret", differing)
		}
	}
}

func TestTextThatOnlyLooksLikeASecretIsNotSensitive(t *testing.T) {
	files := tree(`
@File literal
desired: {path: /literal, content: shop}
@File decided
desired: {path: /decided, content: "{{ if values.key }}auth on{{ end }} {{ len values.users }}"}
@File value
desired: {path: /value, content: "{{ values.db.name }}"}
@File "key-{{ item.value.name }}"
forEach: values.users
desired: {path: "/{{ item.value.name }}", content: "{{ item.value.key }}"}
`)
	repository := load(t, files) // one for both, since it remembers renderings
	for says, want := range map[bool]string{true: "key-ann", false: "key-ann value"} {
		m, err := repository.Resolve(withSecret(t, "shop", says))
		same(t, err, nil)
		var sensitive []string
		for _, r := range m.Resources {
			if r.Sensitive {
				sensitive = append(sensitive, r.Ref.Name)
			}
		}
		same(t, strings.Join(sensitive, " "), want)
	}
}

func TestANameThatHoldsASecretGetsAnAlias(t *testing.T) {
	files := tree(`
@Group "db-{{ values.key }}"
@Group "db-{{ slice values.key 0 4 }}"
@Exec e
requires: ["Group[db-*]"]
desired: {command: x, runOn: ["Group[db-*]"]}
`)
	m := resolve(t, files, withSecret(t, "hunter2", true))
	same(t, names(m), "Group[db-***REDACTED***] Group[db-***REDACTED***#2] Exec[e]")
	groups := []manifest.Ref{m.Resources[0].Ref, m.Resources[1].Ref}
	same(t, [][]manifest.Ref{m.Resources[2].Requires, m.Resources[2].Desired.(*manifest.Exec).RunOn}, [][]manifest.Ref{groups, groups})
	same(t, m.Resources[1].Desired.(*manifest.Group).Name, "db-hunter2")
	same(t, m.Digest, resolve(t, files, withSecret(t, "another", true)).Digest)
}

func TestErrorsShowNoPartOfASecret(t *testing.T) {
	for _, document := range []string{
		"@User u\ndesired: {uid: '{{ slice values.key 0 4 }}'}",
		"@Group '{{ slice values.key 0 4 }} ['",
		"@File f\ndesired: {path: /f, content: '{{ index values.db (slice values.key 0 4) }}'}",
		"@File f\ndesired: {path: /f, source: '{{ slice values.key 0 7 }}'}",
	} {
		if _, err := load(t, tree(document)).Resolve(withSecret(t, "hunter2-and-more", true)); err == nil || strings.Contains(err.Error(), "hunt") {
			t.Errorf("%s: got the error %v, want one without the secret", document, err)
		}
	}
}

func TestAHelperThatInspectsASecretWaitsForIt(t *testing.T) {
	resolved := func(user, secret string) *manifest.Manifest {
		return resolve(t, tree(`
@File f
desired:
  path: /f
  content: '{{ if contains ":" secrets.s }}{{ values.user }} {{ index (split ":" secrets.s) 1 | b64dec | add 1 }}{{ end }}'
`), fleet.Target{Values: map[string]any{"user": user}, Secret: secretsOf(map[string]string{"s": secret})})
	}
	m := resolved("ann", "x:NDE=")
	same(t, contentOf(t, m, "File[f]"), "ann 42")
	same(t, find(t, m, "File[f]").WritesSecret, true)
	same(t, resolved("ann", "y:NDI=").Digest, m.Digest)
	same(t, resolved("bob", "x:NDE=").Digest == m.Digest, false)
	failsWith(t, find(t, resolved("ann", "x:?"), "File[f]").Err, "not base64")
}
