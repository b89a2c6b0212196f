package fleet_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

func TestMatchers(t *testing.T) {
	labels := map[string]string{"os": "debian", "country": "no", "empty": ""}
	for match, want := range map[string]bool{
		"{}":                                   true,
		"{labels: {os: debian, country: no}}":  true,
		"{labels: {os: debian, country: se}}":  false,
		"{labels: {absent: ''}}":               false,
		"{labels: {datum/host: h}}":            true,
		"{oneOf: {os: [ubuntu, debian]}}":      true,
		"{oneOf: {os: [debian, debian]}}":      true,
		"{oneOf: {os: [rhel]}}":                false,
		"{oneOf: {os: []}}":                    false,
		"{oneOf: {absent: [a]}}":               false,
		"{noneOf: {os: [rhel], absent: [a]}}":  true,
		"{noneOf: {os: [rhel, debian]}}":       false,
		"{noneOf: {os: []}}":                   true,
		"{has: [os, empty], missing: absent}":  true,
		"{has: [absent]}":                      false,
		"{labels: {os: debian}, missing: os}":  false,
		"{labels: {os_id: debian}}":            false,
		"{labels: {country: no}, has: [none]}": false,
	} {
		files := tree("-- l/l.yaml --\n@Layer l\nmatch: " + match + "\n@Package p")
		m := resolve(t, files, fleet.Target{Labels: labels, Facts: map[string]any{"os_id": "debian"}})
		if got := len(m.Resources) == 1; got != want {
			t.Errorf("match %s holds: %t, want %t", match, got, want)
		}
	}
}

func TestHostsAndLabels(t *testing.T) {
	repository := load(t, tree(`
@Host web-1
labels: {a: document, b: document}
@File f
desired: {path: /f, content: '{{ host }} {{ get labels "a" }} {{ labels.b }} {{ get labels.kedge/role.web }}'}
`))
	for want, target := range map[string]fleet.Target{
		"web-1 document own x": {Host: "WEB-1", Labels: map[string]string{"b": "own", "kedge/role.web": "x"}},
		"other  own ":          {Host: "other", Enrolled: true, Labels: map[string]string{"b": "own"}},
	} {
		m, err := repository.Resolve(target)
		if err != nil {
			t.Fatal(err)
		}
		same(t, contentOf(t, m, "File[f]"), want)
	}
	_, err := repository.Resolve(fleet.Target{Host: "web-2"})
	failsWith(t, err, `no Host named "web-2"; did you mean "web-1"?`)
	_, err = repository.Resolve(fleet.Target{Host: "a\nb", Enrolled: true})
	failsWith(t, err, "not a host name")
	labels, _ := repository.Labels("web-1")
	same(t, labels, map[string]string{"a": "document", "b": "document"})
}

func TestMerging(t *testing.T) {
	m := resolve(t, tree(`
@Package a
@Package b
@File moved
desired: {path: /old, source: file, mode: 600}
@File replaced
desired: {path: /replaced, source: file}
@File removed
desired: {path: /removed, content: x, owner: root}
@User u
desired: {groups: [a, b], shell: /bin/sh}
@Service s
requires: ["Package[b]", "Exec[cancelled]"]
restartOn: ["File[moved]"]
@Exec cancelled
desired: {command: x, creates: /x}
@Sysctl vm.swappiness
desired: {value: 1}
-- file --
low
-- high/file --
high
-- high/layer.yaml --
@Layer high
precedence: 1
-- high/nested/more.yaml --
@File moved
desired: {path: /new}
@File replaced
desired: {content: text}
@File removed
desired: {state: absent}
@User u
desired: {groups: [c]}
@Service s
requires: ["Package[a]", "Package[b]"]
restartOn: ["File[re*]"]
desired: {name: sshd}
@Exec cancelled
desired: {state: absent}
@Sysctl vm/swappiness
desired: {value: 2}
-- high/unmatched/layer.yaml --
@Layer unmatched
match: {has: [nothing]}
@Package never
`), fleet.Target{})
	same(t, names(m), "User[u] Package[a] Package[b] File[moved] File[removed] File[replaced] Sysctl[vm.swappiness] Service[s]")
	same(t, find(t, m, "File[moved]").Desired, &manifest.File{Path: "/new", Content: content("low\n"), Mode: new(manifest.Mode(0o600))})
	same(t, contentOf(t, m, "File[replaced]"), "text")
	same(t, find(t, m, "File[removed]").Desired, &manifest.File{Path: "/removed", Absent: true})
	same(t, find(t, m, "User[u]").Desired, &manifest.User{Name: "u", Groups: []string{"c"}, Shell: "/bin/sh"})
	same(t, find(t, m, "Sysctl[vm.swappiness]").Desired, &manifest.Sysctl{Name: "vm.swappiness", Value: "2"})
	service := find(t, m, "Service[s]")
	same(t, fmt.Sprint(service.Desired, service.Requires, service.RestartOn), "&{sshd <nil> <nil> <nil>} [Package[a] Package[b]] [File[moved] File[removed] File[replaced]]")
}

func TestEqualPrecedenceIsFineUnlessItDecides(t *testing.T) {
	m := resolve(t, tree(`
values: {a: 1, b: 1}
@File f
desired: {path: /f, mode: 644, owner: a, content: "{{ values.a }}{{ values.b }}"}
@File gone
desired: {path: /gone, owner: a}
-- peer/l.yaml --
@Layer peer
values: {a: 1, b: 2}
@File f
desired: {mode: "0644", owner: b}
@File gone
desired: {state: absent, owner: b}
-- top/l.yaml --
@Layer top
precedence: 1
values: {b: 3}
@File f
desired: {owner: c}
`), fleet.Target{})
	same(t, find(t, m, "File[f]").Desired.(*manifest.File).Owner, "c")
	same(t, contentOf(t, m, "File[f]"), "13")
}

func TestForEach(t *testing.T) {
	files := tree(`
values: {sites: {b: {port: 81}, a: {port: 80}}, list: [x, y], none: []}
@File "site-{{ item.key }}"
forEach: values.sites
requires: ["Directory[{{ item.key }}]"]
desired: {path: "/{{ item.key }}/conf", template: site.tmpl, mode: 644}
@Directory "{{ item.key }}"
forEach: values.sites
desired: {path: "/{{ item.key }}"}
@Package "{{ item.value }}{{ item.key }}"
forEach: values.list
@Group "{{ item.value }}"
forEach: values.none
@Exec e
desired: {command: x, runOn: ["Group[*]"]}
-- site.tmpl --
{{ item.value.port }}
-- high/l.yaml --
@Layer high
precedence: 1
@File site-b
desired: {mode: 600}
`)
	m := resolve(t, files, fleet.Target{Values: map[string]any{"sites": map[string]any{"c": map[string]any{"port": json.Number("82")}}}})
	same(t, names(m), "Package[x0] Package[y1] Directory[a] Directory[b] Directory[c] File[site-a] File[site-b] File[site-c] Exec[e]")
	same(t, find(t, m, "File[site-b]").Desired, &manifest.File{Path: "/b/conf", Content: content("81\n"), Mode: new(manifest.Mode(0o600))})
	same(t, fmt.Sprint(find(t, m, "File[site-c]").Requires), "[Directory[c]]")
	// An empty list, unlike nil, is still a guard.
	same(t, find(t, m, "Exec[e]").Desired.(*manifest.Exec).RunOn, []manifest.Ref{})
}

// Whatever one repository has been asked before, it must answer as a fresh one does.
func TestSharedWorkNeverMixesHosts(t *testing.T) {
	files := tree(`
values: {a: {b: 1, c: 1}, list: [x]}
@File host
desired: {path: /host, content: '{{ host }}'}
@File label
desired: {path: /label, content: '{{ get labels "l" | default "none" }}'}
@File labels
desired: {path: /labels, content: '{{ toJson labels }}'}
@File value
desired: {path: /value, content: '{{ get values.a.b }}'}
@File whole
desired: {path: /whole, content: '{{ toJson values.a }}'}
@File fact
desired: {path: /fact, content: '{{ get facts "f" }}'}
@File chosen
desired: {path: "/chosen-{{ host }}", template: '{{ get labels.l | default "x" }}.tmpl'}
@File "each-{{ item.value }}"
forEach: values.list
desired: {path: "/each-{{ item.value }}", secretRef: "{{ item.value }}"}
@Service s
restartOn: ["File[each-*]"]
-- x.tmpl --
{{ get values.a.c }}
-- y.tmpl --
{{ secrets.of-y }}
-- y/l.yaml --
@Layer y
precedence: 1
match: {labels: {l: y}}
values: {a: {b: 2}}
`)
	shared := load(t, files)
	for _, labels := range []map[string]string{nil, {"l": "x"}, {"l": "y"}, {"l": ""}} {
		for _, values := range []string{`{}`, `{"a": {"b": 3}}`, `{"a": {"c": 3}}`, `{"a": 3}`, `{"a": {"b": "3"}}`, `{"a": {"b": null}}`, `{"list": ["y", "z"]}`} {
			for i, facts := range []map[string]any{nil, {"f": "1"}, {"f": "2"}} {
				target := fleet.Target{Host: fmt.Sprint("h", i), Labels: labels, Facts: facts}
				if err := json.Unmarshal([]byte(values), &target.Values); err != nil {
					t.Fatal(err)
				}
				t.Run("", func(t *testing.T) {
					t.Parallel()
					want := resolve(t, files, target)
					outline, err := shared.Outline(target)
					same(t, err, nil)
					same(t, outline.Secrets, want.Secrets)
					got, err := shared.Resolve(target)
					same(t, err, nil)
					same(t, got.Digest, want.Digest)
				})
			}
		}
	}
}

func TestClashesAreFoundWhateverHostCameBefore(t *testing.T) {
	files := tree(`
@File a
desired: {path: "{{ values.a }}", content: x}
@Directory b
desired: {path: "{{ values.b }}"}
@File fixed
desired: {path: /d/sub/fixed}
@Line one
desired: {path: "{{ values.c }}", line: "{{ values.line }}"}
@Line two
desired: {path: /d/lines, line: two}
`)
	shared, random := load(t, files), rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	clashes := 0
	for range 1000 {
		target := fleet.Target{Host: "h", Values: map[string]any{"line": pick("one", "two", "three")}}
		for _, key := range []string{"a", "b", "c"} {
			target.Values[key] = pick("/d/1", "/d/2", "/d/3", "/d/4", "/d/5", "/d/1/x", "/d/sub", "/d/sub/fixed", "/d/lines")
		}
		_, got := shared.Outline(target)
		_, want := load(t, files).Outline(target)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("for %v got %v, want %v", target.Values, got, want)
		}
		if want != nil {
			clashes++
		}
	}
	if clashes < 100 || clashes > 900 {
		t.Errorf("%d of the hosts clash, so the test shows little", clashes)
	}
}

func TestExampleFleet(t *testing.T) {
	repository := load(t, os.DirFS("../../examples/fleet"))
	digests := map[string]bool{}
	for host, want := range map[string]string{
		"web-001":  "base(0) environments/production(10) sites/london(20) roles/web(30) roles/web-apt(35) ",
		"db-001":   "base(0) environments/production(10) sites/london(20) roles/database(30) ",
		"edge-014": "base(0) environments/production(10) sites/frankfurt(20) roles/edge(30) ",
	} {
		inspection, err := repository.Inspect(fleet.Target{Host: host})
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, layer := range inspection.Layers() {
			got += fmt.Sprintf("%s(%d) ", layer.Dir, layer.Precedence)
		}
		same(t, got, want)
		digests[inspection.Manifest.Digest] = true
	}
	if len(digests) != 3 {
		t.Errorf("the digests are %v, want three", maps.Keys(digests))
	}
}
