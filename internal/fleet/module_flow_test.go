package fleet_test

import (
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

// appModule hands its parameters through a local and an inner use.
const appModule = `
-- modules/app/module.yaml --
@Module App
params:
  env: {type: map, default: {}}
  password: {type: secret, default: ""}
  argument: {type: string, default: none}
locals:
  line: "--flag={{ params.argument }}"
@Unit main
desired: {env: "{{ params.env }}", password: "{{ params.password }}", line: "{{ locals.line }}"}
-- modules/app/unit/module.yaml --
@Module Unit
params: {env: {type: map}, password: {type: secret, default: ""}, line: {type: string}}
@File "{{ item.key }}"
forEach: params.env
desired: {path: "/env/{{ item.key }}", content: "{{ item.value }}"}
@File names
desired: {path: /names, content: '{{ get params.env.PLAIN }}'}
@File password
when: "{{ params.password }}"
desired: {path: /password, content: "{{ secret params.password }}"}
@Exec run
desired: {command: "echo {{ params.line }}", creates: /done}
`

const unit = "App[a]/Unit[main]/"

func TestSecretsFlowThroughParameters(t *testing.T) {
	files := tree(`
@App a
desired:
  password: db
  env:
    PLAIN: open
    NAMED: "token={{ secrets.token }}"
    DECODED: "{{ b64dec secrets.coded }}"
    LOST: "{{ secrets.lost }}"
    VALUE: "{{ upper values.key }}"
` + appModule)
	target := func(key string) fleet.Target {
		return fleet.Target{
			Values: map[string]any{"key": key}, KnownSecrets: []string{key},
			Secret: secretsOf(map[string]string{"token": "t0ken", "db": "hunter2", "coded": "cGxhaW4gdGV4dA=="}),
		}
	}
	m := resolve(t, files, target("first-key"))
	for name, want := range map[string]string{"PLAIN": "open", "names": "open", "NAMED": "token=t0ken", "DECODED": "plain text", "VALUE": "FIRST-KEY", "password": "hunter2"} {
		file := find(t, m, unit+"File["+name+"]")
		same(t, file.Err, nil)
		same(t, contentOf(t, m, file.Ref.String()), want)
		same(t, []bool{file.Sensitive, file.WritesSecret}, []bool{want != "open", want != "open"})
	}
	failsWith(t, find(t, m, unit+"File[LOST]").Err, "cannot read the secret lost")
	same(t, m.Secrets, []string{"coded", "db", "lost", "token"})
	same(t, m.Computed, []string{"FIRST-KEY", "plain text"})
	same(t, resolve(t, files, target("other-key")).Digest, m.Digest)
}

func TestOutsideTextFlowsThroughParameters(t *testing.T) {
	run := func(argument string, values map[string]any) error {
		m := resolve(t, tree("@App a\ndesired: {argument: '"+argument+"'}"+appModule), fleet.Target{Values: values})
		return find(t, m, unit+"Exec[run]").Err
	}
	hostile := map[string]any{"a": "x; reboot"}
	failsWith(t, run("{{ values.a }}", hostile), "the shell would interpret values.a in command")
	failsWith(t, run("{{ values.a }}", hostile), "; in Unit[main] at modules/app/module.yaml:")
	same(t, run("{{ shellQuote values.a }}", hostile), nil)
	same(t, run("x; the repository is trusted", nil), nil)

	// The name of a use and the key of a map are text too.
	m := resolve(t, tree(`
@Echo "{{ item.key }}"
forEach: values.names
desired: {keys: {"{{ item.key }}": 1}, whole: "{{ values.names }}"}
-- echo/module.yaml --
@Module Echo
params: {keys: {type: map}, whole: {type: map}}
@Exec name
desired: {command: "echo {{ name }}", creates: /done}
@Exec key
desired: {command: "echo {{ range $k, $v := params.keys }}{{ $k }}{{ end }}", creates: /done}
@Exec whole
desired: {command: "echo {{ range $k, $v := params.whole }}{{ $k }}{{ end }}", creates: /done}
`), fleet.Target{Values: map[string]any{"names": map[string]any{"x; reboot": true}}})
	same(t, len(m.Resources), 3)
	for _, r := range m.Resources {
		failsWith(t, r.Err, "the shell would interpret a key of values.names")
	}
}

func outlineOf(t *testing.T, text string, target fleet.Target) fleet.Outline {
	t.Helper()
	target.Host = "h"
	outline, err := load(t, tree(text)).Outline(target)
	if err != nil {
		t.Fatal(err)
	}
	return outline
}

// byFacts leaves to the machine which resources there are, and what is in them.
const byFacts = `
@File debian
when: '{{ eq facts.os_id "debian" }}'
desired: {path: /key, secretRef: for-debian}
@File rocky
when: '{{ eq facts.os_id "rocky" }}'
desired: {path: /key, secretRef: for-rocky}
@File never
when: '{{ get labels.never }}'
desired: {path: /never, secretRef: for-nobody}
@Worker big
when: "{{ gt facts.cpus 4 }}"
desired: {key: for-big, queues: [one]}
@Worker sized
desired:
  key: for-workers
  queues: '{{ ternary (list "a" "b") (list "a") (gt facts.cpus 8) }}'
  address: "{{ facts.ipv4 }}:{{ values.port }}"
-- worker/module.yaml --
@Module Worker
params: {key: {type: secret}, queues: {type: list}, address: {type: string, default: none}}
locals: {listen: "listen {{ params.address }}"}
@File "{{ item.value }}"
forEach: params.queues
desired: {path: "/{{ name }}/{{ item.value }}", content: "key {{ secret params.key }}"}
@File listen
requires: ["File[a]"]
when: '{{ eq name "sized" }}'
desired: {path: "/{{ name }}/listen", content: "{{ locals.listen }}"}
`

func TestOutlineWhereFactsDecide(t *testing.T) {
	target := fleet.Target{Values: map[string]any{"port": "80 or so"}}
	outline := outlineOf(t, byFacts, target)
	same(t, outline.Secrets, []string{"for-big", "for-debian", "for-rocky", "for-workers"})
	same(t, outlineOf(t, byFacts, target).Digest, outline.Digest)

	for old, edited := range map[string]string{
		`"rocky"`: `"alma"`, "cpus 4": "cpus 5", "cpus 8": "cpus 9", `"a" "b"`: `"a" "c"`, "ipv4 }}:": "ipv4 }} ", `"listen {{`: `"bind {{`, `"key {{`: `"token {{`,
	} {
		if outlineOf(t, strings.Replace(byFacts, old, edited, 1), target).Digest == outline.Digest {
			t.Errorf("the digest stays when %s becomes %s", old, edited)
		}
	}
	if outlineOf(t, byFacts, fleet.Target{Values: map[string]any{"port": "81 or so"}}).Digest == outline.Digest {
		t.Error("the digest stays when a value changes")
	}
	const failing = "@Worker more\nwhen: '{{ facts.ipv6 }}'\ndesired: {key: k, queues: '{{ values.missing }}'}\n"
	if outlineOf(t, failing+byFacts, target).Digest == outline.Digest {
		t.Error("the digest stays when a use is added that may fail")
	}
	target.Values["unread"] = true
	same(t, outlineOf(t, byFacts, target).Digest, outline.Digest)

	target.Facts = map[string]any{"os_id": "rocky", "cpus": 16, "ipv4": "192.0.2.1"}
	m := resolve(t, tree(byFacts), target)
	same(t, names(m), "File[rocky] Worker[big]/File[one] Worker[sized]/File[a] Worker[sized]/File[b] Worker[sized]/File[listen]")
	same(t, contentOf(t, m, "Worker[sized]/File[listen]"), "listen 192.0.2.1:80 or so")
	same(t, m.Secrets, []string{"for-big", "for-rocky", "for-workers"})
}

func TestAFactThatTheMachineLacksPrunesNothing(t *testing.T) {
	target := fleet.Target{Host: "h", Values: map[string]any{"port": 80}, Facts: map[string]any{"cpus": 2}, Secret: secretsOf(map[string]string{"for-workers": "k"})}
	m := resolve(t, tree(byFacts), target)
	failsWith(t, find(t, m, "File[debian]").Err, "it depends on facts.os_id")
	failsWith(t, find(t, m, "Worker[sized]/File[listen]").Err, "it depends on facts.ipv4")
	same(t, find(t, m, "Worker[sized]/File[a]").Err, nil)

	target.Facts = nil
	_, err := load(t, tree(byFacts)).Resolve(target)
	failsWith(t, err, "depends on facts.cpus, which is not known here; in Worker[sized] at datum.yaml:")
}

func TestDistributions(t *testing.T) {
	repository := load(t, tree("@Tool t\n-- tool/module.yaml --\n@Module Tool\ndistributions: [Debian 13, rocky 9, alpine]\n@Package tool"))
	for system, works := range map[string]bool{"debian 13": true, "debian 12": false, "debian 130": false, "rocky 9.4": true, "alpine 3.20": true, "ubuntu 13": false} {
		id, version, _ := strings.Cut(system, " ")
		_, err := repository.Resolve(fleet.Target{Host: "h", Facts: map[string]any{"os_id": id, "os_version": version}})
		if works {
			same(t, err, nil)
		} else {
			failsWith(t, err, "Tool[t] is for debian 13 or rocky 9 or alpine, and this machine runs "+system)
		}
	}
	_, err := repository.Outline(fleet.Target{Host: "h"})
	same(t, err, nil)
}

// Hosts share renderings and links, so each must come out as it would from a repository of its own.
func TestHostsShareOnlyWhatIsTheSame(t *testing.T) {
	files := tree(`
@Site a
desired: {domain: "{{ labels.a }}", headers: {host: "{{ host }}"}, tls: "{{ get labels.tls }}"}
@Motd one
desired: {text: "{{ labels.a }}"}
@Motd two
when: "{{ labels.two }}"
desired: {text: "{{ labels.b }}"}
-- motd/module.yaml --
@Module Motd
params: {text: {type: string}}
@File motd
desired: {path: /etc/motd, content: "{{ params.text }} on {{ host }}"}
` + siteModule)
	shared := load(t, files)
	outcome := func(r *fleet.Repository, target fleet.Target) []any {
		outline, outlineErr := r.Outline(target)
		m, err := r.Resolve(target)
		if (err == nil) != (outlineErr == nil) {
			t.Errorf("%s: the outline says %v, and the manifest %v", target.Host, outlineErr, err)
		}
		if err != nil {
			return []any{err.Error()}
		}
		return []any{m.Digest, names(m), outline.Secrets}
	}
	pick := func(i int, choices ...string) string { return choices[i%len(choices)] }
	for i := range 48 {
		target := fleet.Target{Host: "h" + string(rune('a'+i%26)), Labels: map[string]string{
			"a": pick(i, "x", "y"), "b": pick(i/2, "x", "y"), "two": pick(i/4, "yes", "no"), "tls": pick(i, "", "k1", "k2"),
		}}
		got := outcome(shared, target)
		same(t, got, outcome(load(t, files), target))
		same(t, len(got) == 1, target.Labels["two"] == "yes" && target.Labels["a"] != target.Labels["b"])
	}
}

func TestASharedResourceTakesTheMoreCarefulSettings(t *testing.T) {
	m := resolve(t, tree(`
@Tool a
prune: true
@Tool b
prune: false
@Package tool
prune: true
rebootRequired: true
-- tool/module.yaml --
@Module Tool
@Package tool
drift: report
`), fleet.Target{})
	tool := find(t, m, "Package[tool]")
	same(t, []any{len(m.Resources), tool.RebootRequired, tool.ReportDrift, tool.Prune}, []any{1, true, true, manifest.Pruning{OfUse: new(false), Layer: "all"}})
}

func TestNothingIsDecidedByTheStandInOfASecret(t *testing.T) {
	const module = "\n-- m/module.yaml --\n@Module M\nparams: {text: {type: string}}\n"
	const use = "@M a\ndesired: {text: '{{ secrets.s }}'}" + module
	holding := func(secret string) fleet.Target {
		return fleet.Target{Host: "h", Secret: secretsOf(map[string]string{"s": secret})}
	}
	long := strings.Repeat("7", 20)
	for _, holds := range []string{
		"eq (len params.text) 20", `eq params.text "` + long + `"`, `not (ne "` + long + `" params.text)`, "gt (len (upper params.text)) 19",
		`and (gt params.text 7) (lt params.text "8e19")`, `eq (slice params.text 0 18) "` + long[:18] + `"`,
	} {
		checked := tree(use + "locals: {check: '{{ if not (" + holds + `) }}{{ fail "unfit" }}{{ end }}'}` + "\n@File f\ndesired: {path: /f, content: '{{ params.text }}'}")
		same(t, contentOf(t, resolve(t, checked, holding(long)), "M[a]/File[f]"), long)
		failsWith(t, find(t, resolve(t, checked, holding("-"+long[2:])), "M[a]/File[f]").Err, "unfit")

		_, err := load(t, tree(use+"@Package p\nwhen: '{{ "+holds+" }}'")).Resolve(holding(long))
		failsWith(t, err, "when cannot depend on what a secret holds")
	}
	given := use + `@Package p
when: '{{ and (ne params.text "") (eq (len (list params.text)) 1) }}'`
	same(t, names(resolve(t, tree(given), holding(long))), "M[a]/Package[p]")
}
