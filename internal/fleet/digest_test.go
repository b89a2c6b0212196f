package fleet_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"kedge/internal/fleet"
)

const clean = `
@Host h
labels:
  country: "no"
@Package p
desired:
  version: "1.10"
  hold: true
@File a
requires: ["Package[p]"]
desired:
  path: /a
  owner: root
  mode: "0644"
  content: |
    größe {{ labels.country }}
    two
@File b
desired:
  path: /b
  owner: root
  content: "text\n"
@Service s
restartOn: ["File[a]", "File[b]"]
desired:
  state: running
`

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func inUTF16(order unicode.Endianness) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	}
}

func digestAfter(t *testing.T, change func(string) string) string {
	t.Helper()
	text := string(tree(clean)["datum.yaml"].Data)
	if change(text) == text {
		t.Fatal("the change changes nothing")
	}
	return resolve(t, fstest.MapFS{"datum.yaml": {Data: []byte(change(text))}, "text": {Data: []byte("text\n")}}, fleet.Target{}).Digest
}

func TestSpellingsGiveOneDigest(t *testing.T) {
	want := resolve(t, tree(clean), fleet.Target{}).Digest
	for name, change := range map[string]func(string) string{
		"BOM":              func(text string) string { return "\ufeff" + text },
		"CRLF":             replacing("\n", "\r\n"),
		"CR":               replacing("\n", "\r"),
		"UTF-16LE":         inUTF16(unicode.LittleEndian),
		"UTF-16BE":         inUTF16(unicode.BigEndian),
		"no final newline": strings.TrimSpace,
		"stray separators": func(text string) string {
			return strings.ReplaceAll(text, "---\n", "---\n# none\n--- \n") + "...\n---\n"
		},
		"directive":         func(text string) string { return "%YAML 1.2\n" + text },
		"merge key":         replacing("path: /a\n  owner: root", "<<: {owner: root, path: /overridden}\n  path: /a"),
		"anchor":            replacing("path: /b\n  owner: root", "<<: [&own {owner: root}, *own]\n  path: /b"),
		"anchor of another": replacing("path: /a\n  owner: root", "path: /a\n  owner: &own root", "path: /b\n  owner: root", "path: /b\n  owner: *own"),
		"True":              replacing("true", "True"),
		"yes":               replacing("true", "yes"),
		"letter case":       replacing("type: File", "type: file", "type: Layer", "type: LAYER", "running", "Running", "Package[", "package["),
		"unquoted":          replacing(`"0644"`, "644", `"1.10"`, "1.10", `"no"`, "no"),
		"octal":             replacing(`"0644"`, "0o644"),
		"default state":     replacing("path: /a", "path: /a\n  state: present"),
		"order of a set":    replacing(`"File[a]", "File[b]"`, `"File[b]", "File[a]", "File[b]"`),
		"pattern":           replacing(`"File[a]", "File[b]"`, `"File[?]"`),
		"source":            replacing(`content: "text\n"`, "source: ./text"),
		"template":          replacing(`content: "text\n"`, "template: text"),
		"other layer name":  replacing("name: all", "name: other"),
	} {
		t.Run(name, func(t *testing.T) { same(t, digestAfter(t, change), want) })
	}
}

func TestEveryDifferenceChangesTheDigest(t *testing.T) {
	seen := map[string]string{resolve(t, tree(clean), fleet.Target{}).Digest: "none"}
	for name, change := range map[string]func(string) string{
		"content":  replacing("two", "too"),
		"label":    replacing(`"no"`, "se"),
		"mode":     replacing("0644", "0640"),
		"version":  replacing("1.10", "1.1"),
		"boolean":  replacing("true", "false"),
		"name":     replacing("name: s\n", "name: t\n"),
		"requires": replacing(`["Package[p]"]`, "[]"),
		"trigger":  replacing("restartOn", "reloadOn"),
		"reboot":   replacing("name: b", "name: b\nrebootRequired: true"),
		"drift":    replacing("name: b", "name: b\ndrift: report"),
		"field":    replacing("path: /b\n  owner", "path: /b\n  group"),
	} {
		digest := digestAfter(t, change)
		if other, taken := seen[digest]; taken {
			t.Errorf("the changes %s and %s give one digest", name, other)
		}
		seen[digest] = name
	}
}

func TestDigestIgnoresHostAndLayout(t *testing.T) {
	one := resolve(t, tree("@Package a\n@Package b\ndesired: {version: 1, hold: true}"), fleet.Target{Host: "one"})
	other := resolve(t, tree("@Package b\ndesired: {hold: true}\n-- z/l.yml --\n@Layer z\n@Package b\ndesired: {version: 1}\n@Package a"), fleet.Target{Host: "other"})
	same(t, one.Digest, other.Digest)
}
