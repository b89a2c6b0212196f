package fleet_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

const withSecrets = `
values: {name: from-values}
@File named
desired: {path: /named, secretRef: "{{ host }}/{{ values.name }}"}
@File inline
desired: {path: /inline, content: "password={{ secrets.db.password }}"}
@File branch
desired: {path: /branch, template: branch.tmpl}
@File plain
desired: {path: /plain, content: plain}
@Exec e
desired: {command: x, creates: /x, env: {TOKEN: "{{ secrets.db.password }}"}}
-- branch.tmpl --
{{ if eq facts.os_id "debian" }}{{ secrets.debian }}{{ else }}{{ secrets.other }}{{ end }}
`

func secretTarget(secrets map[string]string) fleet.Target {
	return fleet.Target{Host: "h", Facts: map[string]any{"os_id": "debian"}, Secret: secretsOf(secrets)}
}

func TestSecretsReachOnlyTheirResources(t *testing.T) {
	m := resolve(t, tree(withSecrets), secretTarget(map[string]string{"db.password": "{{ host }}", "h/from-values": "\x00\xff"}))
	same(t, contentOf(t, m, "File[inline]"), "password={{ host }}")
	same(t, contentOf(t, m, "File[named]"), "\x00\xff")
	same(t, find(t, m, "Exec[e]").Desired.(*manifest.Exec).Env, map[string]string{"TOKEN": "{{ host }}"})
	for _, resource := range m.Resources {
		same(t, resource.Sensitive, resource.Ref.Name != "plain")
		same(t, errors.Is(resource.Err, fs.ErrNotExist), resource.Ref.Name == "branch")
	}
	same(t, find(t, m, "File[branch]").Desired, &manifest.File{Path: "/branch", ContentUnknown: true})
}

func TestSecretsAreNamedWithoutTheMachine(t *testing.T) {
	want := []string{"db.password", "debian", "h/from-values", "other"}
	got, err := load(t, tree(withSecrets)).Outline(fleet.Target{Host: "h"})
	same(t, err, nil)
	same(t, got.Secrets, want)
	same(t, resolve(t, tree(withSecrets), secretTarget(nil)).Secrets, want)

	maybe := load(t, tree(`
@File f
desired: {path: /f, secretRef: s, state: '{{ if eq facts.arch "arm64" }}present{{ else }}absent{{ end }}'}
@File g
desired: {path: /g, content: "{{ facts.region }}"}
`))
	got, err = maybe.Outline(fleet.Target{Host: "h", Facts: map[string]any{"region": "r"}})
	same(t, err, nil)
	same(t, got.Secrets, []string{"s"})
	_, err = maybe.Outline(fleet.Target{Host: "h"})
	failsWith(t, err, "facts.region is not set")
}

func TestSecretsNoticesTheOneHostThatDoesNotResolve(t *testing.T) {
	repository := load(t, tree("values: {ports: {known: 1}}\n@File f\ndesired: {path: /f, content: '{{ host }} {{ index values.ports host }}'}"))
	_, err := repository.Outline(fleet.Target{Host: "known"})
	same(t, err, nil)
	_, err = repository.Outline(fleet.Target{Host: "other"})
	failsWith(t, err, "other is not set")
}

func TestDigestHoldsNoSecret(t *testing.T) {
	digest := func(secret string) string {
		return resolve(t, tree(withSecrets), secretTarget(map[string]string{"db.password": secret, "debian": secret, "h/from-values": secret})).Digest
	}
	same(t, digest("one"), digest("another"))
	same(t, digest("one"), resolve(t, tree(withSecrets), secretTarget(nil)).Digest)
}

func TestSecretsInsideValues(t *testing.T) {
	files := tree(`
@File key
desired: {path: /key, content: "key: |\n{{ indent 2 values.key }}"}
@File user
desired: {path: /user, content: "{{ values.user }}"}
`)
	with := func(secret string) *manifest.Manifest {
		return resolve(t, files, fleet.Target{Values: map[string]any{"key": secret, "user": "u"}, KnownSecrets: []string{secret}})
	}
	m := with("first line\nsecond line")
	same(t, contentOf(t, m, "File[key]"), "key: |\n  first line\n  second line")
	same(t, []bool{find(t, m, "File[key]").Sensitive, find(t, m, "File[user]").Sensitive}, []bool{true, false})
	same(t, m.Digest, with("another one\nand one more").Digest)
}

func TestErrorsShowNoSecret(t *testing.T) {
	secret := "hunter2:(" + strings.Repeat("x", 100)
	m := resolve(t, tree(`
@User hash
desired: {passwordRef: s}
@User comment
desired: {comment: "{{ secrets.s }}"}
`), fleet.Target{Secret: secretsOf(map[string]string{"s": secret})})
	errs := []error{find(t, m, "User[hash]").Err, find(t, m, "User[comment]").Err}
	for _, field := range []string{"@User u\ndesired: {comment: '{{ values.v }}'}", "@Line l\ndesired: {path: /l, line: x, match: '{{ values.v }}'}"} {
		_, err := load(t, tree(field)).Resolve(fleet.Target{Host: "h", Values: map[string]any{"v": secret}, KnownSecrets: []string{secret}})
		errs = append(errs, err)
	}
	for _, err := range errs {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v, want one without the secret", err)
		}
	}
}

func TestRemovingASecretFileIsSensitive(t *testing.T) {
	m := resolve(t, tree(withSecrets+`-- high/l.yaml --
@Layer high
precedence: 1
@File named
desired: {state: absent}
@File branch
desired: {state: absent}
`), secretTarget(nil))
	same(t, []bool{find(t, m, "File[named]").Sensitive, find(t, m, "File[branch]").Sensitive}, []bool{true, true})
	same(t, m.Secrets, []string{"db.password"})
}

func TestInspectLeavesOutWhatItCannotKnow(t *testing.T) {
	inspection, err := load(t, tree(`
@Package p
desired: {version: "{{ values.version }}", hold: true}
@File f
desired:
  path: /f
  template: f.tmpl
@File "site-{{ item.key }}"
forEach: values.sites
desired: {path: "/{{ item.key }}"}
@Service s
requires: ["File[site-main]"]
-- f.tmpl --
listen {{ facts.ipv4 }}{{ range values.more }}x{{ end }}
`)).Inspect(fleet.Target{Host: "h"})
	if err != nil {
		t.Fatal(err)
	}
	same(t, inspection.Unchecked, []string{"facts.ipv4", "values.more", "values.sites", "values.version"})
	p, f := find(t, inspection.Manifest, "Package[p]"), find(t, inspection.Manifest, "File[f]")
	failsWith(t, p.Err, "values.version")
	same(t, p.Desired, &manifest.Package{Name: "p", Hold: new(true)})
	text, _ := inspection.Text(f.Ref)
	same(t, text, "listen {{ facts.ipv4 }}\n")
	same(t, inspection.Position(f.Ref, "content").String(), "datum.yaml:20:3")
	same(t, inspection.Position(f.Ref, "").String(), "datum.yaml:17:7")
}

func TestFactThatTheMachineLacksFailsOnlyItsResource(t *testing.T) {
	resolved := resolve(t, tree(`
@File listen
desired: {path: /listen, content: "listen {{ facts.ipv4 }}:80"}
@File fallback
desired: {path: /fallback, content: '{{ get facts.ipv4 | default "::" }}'}`), fleet.Target{Facts: map[string]any{"os_id": "alpine"}})
	failsWith(t, find(t, resolved, "File[listen]").Err, "it depends on facts.ipv4")
	if err := find(t, resolved, "File[fallback]").Err; err != nil {
		t.Error(err)
	}
}

func TestFieldThatWaitsForASecretKeepsItsShape(t *testing.T) {
	exec := func(arguments string) fstest.MapFS {
		return tree("@Exec e\ndesired: {creates: /done, env: {A: '{{ secrets.a }}'}, command: ['{{ secrets.a }}', " + arguments + "]}")
	}
	if resolve(t, exec("'a b', c"), fleet.Target{}).Digest == resolve(t, exec("a, 'b c'"), fleet.Target{}).Digest {
		t.Error("other arguments gave the same digest")
	}
	inspection, err := load(t, exec("a")).Inspect(fleet.Target{Host: "h"})
	if err != nil {
		t.Fatal(err)
	}
	explanation, err := inspection.Explain(manifest.Ref{Type: manifest.TypeExec, Name: "e"})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal([]any{explanation.Fields[0].Value, explanation.Fields[1].Value})
	if want := `[["\u003csecret a\u003e","a"],{"A":"\u003csecret a\u003e"}]`; string(got) != want {
		t.Errorf("got %s", got)
	}
}
