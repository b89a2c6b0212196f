//go:build system

package conformance_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kedge/internal/manifest"
)

var (
	seeds     = flag.Int("seeds", 2, "how many seeds each property is tried with")
	firstSeed = flag.Int("first-seed", 1, "the first of those seeds")
)

// forEachSeed tries a property on a furnished machine for each seed.
func forEachSeed(t *testing.T, property func(*node, *rand.Rand)) {
	forEachSeedOn(t, furnished, property)
}

func forEachSeedOn(t *testing.T, boot func(*testing.T) *node, property func(*node, *rand.Rand)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			property(boot(t), rand.New(rand.NewPCG(uint64(seed), 0)))
		})
	}
}

// drawing is a valid manifest for a furnished machine, in the making.
type drawing struct {
	*rand.Rand
	// destructive allows what pruning never takes back: removals, locks, the keys and passwords of others, and
	// content that a File ceases to declare.
	destructive bool
	documents   []document
}

func drawManifest(random *rand.Rand, destructive bool) []document {
	d := drawing{Rand: random, destructive: destructive}
	for _, part := range []func(){d.accounts, d.software, d.mounts, d.trees, d.files, d.keys, d.settings, d.services} {
		part()
	}
	return d.documents
}

func describe(documents []document) string {
	var text strings.Builder
	for _, d := range documents {
		_, rest, _ := strings.Cut(d.yaml, "desired: ")
		fmt.Fprintf(&text, "  %s %s\n", d.ref, strings.ReplaceAll(strings.TrimSpace(rest), "\n", " "))
	}
	return text.String()
}

func (d *drawing) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

// someOf joins each of the fields or leaves it out, so that a later manifest drops some.
func (d *drawing) someOf(fields ...string) string {
	var chosen strings.Builder
	for _, field := range fields {
		if d.IntN(2) == 0 {
			chosen.WriteString(field + ", ")
		}
	}
	return chosen.String()
}

// orDestroy now and then gives one of the destructive forms in place of the usual one.
func (d *drawing) orDestroy(usual string, destructive ...string) string {
	if d.destructive && d.IntN(3) == 0 {
		return d.oneOf(destructive...)
	}
	return usual
}

func (d *drawing) add(ref, desired string, more ...string) {
	d.documents = append(d.documents, declare(ref, desired, more...))
}

// maybe adds a resource two times in three, and reports whether it did.
func (d *drawing) maybe(ref, desired string, more ...string) bool {
	if d.IntN(3) == 0 {
		return false
	}
	d.add(ref, desired, more...)
	return true
}

func (d *drawing) has(ref string) bool {
	return slices.ContainsFunc(d.documents, func(doc document) bool { return doc.ref == ref })
}

// restartOn names those of the resources that the manifest has.
func (d *drawing) restartOn(refs ...string) string {
	if refs = slices.DeleteFunc(refs, func(ref string) bool { return !d.has(ref) }); len(refs) == 0 {
		return ""
	}
	return "restartOn: ['" + strings.Join(refs, "', '") + "']"
}

func (d *drawing) accounts() {
	if d.maybe("Group[team]", "gid: 4200") {
		d.maybe("User[ada]", "uid: 4201, primaryGroup: team, "+
			d.someOf("comment: Ada", "shell: /bin/bash", d.oneOf("memberOf: [ops]", "memberOf: [ops, video]"), "authorizedKeys: ["+key+"]"))
	}
	d.maybe("Group[ops]", "gid: 4310")
	d.maybe("User[olga]", d.orDestroy(d.someOf("comment: Olga K.", "shell: /bin/bash", "memberOf: [audio]"),
		"state: absent", "locked: true, groups: [video]", "passwordRef: password, authorizedKeys: ["+key+"]"))
	if d.destructive {
		d.maybe("Group[interns]", "state: absent")
	}
}

func (d *drawing) software() {
	if d.maybe("Repository[extra]", "url: 'file:///opt/extra', suite: ./, unsigned: true, id: "+d.oneOf("extra", "parked")) {
		d.maybe("Package[extra]", "")
	}
	if d.maybe("Package[tool]", d.someOf("hold: true", "version: 1.0-1")) {
		d.maybe("File[tool]", `path: /etc/tool.conf, content: "tuned\n"`)
	}
	d.maybe("Package[vendor]", d.orDestroy(d.someOf("hold: true"), "state: absent"))
	d.maybe("Package[vendor-held]", d.someOf("hold: false"))
}

func (d *drawing) mounts() {
	if d.maybe("Mount[scratch]", "path: /srv/new/scratch, device: tmpfs, fstype: tmpfs, options: "+d.oneOf("[size=4m]", "[size=8m, noexec]")) {
		d.maybe("File[in-scratch]", `path: /srv/new/scratch/note, content: "in memory\n"`)
	}
	d.maybe("Mount[view]", "path: /srv/view, device: /usr/share/base-files, fstype: none, options: [bind, ro]")
	d.maybe("Mount[own]", "path: /srv/own/mnt, "+d.orDestroy("device: tmpfs, fstype: tmpfs, options: [size=3m, nosuid]", "state: absent"))
}

func (d *drawing) trees() {
	source := func() string { return "source: " + d.oneOf("tree-1", "tree-2") }
	d.maybe("Directory[new]", "path: /srv/new/tree, "+d.someOf(source(), "purge: true", "mode: 750", "owner: daemon"))
	d.maybe("Directory[own]", "path: /srv/own/tree, "+
		d.orDestroy(d.someOf(source(), "mode: 755", "owner: games"), "state: absent", "purge: true, "+source()))
	d.maybe("Archive[dist]", "path: "+d.oneOf("/srv/new/dist", "/srv/own/dist")+", "+d.someOf("owner: daemon")+archiveOf(d.IntN(2)))
	d.maybe("Checkout[app]", "path: "+d.oneOf("/srv/new/app", "/srv/own/app")+", "+
		d.orDestroy(d.someOf("owner: daemon")+"url: 'file:///opt/app', commit: '{{ values.commits."+d.oneOf("first", "second")+" }}'", "state: absent"))
}

func (d *drawing) files() {
	content := func() string { return `content: "` + d.oneOf("red", "blue") + `\n"` }
	owner := "owner: daemon"
	if d.has("User[ada]") {
		owner = "owner: ada"
	}
	d.maybe(d.oneOf("File[new]", "File[renamed]"),
		"path: "+d.oneOf("/srv/new/a/b/file", "/srv/new/a/b/file", "/srv/new/moved")+", "+d.someOf("mode: 600", owner)+content())
	d.maybe("File[app]", "path: /srv/own/app.conf, "+d.someOf("mode: 644", "group: games")+d.orDestroy(content(), ""))
	d.maybe("File[plain]", "path: /srv/own/plain, "+d.orDestroy(d.someOf("mode: 755"), content(), "state: absent"))
	d.maybe("Symlink[new]", "path: /srv/new/current, "+d.someOf("owner: daemon")+"target: "+d.oneOf("/srv/own", "/etc"))
	d.maybe("Symlink[own]", "path: /srv/own/link, "+d.orDestroy(d.someOf("owner: games")+"target: lines.conf", "state: absent"))
	d.maybe("Line[level]", "path: /srv/own/lines.conf, match: '^level', line: level = "+d.oneOf("debug", "warn"))
	d.maybe("Line[added]", "path: /srv/own/lines.conf, line: "+d.oneOf("colour = on", "sound = off"))
	d.maybe("Line[anchored]", "path: /srv/own/blocks.conf, line: early, "+d.oneOf("before", "after")+": ^mine")
	d.maybe("Line[replaced]", "path: /srv/own/blocks.conf, "+d.oneOf("match: old, replace: ", "match: '= .*', replace: = ")+d.oneOf("new", "newer"))
	d.maybe("Block[own]", "path: /srv/own/blocks.conf, "+d.orDestroy(content(), "state: absent"))
	d.maybe("Block[new]", "path: "+d.oneOf("/srv/own/blocks.conf", "/srv/new/blocks.conf")+", "+d.someOf("before: ^mine")+content())
	d.maybe("Line[port]", "path: /srv/own/lines.conf, match: '^port', "+d.orDestroy("line: port = 3", "state: absent"))
}

func (d *drawing) settings() {
	d.maybe("Sysctl[net.ipv4.ip_default_ttl]", "value: "+d.oneOf("70", "80"))
	d.maybe("Sysctl[net.ipv4.tcp_fin_timeout]", "value: "+d.oneOf("20", "30"))
	d.maybe("Exec[seed]", "command: echo seeded >/srv/own/seed, creates: /srv/own/seed, undo: rm -f /srv/own/seed")
	// No pruning takes a Script back, so it is always there. Its remove would show on the disk.
	level := d.oneOf("low", "mid", "high")
	d.add("Script[knob]", "get: [cat, /opt/knob], want: "+level+", set: echo "+level+" >/opt/knob, remove: touch /srv/own/removed")
	d.maybe("Check[sane]", "command: test -d /srv/own")
}

func (d *drawing) services() {
	d.maybe("File[busy-tuning]", `path: /etc/systemd/system/busy.service.d/tuning.conf, content: "[Service]\nEnvironment=LEVEL=`+d.oneOf("1", "2")+`\n"`)
	// Without its trigger, a running service would go on with a configuration that depends on the history.
	if triggers := d.restartOn("File[app]", "File[busy-tuning]"); triggers != "" {
		d.add("Service[busy]", "state: running, "+d.someOf("enabled: false"), triggers)
	} else {
		d.maybe("Service[busy]", d.someOf("state: stopped", "enabled: false"))
	}
	d.maybe("Service[idle]", d.someOf("state: running", "enabled: true"), d.restartOn("File[app]"))

	if d.maybe("User[made]", "uid: 902, system: true") {
		unit := `[Service]\nUser=made\nExecStart=/bin/sh -c 'echo ` + d.oneOf("1", "2") + ` >/run/loaded/made; exec sleep infinity'\n` +
			`ExecStopPost=rm -f /run/loaded/made\n[Install]\nWantedBy=multi-user.target\n`
		d.add("File[made-unit]", `path: /etc/systemd/system/made.service, content: "`+unit+`"`)
		d.add("Service[made]", "state: running, "+d.someOf("enabled: true"), d.restartOn("File[made-unit]"))
	}
}

func TestDrawnManifestsHaveEveryType(t *testing.T) {
	var documents []document
	for random, i := rand.New(rand.NewPCG(1, 0)), 0; i < historyLength; i++ {
		documents = append(documents, drawManifest(random, false)...)
	}
	for _, kind := range manifest.Types {
		if !slices.ContainsFunc(documents, func(d document) bool { return strings.HasPrefix(d.ref, string(kind)+"[") }) {
			t.Errorf("no %s is drawn, so nothing shows that it is undone and pruned", kind)
		}
	}
}
