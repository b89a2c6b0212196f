package native_test

import (
	"strconv"
	"strings"
	"testing"

	"kedge/internal/node/engine"
)

func conf(text string) string { return "conf 0644 " + strconv.Quote(text) }

func TestASettingShowsItsKeysAndThenIsQuiet(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(conf("[PHP]\n;date.timezone =\nexpose_php = On\nold = 1\n"))
	const setting = `Setting[php] {path: /conf, format: ini, set: {PHP: {date.timezone: UTC, expose_php: Off}}, unset: [PHP.old]}`
	expect(t, "the pass", report(m.apply(setting)), `
		Setting[php] update converged: PHP."date.timezone", PHP.expose_php, PHP.old in /conf
		    --- a/conf
		    +++ b/conf
		    @@ -1,4 +1,4 @@
		     [PHP]
		     ;date.timezone =
		    -expose_php = On
		    -old = 1
		    +date.timezone = UTC
		    +expose_php = Off`)
	expect(t, "the next pass", report(m.apply(setting)), "Setting[php] none converged")
}

func TestASettingWatchesItsFileAndWhereThatLeads(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(conf("") + "\nlink -> conf")
	var watched []string
	for _, target := range m.program(`Setting[s] {path: /link, format: env, set: {A: 1, B: 2}}`).(engine.Watchable).Targets() {
		watched = append(watched, target.Ref+" "+target.Path)
	}
	expect(t, "the targets", strings.Join(watched, ", "), "Setting[s] /link, Setting[s] /conf")
}

func TestASettingKeepsTheTypesOfItsValues(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(conf(`{"z":0}`))
	m.apply(`Setting[s] {path: /conf, format: json, set: {a: 1.10, b: "80", c: true, d: no, e: 0644, f: "{{ add 1 2 }}", g: [1, {x: y}], h: {}, i: "n{{ add 1 2 }}"}}`)
	expect(t, "the disk", list(t, m.root), conf(`{"z":0,"a":1.10,"b":"80","c":true,"d":"no","e":"0644","f":3,"g":[1,{"x":"y"}],"i":"n3"}`))
}

func TestAFileThatASettingCannotEditIsLeftAlone(t *testing.T) {
	t.Parallel()
	for text, cause := range map[string]string{
		"{\n  // mine\n}\n":     "cannot edit /conf, so it is unchanged: line 2: invalid JSON: it has a comment",
		"\xff\xfe{\x00}\x00":    "cannot edit /conf: it has NUL bytes, so it is binary or UTF-16",
		"{\"a\": 0,\n\"b\": 1}": "cannot edit /conf, so it is unchanged: line 2: b holds no keys, so b.c cannot lie in it",
	} {
		m := newMachine(t)
		m.put(conf(text))
		expect(t, "the pass", report(m.apply(`Setting[s] {path: /conf, format: json, set: {a: 1, b: {c: 2}}}`)), "Setting[s] none failed: "+cause)
		expect(t, "the disk", list(t, m.root), conf(text))
	}
}

func TestASettingKeepsASecretPrivate(t *testing.T) {
	t.Parallel()
	const setting = `Setting[s] {path: /conf, format: env, set: {TOKEN: "{{ secrets.token }}"}}`
	m := newMachine(t)
	m.secrets["token"] = "a\"\nADMIN=$yes"
	expect(t, "a new file", report(m.apply(setting)), "Setting[s] create converged: /conf is missing (sensitive, so no diff)")
	expect(t, "the disk", list(t, m.root), `conf 0600 "TOKEN=\"a\\\"\nADMIN=\\$yes\"\n"`)

	m.put(conf("A=1\n"))
	expect(t, "an open file", report(m.apply(setting)), "Setting[s] none failed: it holds a secret, and every user can read /conf; declare that file's mode with a File")
	flat := report(m.apply(`Setting[s] {path: /new, format: flat, separator: " ", set: {token: "{{ secrets.token }}"}}`))
	if !strings.Contains(flat, "token must be one line") || strings.Contains(flat, "ADMIN") || m.has("new") {
		t.Errorf("a secret of two lines in a flat file: %s", flat)
	}
}

func TestSettingsArePrunedKeyByKey(t *testing.T) {
	t.Parallel()
	const found = "a  = 1 # mine\nb = 2\nc = 3\n"
	setting := func(name, fields string) string {
		return "Setting[" + name + "] {path: /conf, format: toml, " + fields + "}\n"
	}
	m := newMachine(t)
	m.put(conf(found))
	m.ship(pruningHead, setting("one", "set: {a: 9, b: 9, c: 9, t: {d: 9}}"))
	for _, step := range []struct{ documents, report, text string }{
		{
			setting("one", "set: {a: 9, c: 9}") + setting("two", "set: {b: 9, t: {d: 9}}"),
			"Setting[one] none converged\nSetting[two] none converged", "a  = 9 # mine\nb = 9\nc = 9\n\n[t]\nd = 9\n",
		},
		{
			setting("one", "set: {a: 9}, unset: [c]") + setting("two", "set: {b: 9}"),
			"Setting[one] update converged: c in /conf\nSetting[two] update converged: no longer declared: remove t.d from /conf", "a  = 9 # mine\nb = 9\n",
		},
		{
			setting("two", "set: {b: 9}"),
			"Setting[one] update converged: no longer declared: put back a in /conf\nSetting[two] none converged", "a  = 1 # mine\nb = 9\n",
		},
		{"Check[c] {command: [\"true\"], state: absent}", "Setting[two] update converged: no longer declared: put back b in /conf", "a  = 1 # mine\nb = 2\n"},
	} {
		options := byHand
		options.OmitDiffs = true
		pass := m.run(m.load(m.repository(pruningHead, step.documents)), options)
		expect(t, step.documents, report(pass)+leftovers(pass), step.report)
		expect(t, "the disk", list(t, m.root), conf(step.text))
	}
}

func TestAFileThatASettingMadeGoesWithItsLastKey(t *testing.T) {
	t.Parallel()
	for format, set := range map[string]string{
		"ini": "{s: {KEY: 1}}", "json": "{s: {KEY: 1}}", "yaml": "{s: {KEY: 1}}", "toml": "{s: {KEY: 1}}",
		"env": "{KEY: 1}", "flat, separator: =": "{KEY: 1}", "sshd, validate: none": "{Match User git: {KEY: 1}}",
	} {
		setting := func(key string) string {
			return "Setting[" + key + "] {path: /new/conf, format: " + format + ", set: " + strings.ReplaceAll(set, "KEY", key) + "}\n"
		}
		m := newMachine(t)
		for _, documents := range []string{setting("a"), setting("a") + setting("b"), setting("b")} {
			if pass := m.ship(pruningHead, documents); strings.Contains(report(pass), "failed") || !m.has("new/conf") {
				t.Fatal(report(pass))
			}
		}
		m.ship(pruningHead, "File[other] {path: /other}")
		expect(t, format, list(t, m.root), `other 0644 ""`)
	}
}

func TestAKeyThatLeavesWithoutPruningIsALeftover(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(conf("A=0\n"))
	m.ship(repositoryHead, `Setting[s] {path: /conf, format: env, set: {A: 1, B: 2}}`)
	next := m.program(`Setting[s] {path: /conf, format: env, set: {B: 2}}`)
	expect(t, "the leftovers", leftovers(m.run(next, byHand)), "Setting[s] A of /conf stays: it is no longer declared, and prune is off (new)")
	m.run(next, engine.Options{Prune: engine.PruneLeftovers})
	expect(t, "when asked", list(t, m.root), conf("A=0\nB=2\n"))
}

func TestPruningASettingGivesNoAccessAndMakesNoFile(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`htpasswd 0600 "ann:old\nbob:same\n"` + "\n" + conf("A=0\n"))
	m.ship(pruningHead, `Setting[users] {path: /htpasswd, format: flat, separator: ":", set: {ann: new, bob: same}}
		Setting[s] {path: /conf, format: env, set: {A: 1}}`)
	m.ship(repositoryHead, `File[conf] {path: /conf, state: absent}
		Setting[users] {path: /htpasswd, format: flat, separator: ":", set: {ann: new, bob: same}}`)
	m.run(m.program("File[conf] {path: /conf, state: absent}"), engine.Options{Prune: engine.PruneLeftovers})
	expect(t, "the disk", list(t, m.root), `htpasswd 0600 "bob:same\n"`)
}

func TestASettingIsUndone(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(conf("a: 1\nb: 2\n"))
	m.ship(pruningHead, `Setting[s] {path: /conf, format: yaml, set: {a: 8}}`)
	m.try(m.repository(pruningHead, `Setting[s] {path: /conf, format: yaml, set: {c: 9}, unset: [b]}`))
	expect(t, "the new work", list(t, m.root), conf("a: 1\nc: 9\n"))
	expect(t, "the remnants", m.undo(), "")
	expect(t, "after the undo", list(t, m.root), conf("a: 8\nb: 2\n"))
	m.ship(pruningHead, `Setting[s] {path: /conf, format: yaml, set: {}}`)
	expect(t, "after pruning", list(t, m.root), conf("a: 1\nb: 2\n"))
}

func TestASettingNamesTheFileThatOverridesItInARootWithNoSSHD(t *testing.T) {
	t.Parallel()
	const main = `etc/ssh/sshd_config 0644 "Include sshd_config.d/*.conf\nPort 22\nMaxAuthTries 6\n"` + "\n"
	for _, test := range []struct{ files, path, set, cause string }{
		{main, "sshd_config.d/00.conf", "MaxAuthTries: 3", ""},
		{main + `etc/ssh/sshd_config.d/50.conf 0644 "maxauthtries 3\n"`, "sshd_config", "MaxAuthTries: 3", ""},
		{main + `etc/ssh/sshd_config.d/.0.conf 0644 "MaxAuthTries 9\n"`, "sshd_config", "MaxAuthTries: 3", ""},
		{main + `etc/ssh/sshd_config.d/50.conf 0644 "Match User a\nMaxAuthTries 9\n"`, "sshd_config", "MaxAuthTries: 3", ""},
		{main, "second_config", "Port: 2222", ""},
		{main + `etc/ssh/sshd_config.d/50.conf 0644 "\nMaxAuthTries 9\n"`, "sshd_config", "MaxAuthTries: 3", "line 2 of /etc/ssh/sshd_config.d/50.conf sets maxauthtries first, and wins"},
		{main, "sshd_config.d/00.conf", "Port: 2222", "line 2 of /etc/ssh/sshd_config adds to port"},
		{main, "sshd_config.d/00.cfg", "Port: 22", "/etc/ssh/sshd_config does not include /etc/ssh/sshd_config.d/00.cfg"},
		{`etc/ssh/sshd_config 0644 "Include sshd_config\n"`, "sshd_config", "Port: 22", "/etc/ssh/sshd_config leads to more than 1000 files, or includes itself"},
	} {
		m := newMachine(t)
		m.put(test.files)
		setting := "Setting[s] {path: /etc/ssh/" + test.path + ", format: sshd, set: {" + test.set + "}}"
		m.apply(setting)
		want := "Setting[s] none converged"
		if test.cause != "" {
			want = "Setting[s] none failed: " + test.cause
		}
		expect(t, setting, report(m.apply(setting)), want)
	}
}
