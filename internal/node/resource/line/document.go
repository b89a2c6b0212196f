package line

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const byteOrderMark = "\ufeff"

// syntax is how a file marks its sections.
type syntax int

const (
	// ini has headers such as [main]. A file with none is one section.
	ini syntax = iota
	// sshd has Match blocks, and its global settings come before them.
	sshd
	// ssh has Host and Match blocks.
	ssh
)

var headers = sync.OnceValue(func() map[syntax]*regexp.Regexp {
	const criteria = `!?(?:all|user|group|host|address|localaddress|localport|rdomain|invalid-user|version)`
	return map[syntax]*regexp.Regexp{
		// A name with spaces around it, as in OpenSSL's `[ req ]`, is one word. That keeps a shell's `[ -f x ]` out.
		ini:  regexp.MustCompile(`^\s*\[([^\s\]].*?|\s+\w[\w.-]*\s*)\]\s*(?:[#;].*)?$`),
		sshd: regexp.MustCompile(`(?i)^\s*(match\s+` + criteria + `(?:[\s=][^#]*)?)(?:#.*)?$`),
		ssh:  regexp.MustCompile(`(?i)^\s*((?:host|match)\s[^#]*)(?:#.*)?$`),
	}
})

// header returns the name of the section that a line opens.
func (s syntax) header(text string) (name string, is bool) {
	// Most lines are spared the expression.
	if start := strings.TrimLeft(text, " \t"); start == "" || strings.HasPrefix(start, "[[ ") || !strings.Contains([]string{ini: "[", sshd: "Mm", ssh: "HhMm"}[s], start[:1]) {
		return "", false
	}
	found := headers()[s].FindStringSubmatch(text)
	if found == nil {
		return "", false
	}
	return tidy(found[1]), true
}

// isGlobal reports whether a line is one of sshd's settings, and not indented as if for a Match block.
func (s syntax) isGlobal(text string) bool {
	_, isHeader := s.header(text)
	return s == sshd && !isHeader && !isIndented(text)
}

func tidy(name string) string { return strings.Join(strings.Fields(name), " ") }

// document is a text file in sections. Section 0 is what comes before the first header, and has no name.
type document struct {
	mark string
	// lines have their endings, and in has the section of each.
	lines  []string
	in     []int
	names  []string
	syntax syntax
}

func parse(name, text string) *document {
	body := strings.TrimPrefix(text, byteOrderMark)
	d := &document{mark: text[:len(text)-len(body)], lines: slices.Collect(strings.Lines(body)), names: []string{""}}
	d.syntax = d.detect(name)
	section, previous := 0, ""
	for i := range d.lines {
		switch title, opens := d.syntax.header(d.text(i)); {
		case opens && isIndented(d.text(i)) && (strings.HasSuffix(previous, "[") || strings.HasSuffix(previous, ",")):
		// It is a row of an array, as in TOML.
		case opens && d.syntax == sshd && strings.EqualFold(title, "Match all"):
			section = 0
		case opens:
			section, d.names = len(d.names), append(d.names, title)
		}
		if d.in = append(d.in, section); !isRemark(d.lines[i]) {
			previous = strings.TrimSpace(d.lines[i])
		}
	}
	return d
}

// detect knows the client's file by its name alone, since lines of many other files start with "host".
func (d *document) detect(name string) syntax {
	base, dir := path.Base(name), path.Base(path.Dir(name))
	has := func(s syntax) bool {
		return slices.ContainsFunc(d.lines, func(whole string) bool {
			_, is := s.header(withoutEnding(whole))
			return is
		})
	}
	switch {
	case base == "ssh_config" || dir == "ssh_config.d" || base == "config" && dir == ".ssh":
		return ssh
	case base == "sshd_config" || dir == "sshd_config.d" || has(sshd) && !has(ini):
		return sshd
	}
	return ini
}

func (d *document) String() string    { return d.mark + strings.Join(d.lines, "") }
func (d *document) text(i int) string { return withoutEnding(d.lines[i]) }

// set gives a line another text, and leaves it its ending.
func (d *document) set(i int, text string) { d.lines[i] = text + d.lines[i][len(d.text(i)):] }

// before is the section of the line before the one at i.
func (d *document) before(i int) int {
	if i == 0 {
		return 0
	}
	return d.in[i-1]
}

// opens reports whether a line is the header of its section.
func (d *document) opens(i int) bool { return d.in[i] > 0 && d.in[i] != d.before(i) }

// openEnd is the last line, quoted, if that has no ending.
func (d *document) openEnd() string {
	if last := len(d.lines) - 1; last >= 0 && d.text(last) == d.lines[last] {
		return strconv.Quote(d.text(last))
	}
	return ""
}

// reopen takes the ending from the last line, if that is the one which openEnd once gave.
func (d *document) reopen(openEnd string) {
	if last := len(d.lines) - 1; last >= 0 && strconv.Quote(d.text(last)) == openEnd {
		d.lines[last] = d.text(last)
	}
}

func withoutEnding(line string) string {
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
}

// sshKeywords are the words of a header whose case ssh ignores.
var sshKeywords = strings.Fields("host match all user group address localaddress localport rdomain version exec originalhost localuser")

// isNamed ignores the case of ssh's keywords, and of nothing else.
func (d *document) isNamed(section int, name string) bool {
	return slices.EqualFunc(strings.Fields(d.names[section]), strings.Fields(name), func(a, b string) bool {
		return a == b || d.syntax != ini && strings.EqualFold(a, b) && slices.Contains(sshKeywords, strings.ToLower(a))
	})
}

// opensFilledSection reports whether a line is a header with settings below it.
func (d *document) opensFilledSection(text string) bool {
	if _, is := d.syntax.header(text); !is {
		return false
	}
	for i := range d.lines {
		if d.text(i) == text && d.in[i] > 0 && slices.ContainsFunc(d.lines[i+1:d.end(d.in[i])], func(line string) bool { return !isRemark(line) }) {
			return true
		}
	}
	return false
}

// title is the header of a section with this name.
func (d *document) title(name string) string {
	if d.syntax == ini {
		return "[" + name + "]"
	}
	return name
}

// end is where a section takes another line: before the blank lines and comments that lead to the next header.
func (d *document) end(section int) int {
	start := 0
	if section > 0 {
		start = slices.Index(d.in, section)
	}
	length := slices.IndexFunc(d.in[start:], func(other int) bool { return other != section })
	if length < 0 {
		return len(d.lines)
	}
	at := start + length
	for at > start && isRemark(d.lines[at-1]) {
		at--
	}
	return at
}

func isRemark(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#' || line[0] == ';'
}

// insert adds lines with the ending that the file has. It leaves the sections out of date.
func (d *document) insert(at int, texts ...string) {
	newline := "\n"
	for _, whole := range d.lines {
		if strings.HasSuffix(whole, "\n") {
			newline = whole[len(withoutEnding(whole)):]
		}
	}
	if at > 0 && !strings.HasSuffix(d.lines[at-1], "\n") {
		d.lines[at-1] += newline
	}
	added := make([]string, len(texts))
	for i, text := range texts {
		added[i] = text + newline
	}
	d.lines = slices.Insert(d.lines, at, added...)
}
