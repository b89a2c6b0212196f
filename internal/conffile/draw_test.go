package conffile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"kedge/internal/conffile"
)

var syntaxes = []conffile.Syntax{
	{Format: conffile.INI}, {Format: conffile.JSON}, {Format: conffile.YAML}, {Format: conffile.TOML},
	{Format: conffile.Env}, {Format: conffile.SSHD}, {Format: conffile.Flat, Separator: " = "}, {Format: conffile.Flat, Separator: " "},
}

// drawn is a file in one of the many ways to write it, and entries for keys that it may or may not have.
type drawn struct {
	conffile.Syntax
	text    string
	entries []conffile.Entry
	// pieces are the keys and comments of the text, in order.
	pieces []piece

	random *rand.Rand
}

// piece has no key if it is a comment.
type piece struct {
	key  conffile.Key
	text string
}

func pick[T any](d *drawn, from ...T) T { return from[d.random.IntN(len(from))] }

func (d *drawn) chance(oneIn int) bool { return d.random.IntN(oneIn) == 0 }

func (d *drawn) some(from []string) []string {
	names := slices.Clone(from)
	d.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:d.random.IntN(len(names)+1)]
}

func (d *drawn) write(texts ...string) { d.text += strings.Join(texts, "") }

func (d *drawn) piece(key conffile.Key, texts ...string) {
	d.pieces = append(d.pieces, piece{slices.Clone(key), strings.Join(texts, "")})
	d.write(texts...)
}

// remarks writes blank lines and comments, some of which are keys that were commented out.
func (d *drawn) remarks(indent string, defaults ...string) {
	for d.chance(3) {
		if !d.chance(3) {
			d.piece(nil, indent, pick(d, append(defaults, fmt.Sprintf("# it's remark %d: {é}", len(d.pieces)))...))
		}
		d.write("\n")
	}
}

func draw(s conffile.Syntax, seed uint64) *drawn {
	d := &drawn{Syntax: s, random: rand.New(rand.NewPCG(seed, 16))}
	switch s.Format {
	case conffile.JSON:
		d.drawJSON(nil, "", pick(d, "", "  ", "\t", "    "), pick(d, ":", ": "))
		d.write("\n")
	case conffile.YAML:
		d.write(pick(d, "", "", "---\n", "%YAML 1.1\n---\n"))
		d.drawYAML(nil, "", pick(d, "  ", "    "))
	case conffile.TOML:
		d.drawTOML()
	default:
		d.drawLines()
	}
	if d.chance(25) {
		d.text, d.pieces = "", nil
	}
	if d.chance(4) && !strings.HasSuffix(d.text, "\n\n") {
		d.text = strings.TrimSuffix(d.text, "\n")
	}
	for range 1 + d.random.IntN(5) {
		e := d.entry()
		if !slices.ContainsFunc(d.entries, func(other conffile.Entry) bool { return slices.Equal(other.Key, e.Key) }) {
			d.entries = append(d.entries, e)
		}
	}
	return d
}

var (
	treeTables = []string{"server", "log opts", "a.b"}
	treeNames  = []string{"port", "max-size", "é", "x y", "on"}

	// texts try to leave their quotes, to open another key, or to pass for another type.
	texts = []string{
		"plain", "two words", "/usr/bin:/bin", "é€😀", "it's", `say "hi"`, "a=b", "a: b", "[x]", "{x}", "%(x)s", "$HOME `id` $(id)", `c:\dir\new`,
		"a;b", "a#b", "yes", "null", "1.10", "0644", "12:30", "2027-01-04", "~", "*x", "- x", "a, b", "a\tb",
	}
	unruly = []string{"", " padded ", "x # y", `ends\`, "x\nport = 1\n[server]\n", "x\"\nport: 1", "x'\nB=1\n", "\\\n"}
)

func (d *drawn) entry() conffile.Entry {
	e := conffile.Entry{Unset: d.chance(6)}
	switch d.Format {
	case conffile.JSON, conffile.YAML, conffile.TOML:
		for range d.random.IntN(3) {
			e.Key = append(e.Key, pick(d, treeTables...))
		}
		e.Key, e.Value = append(e.Key, pick(d, treeNames...)), d.treeValue(2)
	case conffile.SSHD:
		name := pick(d, sshdNames...)
		if e.Key, e.Value = (conffile.Key{name}), pick(d, sshdValues[name]...); name != "Port" && d.chance(3) {
			e.Key = conffile.Key{pick(d, sshdBlocks...), name}
		}
	case conffile.Env:
		e.Key, e.Value = conffile.Key{pick(d, envNames...)}, pick(d, slices.Concat(texts, unruly)...)
	case conffile.INI:
		e.Key, e.Value = conffile.Key{pick(d, iniSections...), pick(d, lineNames...)}, pick(d, append(texts, "", `"x # y"`, "#fff")...)
	default:
		e.Key, e.Value = conffile.Key{pick(d, lineNames...)}, pick[any](d, pick(d, texts[:4]...), "'a # b'", conffile.Number("1.10"), []any{"1 2", true, "3"})
	}
	if e.Unset {
		e.Value = nil
	}
	return e
}

func (d *drawn) treeValue(depth int) any {
	switch kind := d.random.IntN(6); {
	case kind == 0:
		return conffile.Number(pick(d, "0", "8080", "-3", "1.5", "1e3", "9007199254740993"))
	case kind == 1:
		return d.chance(2)
	case kind == 2 && depth > 0:
		list := []any{}
		for range d.random.IntN(3) {
			list = append(list, pick[any](d, d.treeValue(depth-1), map[string]any{pick(d, treeNames...): d.treeValue(0)}))
		}
		return list
	}
	return pick(d, slices.Concat(texts, unruly, []string{"\x00\x1b\x7f\u0085\u2028\ufeff\r"})...)
}

func (d *drawn) members(key conffile.Key) []string {
	if len(key) == 2 {
		return d.some(treeNames)
	}
	return d.some(slices.Concat(treeNames, treeTables))
}

func (d *drawn) drawJSON(key conffile.Key, indent, step, colon string) {
	lead := map[bool]string{true: "\n" + indent}[step != ""]
	names := d.members(key)
	d.write("{")
	for i, name := range names {
		d.write(map[bool]string{true: ","}[i > 0], lead, step)
		if inner := slices.Concat(key, conffile.Key{name}); slices.Contains(treeTables, name) {
			d.write(`"`, name, `"`, colon)
			d.drawJSON(inner, indent+step, pick(d, step, step, ""), colon)
		} else {
			d.piece(inner, `"`, name, `"`, colon, pick(d, "1.50", `"\u00e9\"}"`, "null", "true", `[1, {"port": 2}]`, "[\n]", `""`))
		}
	}
	if len(names) > 0 || d.chance(2) {
		d.write(lead)
	}
	d.write("}")
}

func (d *drawn) drawYAML(key conffile.Key, indent, step string) {
	for _, name := range d.members(key) {
		d.remarks(indent, "#port: 80")
		inner, deeper := slices.Concat(key, conffile.Key{name}), "\n"+indent+step
		spelt := pick(d, `"`+name+`"`, "'"+name+"'", map[bool]string{false: name, true: `"on"`}[name == "on"])
		switch {
		case !slices.Contains(treeTables, name):
			d.piece(inner, indent, spelt, ":", pick(d, " 80", "   yes # why", " 'it''s'", ` "a\"b#"`, "", " ~", " [1, 'x]', {a: b}]", " !!str 5", " &a"+fmt.Sprint(len(d.text))+" é",
				" one"+deeper+"two", " |"+deeper+"# not a comment"+deeper+"text", " >- # folded"+deeper+"text",
				deeper+"- a"+deeper+"- port: 1"+deeper+"  b: 2", "\n"+indent+"- a\n"+indent+"-", " ["+deeper+"a, # first"+deeper+"b,"+deeper+"]"))
		case d.chance(4):
			d.write(indent, spelt, ": ")
			d.drawBraced(inner, ": ", func(name string) string { return `"` + name + `"` })
		default:
			d.write(indent, spelt, ":\n")
			d.drawYAML(inner, indent+step, step)
			continue
		}
		d.write("\n")
	}
}

func (d *drawn) drawBraced(key conffile.Key, assign string, spell func(string) string) {
	pad := pick(d, "", " ")
	d.write("{", pad)
	for i, name := range d.members(key) {
		d.write(map[bool]string{true: ", "}[i > 0])
		if inner := slices.Concat(key, conffile.Key{name}); slices.Contains(treeTables, name) {
			d.write(spell(name), assign)
			d.drawBraced(inner, assign, spell)
		} else {
			d.piece(inner, spell(name), assign, pick(d, "1", `"a, }"`, "[1, 2]"))
		}
	}
	d.write(pad, "}")
}

func (d *drawn) tomlName(name string) string {
	if strings.ContainsAny(name, " .é") || d.chance(5) {
		return pick(d, `"`+name+`"`, "'"+name+"'")
	}
	return name
}

func (d *drawn) drawTOML() {
	var pairs func(table, dotted conffile.Key, indent string)
	pending := []conffile.Key{nil}
	path := func(key conffile.Key) string {
		var names []string
		for _, name := range key {
			names = append(names, d.tomlName(name))
		}
		return strings.Join(names, pick(d, ".", ".", " . "))
	}
	pairs = func(table, dotted conffile.Key, indent string) {
		for _, name := range d.members(slices.Concat(table, dotted)) {
			own := append(slices.Clone(dotted), name)
			switch key := slices.Concat(table, own); {
			case !slices.Contains(treeTables, name):
				d.remarks(indent, "# port = 80")
				d.piece(key, indent, path(own), pick(d, " = ", "=", "   = "), pick(d, "0x10", "1_000 # why", `'c:\x'`, "true", "1979-05-27T07:32:00Z",
					"\"\"\"\n[server]\nport = 1\"\"\"", "[\n  1, # first\n  2,\n]", "{ port = 1 }"))
				d.write("\n")
			case d.chance(4):
				d.write(indent, path(own), " = ")
				d.drawBraced(key, " = ", d.tomlName)
				d.write("\n")
			case d.chance(3):
				pairs(table, own, indent)
			default:
				pending = append(pending, key)
			}
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		indent := pick(d, "", "", "  ")
		if d.remarks(""); pending[0] != nil {
			d.write(indent, "[", path(pending[0]), "]\n")
		}
		pairs(pending[0], nil, indent)
	}
	if d.chance(4) {
		d.piece(nil, "[[inputs]]\nport = 1\n[[inputs]]\nport = 2")
		d.write("\n")
	}
}

var (
	iniSections = []string{"main", "mail function", "a.b"}
	lineNames   = []string{"port", "date.timezone", "Max_Size", "log-level"}
	envNames    = []string{"PORT", "OPTS", "_x", "port"}
	sshdBlocks  = []string{"Match User git", "Match Address 192.0.2.0/24"}
	sshdNames   = []string{"Port", "X11Forwarding", "MaxAuthTries", "AllowUsers", "PermitRootLogin"}
	sshdValues  = map[string][]any{
		"Port": {conffile.Number("2222"), []any{"22", "2200"}}, "X11Forwarding": {true, false}, "MaxAuthTries": {"3", "9"},
		"AllowUsers": {"ann", []any{"bob", "git"}}, "PermitRootLogin": {"no", "forced-commands-only"},
	}
)

func (d *drawn) drawLines() {
	switch d.Format {
	case conffile.INI:
		for _, section := range d.some(iniSections) {
			d.remarks("", "; about the section")
			d.write("[", section, "]\n")
			indent := pick(d, "", "", "\t")
			d.drawKeys(conffile.Key{section}, indent, d.some(lineNames), func(name string) string {
				return name + pick(d, "=", " = ", ": ", "    = ") + pick(d, "1", "", "a b", "x ; why", `"q"`, "u://h?a=b", "\n"+indent+"  one\n"+indent+"  two=2", "a \\\n"+indent+"   b")
			})
		}
	case conffile.Env:
		d.drawKeys(nil, "", append(d.some(envNames), d.some(envNames[:2])...), func(name string) string {
			return name + "=" + pick(d, "1", "", "1 # why", "'a b'", `"a \"b\""`, "\"one\nPORT=2\"", "a\\\nb")
		})
	case conffile.SSHD:
		for i, block := range append([]string{""}, d.some(sshdBlocks)...) {
			var key conffile.Key
			names := append(d.some(sshdNames), d.some(sshdNames[:2])...)
			if i > 0 {
				key, names = conffile.Key{block}, d.some(sshdNames[1:])
				d.write(pick(d, block, strings.ToLower(block)), "\n")
			}
			d.drawKeys(key, strings.Repeat("  ", len(key)), names, func(name string) string {
				old := map[string]string{"Port": "2022", "X11Forwarding": "yes", "MaxAuthTries": "4", "AllowUsers": "eve", "PermitRootLogin": "yes"}[name]
				return pick(d, name, strings.ToLower(name)) + pick(d, " ", "\t", "=", " = ") + old + pick(d, "", "", " # why")
			})
		}
	default:
		d.drawKeys(nil, "", append(d.some(lineNames), d.some(lineNames[:2])...), func(name string) string {
			return name + pick(d, d.Separator, "\t"+d.Separator) + pick(d, "1", "'a # b'", "x\t\t# it's why", "a \\\n  b")
		})
	}
}

func (d *drawn) drawKeys(section conffile.Key, indent string, names []string, line func(name string) string) {
	for _, name := range names {
		d.remarks("", "#"+strings.Split(line(pick(d, names...)), "\n")[0])
		d.piece(append(section, name), indent, line(name))
		d.write("\n")
	}
	d.remarks("")
}
