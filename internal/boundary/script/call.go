package script

import (
	"path"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// call is one command with its words expanded.
type call struct {
	program string
	args    []string
	at      boundary.Position
	// input and output are nil when they cannot be known.
	input, output *text
	// target is the file that the output goes to.
	target  string
	appends bool
}

type text struct {
	body   string
	lineAt source.Locator
}

func (r *reader) call(s *syntax.Stmt, input *text) (call, bool) {
	command, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || !r.plain(command) {
		return call{}, false
	}
	words, err := expand.Fields(r.expansion, command.Args...)
	for len(words) > 1 && (words[0] == "sudo" || words[0] == "env" || words[0] == "-E" || strings.Contains(words[0], "=")) {
		words = words[1:]
	}
	if err != nil || len(words) == 0 {
		return call{}, false
	}
	c := call{program: path.Base(words[0]), args: words[1:], at: r.at(s), input: input}
	for _, redirect := range s.Redirs {
		if !r.redirect(&c, redirect) {
			return call{}, false
		}
	}
	c.output = c.prints()
	return c, true
}

func (r *reader) redirect(c *call, redirect *syntax.Redirect) bool {
	word, ok := r.literal(redirect.Word)
	switch op := redirect.Op; {
	case !ok:
		return false
	case op == syntax.DplOut && (word == "1" || word == "2"), word == "/dev/null":
		return true
	case (op == syntax.RdrOut || op == syntax.AppOut) && redirect.N == nil:
		c.target, c.appends = word, op == syntax.AppOut
		return path.IsAbs(word)
	case op != syntax.Hdoc:
		return false
	case redirect.Hdoc == nil:
		c.input = &text{lineAt: source.At(c.at)}
		return true
	case !r.plain(redirect.Hdoc):
		return false
	}
	c.input = &text{body: redirect.Hdoc.Lit(), lineAt: r.locate.From(int(redirect.Hdoc.Pos().Line()))}
	// Quotes around the end mark turn expansion off.
	if mark := redirect.Word.Lit(); mark == "" || strings.Contains(mark, `\`) {
		return true
	}
	var err error
	c.input.body, err = expand.Document(r.expansion, redirect.Hdoc)
	return err == nil
}

// prints returns the output of the commands that only print.
func (c call) prints() *text {
	switch {
	case c.program == "cat" && len(c.args) == 0:
		return c.input
	case c.program != "echo":
		return nil
	}
	body := strings.Join(c.args, " ") + "\n"
	// Shells disagree about echo's options and escapes.
	if strings.HasPrefix(body, "-") || strings.Contains(body, `\`) {
		body = source.Hole
	}
	return &text{body: body, lineAt: source.At(c.at)}
}

// maxExpansion bounds what one variable may add to a command.
const maxExpansion = 64 << 10

// plain reports whether expanding a node takes no more than putting variables in.
func (r *reader) plain(node syntax.Node) bool {
	plain := true
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp, *syntax.ExtGlob:
			plain = false
		case *syntax.Word:
			plain = plain && !strings.HasPrefix(node.Lit(), "~")
		case *syntax.ParamExp:
			plain = plain && node.Param != nil && syntax.ValidName(node.Param.Value) && len(r.variable(node.Param.Value)) <= maxExpansion &&
				int(node.End().Offset()-node.Pos().Offset()) <= len("${}")+len(node.Param.Value) && !node.Length && !node.Excl
		}
		return plain
	})
	return plain
}

func (r *reader) literal(word *syntax.Word) (string, bool) {
	if word == nil {
		return "", true
	}
	if !r.plain(word) {
		return "", false
	}
	value, err := expand.Literal(r.expansion, word)
	return value, err == nil
}

// options separates a command's options from its operands. It knows the switches, and the options that take
// a value, by their spellings. Any other option could change what the command does, so it gives up.
func (c call) options(switches, valued string) (set map[string]string, operands []string, ok bool) {
	set = map[string]string{}
	among := func(names, name string) bool { return strings.Contains(" "+names+" ", " "+name+" ") }
	for args := c.args; len(args) > 0; {
		arg := args[0]
		args = args[1:]
		switch name, value, attached := strings.Cut(arg, "="); {
		case !strings.HasPrefix(name, "-"):
			operands = append(operands, arg)
		case among(valued, name) && attached:
			set[name] = value
		case among(valued, name) && len(args) > 0:
			set[name], args = args[0], args[1:]
		case among(switches, name):
			set[name] = ""
		case len(name) > 2 && len(name) < 8 && among(switches, name[:2]): // several letters run together
			set[name[:2]], args = "", append([]string{"-" + arg[2:]}, args...)
		default:
			return nil, nil, false
		}
	}
	return set, operands, true
}
