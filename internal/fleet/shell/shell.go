// Package shell tells whether a shell would take some text in a script as it is, or interpret it.
package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Plain reports whether text means nothing to a shell, wherever it or any part of it stands.
func Plain(text string) bool {
	for i := range len(text) {
		if !isWordByte(text[i]) && strings.IndexByte("-./:=@%+,^", text[i]) < 0 {
			return false
		}
	}
	return true
}

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c >= 0x80
}

// ScriptFollows reports whether the argument after these is a script, as it is after sh -c.
func ScriptFollows(args []string) bool {
	if len(args) < 2 {
		return false
	}
	option := args[len(args)-1]
	return strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--") && strings.Contains(option, "c") &&
		slices.ContainsFunc(args, func(arg string) bool {
			return slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "zsh", "su", "runuser"}, path.Base(arg))
		})
}

// Script knows where a script is quoted. In one that does not parse, nothing is.
type Script struct {
	text   string
	quoted []stretch
	// words has the end of each pair of quotes in which nothing is expanded, by its start.
	words map[int]int
}

// stretch is text that the shell takes as it is, unless it has one of the special characters.
type stretch struct {
	start, end int
	special    string
}

// Parse reads a script as bash does, which is /bin/sh on some machines.
func Parse(text string) *Script {
	s := &Script{text: text, words: map[int]int{}}
	if file, err := syntax.NewParser().Parse(strings.NewReader(text), ""); err == nil {
		syntax.Walk(file, s.visit)
	}
	return s
}

const expanded = "$`\\"

func (s *Script) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.SglQuoted:
		if start, end := bounds(node); !node.Dollar {
			s.quoted, s.words[start] = append(s.quoted, stretch{start + 1, end - 1, "'"}), end
		}
	case *syntax.DblQuoted:
		s.addLiterals(node.Parts, expanded+`"`)
		if start, end := bounds(node); !node.Dollar && !strings.ContainsAny(s.text[start:end], expanded) {
			s.words[start] = end
		}
	case *syntax.Redirect:
		if node.Hdoc != nil {
			s.addDocument(node)
		}
	case *syntax.CmdSubst:
		// Shells find the end of backquotes, and undo their escapes, before they look at any quote within.
		start, end := bounds(node)
		return !node.Backquotes || !strings.ContainsAny(s.text[start+1:max(end-1, start+1)], "`\\")
	case *syntax.ParamExp, *syntax.ArithmExp, *syntax.ArithmCmd:
		return false // quotes do not always quote in these
	}
	return true
}

func (s *Script) addLiterals(parts []syntax.WordPart, special string) {
	for _, part := range parts {
		if literal, is := part.(*syntax.Lit); is {
			// The parser's end of a here-document's last part takes in the delimiter.
			start, end := bounds(literal)
			if strings.HasPrefix(s.text[start:], literal.Value) {
				end = start + len(literal.Value)
			} else if special != expanded+`"` {
				continue
			}
			s.quoted = append(s.quoted, stretch{start, end, special})
		}
	}
}

// addDocument takes the body of a here-document, in which nothing is expanded if its delimiter is quoted.
func (s *Script) addDocument(redirect *syntax.Redirect) {
	special := expanded
	if start, end := bounds(redirect.Word); strings.ContainsAny(s.text[start:end], `'"\`) {
		special = ""
	}
	s.addLiterals(redirect.Hdoc.Parts, special)
}

func bounds(node syntax.Node) (start, end int) {
	return int(node.Pos().Offset()), int(node.End().Offset())
}

// Literal reports whether the shell would take the text between two offsets as data.
func (s *Script) Literal(start, end int) bool {
	text := s.text[start:end]
	return isBareWord(text) || s.isQuotedWord(start, end) || slices.ContainsFunc(s.quoted, func(q stretch) bool {
		return q.start <= start && end <= q.end && !strings.ContainsAny(text, q.special)
	})
}

// isBareWord allows the characters that are special only at the start of a word, as in the version 1.0~rc1.
func isBareWord(text string) bool {
	for i := range len(text) {
		if !Plain(text[i:i+1]) && (i == 0 || !isWordByte(text[i-1]) || strings.IndexByte("~#!", text[i]) < 0) {
			return false
		}
	}
	return true
}

// isQuotedWord reports whether the text brings its own quotes, and stands where they count.
func (s *Script) isQuotedWord(start, end int) bool {
	for start < end {
		next, quoted := s.words[start]
		if !quoted {
			return false
		}
		if start = next; start < end && strings.HasPrefix(s.text[start:], `\'`) {
			start += 2
		}
	}
	return start == end
}

// ReadsInput reports whether a command is a shell that takes its script from its standard input.
func ReadsInput(args []string) bool {
	for len(args) > 0 && strings.HasPrefix(args[len(args)-1], "-") {
		args = args[:len(args)-1]
	}
	return len(args) > 0 && ScriptFollows([]string{args[len(args)-1], "-c"})
}
