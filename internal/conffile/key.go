package conffile

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Key is the names that lead to a value, outermost first.
type Key []string

// String joins the names with dots, and quotes those that would be unclear.
func (k Key) String() string {
	names := slices.Clone(k)
	for i, name := range names {
		if name == "" || !isOneLine(name) || len(k) > 1 && strings.ContainsAny(name, `."`) {
			names[i] = strconv.Quote(name)
		}
	}
	return strings.Join(names, ".")
}

// Within reports whether the key is outer, or lies below it.
func (k Key) Within(outer Key) bool {
	return len(k) >= len(outer) && slices.Equal(k[:len(outer)], outer)
}

func (k Key) parent() Key  { return k[:len(k)-1] }
func (k Key) name() string { return k[len(k)-1] }

func (k Key) check() error {
	if len(k) == 0 || slices.ContainsFunc(k, func(name string) bool { return name == "" || !isOneLine(name) }) {
		return errors.New("is no key: each name must be one line, and not empty")
	}
	return nil
}

func isOneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

// ParseKey reads names with dots between them. A name in double quotes may hold dots, and so may any name
// where the format leaves no doubt.
func (s Syntax) ParseKey(text string) (Key, error) {
	if s.Format == Env || s.Format == Flat {
		return Key{text}, nil
	}
	var key Key
	for rest, more := text, true; more; {
		name, err := strconv.QuotedPrefix(rest)
		switch last := strings.LastIndex(rest, "."); {
		case err == nil && rest[0] == '"':
			rest = rest[len(name):]
			name, _ = strconv.Unquote(name) // QuotedPrefix has checked it
			if rest, more = strings.CutPrefix(rest, "."); !more && rest != "" {
				return nil, errors.New(strconv.Quote(text) + ", in which a dot must follow a name in quotes")
			}
		case s.Format == INI && len(key) == 1:
			name, more = rest, false
		case s.Format == SSHD && last >= 0:
			name, rest = rest[:last], rest[last+1:]
		default:
			name, rest, more = strings.Cut(rest, ".")
		}
		key = append(key, name)
	}
	return key, nil
}

// Entries lists the values of nested maps, sorted by key. An empty map has none.
func Entries(tree map[string]any) (entries []Entry) {
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		inner, nested := tree[name].(map[string]any)
		if !nested {
			entries = append(entries, Entry{Key: Key{name}, Value: withNumbers(tree[name])})
		}
		for _, e := range Entries(inner) {
			entries = append(entries, Entry{Key: append(Key{name}, e.Key...), Value: e.Value})
		}
	}
	return entries
}
