package conffile

import (
	"errors"
	"slices"
	"strings"
)

// ini is what configparser, systemd, PHP, MySQL, Samba and git have in common. A line on which they differ is
// an obstacle to its own key, and to no other.
type ini struct{ separator string }

func (i ini) style() style {
	// Some programs join the sections of one name. To WireGuard and networkd, each is a peer or an address.
	return style{
		separator: i.separator, caseUnknown: true, apart: "in two sections of one name",
		header: func(name string) string { return "[" + name + "]" },
	}
}

func (ini) fold(key Key) Key { return key }

func (ini) checkKey(key Key) error {
	switch name := key.name(); {
	case len(key) > 2:
		return errors.New("lies too deep: an INI file has only sections and their keys")
	case len(key) == 2 && (strings.ContainsAny(key[0], "[]") || strings.TrimSpace(key[0]) != key[0]):
		return errors.New("must name its section without brackets, and with no space around it")
	case iniMark(name+" = x") != len(name)+1:
		return errors.New("has a separator in its name")
	}
	return checkName(key.name())
}

func (ini) values(e Entry) ([]string, error) {
	values, err := plainValues(e.Value, scalarText, false)
	if slices.ContainsFunc(values, func(value string) bool { return iniRemark(value) != "" }) {
		return nil, errors.New("has a # or ; that some programs take for a comment; put the value in the quotes that its program reads")
	}
	return values, err
}

// iniRemark is the comment that ends a value. A value may start with a mark, as #fff does.
func iniRemark(value string) string {
	if at := commentStart(value, "#;"); at > 0 || strings.HasPrefix(value[min(1, len(value)):], " ") {
		return value[at:]
	}
	return ""
}

// iniMark is the offset of a line's = or :, or -1. Samba has colons inside its keys, as in "fruit:model = x".
func iniMark(line string) int {
	equals, colon := strings.IndexByte(line, '='), strings.IndexByte(line, ':')
	if equals < 0 || 0 <= colon && colon < equals && strings.ContainsAny(line[colon+1:colon+2], blanks) && len(strings.Fields(line[:colon])) == 1 {
		return colon
	}
	return equals
}

func (ini) scan(text string) ([]item, error) {
	items, _ := scanLines(text, func(it *item, content span) error { // it returns no error
		line := content.of(text)
		if name, rest, closed := strings.Cut(line[1:], "]"); line[0] == '[' && closed && (isBlank(rest) || isComment(rest)) && !isBlank(name) {
			it.kind, it.section = headerItem, strings.TrimSpace(name)
			return nil
		}
		if at := iniMark(line[:commentStart(line, "#;")]); at >= 0 {
			it.cut(text, content, content.start+at, 1)
		} else {
			// MySQL has keys with no value.
			it.cut(text, content, content.start+commentStart(line, "#;"), 0)
			it.separator.end, it.value.start = it.separator.start, it.separator.start
			it.meaning = opaque("")
		}
		it.remark = iniRemark(it.value.of(text))
		return nil
	})
	// Only now is it known which lines are the rest of a value.
	items = joinContinued(text, items, true)
	for _, it := range items {
		switch {
		case it.kind != keyItem:
		case it.name == "":
			return nil, errorAt(text, it.start, "invalid INI: a value has no key")
		case it.name[0] == '[':
			return nil, errorAt(text, it.start, "invalid INI: a header must be a name in [ ], alone on its line")
		// A directive such as MySQL's !includedir has no separator either.
		case it.separator.start == it.separator.end && !madeOf(it.name, "_-.") && !strings.ContainsAny(it.name[:1], "!.%@"):
			return nil, errorAt(text, it.start, "invalid INI: the line is no header, key or comment")
		}
	}
	return items, nil
}

// doubt marks a key, and a line below it that may be a part of it.
func doubt(above, below *item) {
	above.obstacle = "may or may not go on below, which programs read differently"
	below.obstacle = "may be a key or the rest of the value above, which programs read differently"
}

// joinContinued makes one item of a value that goes on after a backslash or, if indented is set, on deeper lines.
// A line that may as well be a key of its own stays one, and both are marked.
func joinContinued(text string, items []item, indented bool) (joined []item) {
	open, section, scope, headerIndent := -1, "", 0, 0
	for _, it := range items {
		indent := len(indentAt(text, it.start))
		if open >= 0 && it.kind >= headerItem {
			above := &joined[open]
			deeper := indent > len(indentAt(text, above.start))
			slashed := strings.HasSuffix(above.of(text), `\`) && joined[len(joined)-1].kind != blankItem
			hangs := indented && deeper && above.separator.end > above.separator.start
			isKey := madeOf(it.name, "_-. ") && !isBlank(it.separator.of(text))
			switch {
			case !slashed && !hangs, it.kind == headerItem && indent <= headerIndent:
			case isKey && (!slashed || !deeper) && !strings.Contains(above.of(text), "\n"), !indented && !deeper:
				doubt(above, &it)
			default:
				above.end, above.value.end, above.remark = it.end, it.end, ""
				above.meaning, joined = opaque(above.value.of(text)), joined[:open+1]
				continue
			}
		}
		switch it.kind {
		case headerItem:
			open, section, scope, headerIndent = -1, it.section, scope+1, indent
		case keyItem:
			open = len(joined)
		}
		it.section, it.scope = section, scope
		joined = append(joined, it)
	}
	return joined
}
