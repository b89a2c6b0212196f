package conffile

import (
	"errors"
	"fmt"
	"strings"
)

// flat is lines of a key, a separator and a value, as in postgresql.conf and redis.conf.
type flat struct{ separator string }

func (f flat) style() style {
	return style{separator: f.separator, caseUnknown: true, apart: "in different sections, which this format does not have"}
}

func (flat) fold(key Key) Key { return key }

// mark is the separator without its blanks.
func (f flat) mark() string { return strings.Trim(f.separator, blanks) }

func (f flat) checkKey(key Key) error {
	if len(key) > 1 {
		return errors.New("lies in a section, and this format has none")
	}
	if name := key[0]; f.mark() == "" && strings.ContainsAny(name, blanks+"=") || f.mark() != "" && strings.Contains(name, f.mark()) {
		return errors.New("has the separator in its name")
	}
	return checkName(key[0])
}

func checkName(name string) error {
	if strings.TrimSpace(name) != name || strings.ContainsAny(name[:1], "#;[") {
		return errors.New("has a name that starts with # ; or [, or has a space around it")
	}
	return nil
}

func (flat) values(e Entry) ([]string, error) { return plainValues(e.Value, scalarText, true) }

// plainValues is the values of a key that stands once for each entry of a list, in a format with no quoting
// of its own.
func plainValues(value any, spell func(any) (string, error), hasComments bool) (values []string, err error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		text, err := spell(item)
		switch {
		case err != nil:
			return nil, err
		case !isOneLine(text):
			return nil, errors.New("must be one line of UTF-8 in this format")
		case strings.TrimSpace(text) != text:
			return nil, errors.New("starts or ends with a space, which this format drops")
		case strings.HasSuffix(text, `\`):
			return nil, errors.New("ends in a backslash, which would continue its line")
		case hasComments && commentStart(text, "#") < len(text):
			return nil, errors.New("has a # that would start a comment; put the value in the quotes that its program reads")
		}
		values = append(values, text)
	}
	return values, nil
}

// commentStart is the offset of the first mark that starts a word outside quotes, or else the length of the value.
func commentStart(value, marks string) int {
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case strings.IndexByte(marks, c) >= 0 && (i == 0 || value[i-1] == ' ' || value[i-1] == '\t'):
			return i
		case c == '"' || c == '\'':
			// A quote that nothing closes is an ordinary character.
			end := i + 1
			for ; end < len(value) && value[end] != c; end++ {
				if value[end] == '\\' {
					end++
				}
			}
			if end < len(value) {
				i = end
			}
		}
	}
	return len(value)
}

// scanLines makes an item of each line. split fills in one that is neither blank nor a comment, and is also
// asked about the text of a comment.
func scanLines(text string, split func(it *item, content span) error) (items []item, err error) {
	section := ""
	for start := 0; start < len(text); start = nextLine(text, start) {
		it := item{span: span{start, lineEnd(text, start)}, section: section}
		content := span{skip(text[:it.end], start, blanks), start + len(strings.TrimRight(it.of(text), blanks))}
		switch {
		case content.start >= content.end:
		case isComment(content.of(text)):
			it.kind = commentItem
			inner := item{span: it.span}
			// A sentence may start with a key too, but has a space after its mark.
			content.start = skip(text[:content.end], content.start, "#;")
			spaced := skip(text[:content.end], content.start, blanks)
			if spaced < content.end && split(&inner, span{spaced, content.end}) == nil && inner.obstacle == "" &&
				(spaced == content.start || !isBlank(inner.separator.of(text)) || !strings.Contains(inner.value.of(text), " ")) {
				it.name = inner.name
			}
		default:
			it.kind = keyItem
			if err := split(&it, content); err != nil {
				return nil, errorAt(text, start, "%v", err)
			}
		}
		items, section = append(items, it), it.section
	}
	return items, nil
}

// cut fills in an item whose name ends at an offset, before a mark of some length.
func (it *item) cut(text string, content span, at, length int) {
	it.name = strings.TrimRight(text[content.start:at], blanks)
	it.separator = span{content.start + len(it.name), skip(text[:it.end], at+length, blanks)}
	it.value = span{it.separator.end, max(content.end, it.separator.end)}
	it.meaning = it.value.of(text)
}

// dropComment ends the value before its comment.
func (it *item) dropComment(text string) {
	value := it.value.of(text)
	at := commentStart(value, "#")
	if at == 0 && value != "" {
		// The blanks stay before the comment, so that a new value does not run into it.
		spaced := it.separator.start + len(strings.TrimRight(it.separator.of(text), blanks))
		if spaced == it.separator.end {
			return
		}
		it.separator.end, it.value.start = spaced, spaced
	}
	it.value.end = it.value.start + len(strings.TrimRight(value[:at], blanks))
	it.meaning = it.value.of(text)
}

// wordEnd is the offset at which the first word of a line ends.
func wordEnd(text string, content span) int {
	return content.start + strings.IndexAny(content.of(text)+" ", blanks+"=")
}

func (f flat) scan(text string) ([]item, error) {
	mark := f.mark()
	items, err := scanLines(text, func(it *item, content span) error {
		line := content.of(text)
		if at := strings.Index(line[:commentStart(line, "#")], mark); mark != "" && at >= 0 {
			it.cut(text, content, content.start+at, len(mark))
		} else {
			it.cut(text, content, wordEnd(text, content), 0)
			if value := it.value.of(text); mark != "" && value != "" || strings.HasPrefix(value, "=") {
				it.obstacle = fmt.Sprintf("is not followed by the separator %q here", f.separator)
			}
		}
		it.dropComment(text)
		return nil
	})
	items = joinContinued(text, items, false)
	markNesting(text, items)
	return items, err
}

// markNesting finds the signs that a file is not flat: brackets that open a section, and deeper lines, which
// go on with a value in Postfix and belong to a Host in ssh.
func markNesting(text string, items []item) {
	var outer *item
	scope := 0
	for i := range items {
		it := &items[i]
		if it.kind != keyItem {
			continue
		}
		if line := strings.Trim(it.of(text), blanks); strings.ContainsAny(line[:1], "[<}") || strings.HasSuffix(line, "{") {
			scope++
		}
		if it.scope = scope; outer != nil && len(indentAt(text, it.start)) > len(indentAt(text, outer.start)) {
			doubt(outer, it)
		} else {
			outer = it
		}
	}
}
