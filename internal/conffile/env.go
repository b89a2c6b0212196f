package conffile

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// env is assignments for sh and for systemd's EnvironmentFile. Other statements may stand between them.
type env struct{}

func (env) style() style {
	return style{separator: "=", spell: envWord, apart: "and only one of them exports it"}
}
func (env) fold(key Key) Key { return key }

func (env) checkKey(key Key) error {
	if len(key) > 1 || !syntax.ValidName(key[0]) {
		return errors.New("is not the name of a variable")
	}
	return nil
}

func (env) values(e Entry) ([]string, error) {
	text, err := scalarText(e.Value)
	if err == nil && !isOneLine(strings.ReplaceAll(text, "\n", "")) {
		err = errors.New("must be UTF-8, with no control character but tabs and newlines")
	}
	return []string{text}, err
}

// envEscaped are the characters that need a backslash in double quotes, for sh and systemd alike.
const envEscaped = "\"\\$`"

// envWord keeps the quotes that the old value had, where it can.
func envWord(value, old string) string {
	if strings.HasPrefix(old, "'") && !strings.Contains(value, "'") {
		return "'" + value + "'"
	}
	if madeOf(value, "_-./:,@%+=") && !strings.HasPrefix(old, `"`) {
		return value
	}
	var word strings.Builder
	for _, r := range value {
		if strings.ContainsRune(envEscaped, r) {
			word.WriteByte('\\')
		}
		word.WriteRune(r)
	}
	return `"` + word.String() + `"`
}

// envMeaning is opaque for a word that a shell expands, or that it reads otherwise than systemd.
func envMeaning(word string) any {
	if !strings.ContainsAny(word, envEscaped+"'~(") {
		return word
	}
	if len(word) < 2 || word[0] != word[len(word)-1] {
		return opaque(word)
	}
	inner := word[1 : len(word)-1]
	if word[0] == '\'' && !strings.Contains(inner, "'") {
		return inner
	}
	value := strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`").Replace(inner)
	if envWord(value, `"`) == word {
		return value
	}
	return opaque(word)
}

func (env) scan(text string) (items []item, err error) {
	// With a space for each CR, the offsets stay right and no word takes one in.
	source := strings.NewReplacer("\\\r\n", "_\\\n", "\r\n", " \n").Replace(text)
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if fault, is := errors.AsType[syntax.ParseError](err); is {
		return nil, errorAt(text, int(fault.Pos.Offset()), "invalid shell syntax: %s", fault.Text)
	} else if fault, is := errors.AsType[syntax.LangError](err); is {
		return nil, errorAt(text, int(fault.Pos.Offset()), "invalid shell syntax: it has %s", fault.Feature)
	} else if err != nil {
		return nil, err
	}
	done := 0
	for _, statement := range file.Stmts {
		start, end := int(statement.Pos().Offset()), statementEnd(statement)
		items = append(items, envComments(text, span{done, lineStart(text, start)})...)
		whole := span{lineStart(text, start), lineEnd(text, min(end, len(text)))}
		after := text[min(end, whole.end):whole.end]
		items = append(items, envItems(text, statement, whole, isBlank(text[whole.start:start]) && (isBlank(after) || isComment(after)))...)
		done = nextLine(text, whole.end)
	}
	return append(items, envComments(text, span{done, len(text)})...), nil
}

// statementEnd counts the bodies of here-documents.
func statementEnd(statement *syntax.Stmt) (end int) {
	for node := range syntax.Preorder(statement) {
		end = max(end, int(node.End().Offset()))
	}
	return end
}

func envComments(text string, between span) (items []item) {
	for start := between.start; start < between.end; start = nextLine(text, start) {
		it := item{span: span{start, lineEnd(text, start)}}
		if line := it.of(text); !isBlank(line) {
			it.kind = commentItem
			if name, _, assigns := strings.Cut(strings.TrimLeft(line, blanks+"#"), "="); assigns {
				it.name = strings.TrimPrefix(name, "export ")
			}
		}
		items = append(items, it)
	}
	return items
}

// envItems has an item for each variable that a statement sets, and at least one.
func envItems(text string, statement *syntax.Stmt, whole span, alone bool) []item {
	if a := plainAssignment(statement); a != nil && alone {
		at := int(a.Name.End().Offset())
		value := span{at + 1, at + 1}
		if a.Value != nil {
			value.end = int(a.Value.End().Offset())
		}
		it := item{span: whole, kind: keyItem, name: a.Name.Value, separator: span{at, at + 1}, value: value, meaning: envMeaning(value.of(text))}
		if _, exported := statement.Cmd.(*syntax.DeclClause); exported {
			it.scope = 1
		}
		// systemd takes a comment for more of the value.
		if after := strings.Trim(text[min(value.end, whole.end):whole.end], blanks); strings.HasPrefix(after, "#") {
			it.remark, it.value.end, it.meaning = after, whole.end, opaque(value.of(text))
		}
		return []item{it}
	}
	items := []item{{span: whole, kind: keyItem, meaning: opaque(whole.of(text))}}
	mark := func(node syntax.Node, name string) {
		at := span{int(node.Pos().Offset()), whole.end}
		items = append(items, item{span: at, kind: keyItem, name: name, obstacle: "is not alone on a line of the form NAME=value; a value with spaces needs quotes"})
	}
	for node := range syntax.Preorder(statement) {
		switch node := node.(type) {
		case *syntax.Assign:
			if !node.Naked && node.Name != nil {
				mark(node, node.Name.Value)
			}
		case *syntax.CallExpr:
			for i := 1; i < len(node.Args) && node.Args[0].Lit() == "unset"; i++ {
				mark(node, node.Args[i].Lit())
			}
		}
	}
	return items
}

// plainAssignment returns the NAME=value that is all of a statement, with or without export, or nil.
func plainAssignment(statement *syntax.Stmt) *syntax.Assign {
	var assigns []*syntax.Assign
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			assigns = command.Assigns
		}
	case *syntax.DeclClause:
		if command.Variant.Value == "export" {
			assigns = command.Args
		}
	}
	if len(assigns) != 1 || len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return nil
	}
	if a := assigns[0]; !a.Naked && !a.Append && a.Index == nil && a.Array == nil {
		return a
	}
	return nil
}
