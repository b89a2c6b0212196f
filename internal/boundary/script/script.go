// Package script works out what a shell script sets on a machine, without running it. It follows plain
// commands that it knows, and reports everything else as unknown.
package script

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
)

// Read adds the settings that a script makes to a list.
func Read(list *setting.List, text string, locate source.Locator) {
	if first, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && !slices.ContainsFunc(strings.Fields(first[2:]), isShell) {
		list.Unreadable(locate(1), "the script is not a shell script")
		return
	}
	if line := source.TooDeep(text); line > 0 {
		list.Unreadable(locate(line), "the script is nested too deeply to read")
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		var cause syntax.ParseError
		errors.As(err, &cause)
		list.Unreadable(locate(max(int(cause.Pos.Line()), 1)), "the script is not valid shell, so none of it is read")
		return
	}
	r := &reader{List: list, locate: locate, variables: map[string]string{}}
	r.expansion = &expand.Config{Env: expand.FuncEnviron(r.variable)}
	for _, statement := range file.Stmts {
		r.statement(statement)
	}
	list.Doubt = ""
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash"}, path.Base(program))
}

type reader struct {
	*setting.List
	locate    source.Locator
	variables map[string]string
	expansion *expand.Config
}

func (r *reader) variable(name string) string {
	if name == "IFS" {
		return " \t\n"
	}
	if value, set := r.variables[name]; set {
		return value
	}
	return source.Hole
}

func (r *reader) at(node syntax.Node) boundary.Position { return r.locate(int(node.Pos().Line())) }

func (r *reader) statement(s *syntax.Stmt) {
	chain := []*syntax.Stmt{s}
	for {
		both, ok := chain[len(chain)-1].Cmd.(*syntax.BinaryCmd)
		if !ok || both.Op != syntax.AndStmt {
			break
		}
		chain = append(chain[:len(chain)-1], both.Y, both.X)
	}
	// The commands of a && b are meant to succeed, unless one asks a question.
	if slices.ContainsFunc(chain[1:], isTest) {
		r.unreadable(s)
		return
	}
	for _, link := range slices.Backward(chain) {
		if !r.follow(link) {
			r.unreadable(link)
		}
	}
}

func isTest(s *syntax.Stmt) bool {
	call, simple := s.Cmd.(*syntax.CallExpr)
	if _, test := s.Cmd.(*syntax.TestClause); test || s.Negated {
		return true
	}
	return simple && len(call.Args) > 0 && slices.Contains([]string{"[", "test", "grep", "command", "which", "id", "getent"}, call.Args[0].Lit())
}

func (r *reader) unreadable(s *syntax.Stmt) {
	what := "this command"
	if call, ok := s.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		what = "the command " + r.Quote(call.Args[0].Lit(), "here")
	}
	r.Unreadable(r.at(s), what+" cannot be read")
	r.Doubtful("a command that cannot be read may change it", func() { r.suspect(s) })
	if r.Doubt == "" && mayExit(s) {
		r.Doubt = "the script may exit before it gets here"
	}
}

// suspect defines whatever the commands inside a statement name, and forgets the variables that it may set.
func (r *reader) suspect(s *syntax.Stmt) {
	clear(r.variables)
	programs := map[*syntax.Word]bool{}
	syntax.Walk(s, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			return node == s || !r.follow(node)
		case *syntax.CallExpr:
			if len(node.Args) > 0 {
				programs[node.Args[0]] = true
			}
		case *syntax.Word:
			if word, ok := r.literal(node); ok && path.IsAbs(word) && !source.HasHole(word) && !programs[node] {
				r.Output(word, r.Doubt, r.at(node))
			}
		}
		return true
	})
	clear(r.variables)
}

func mayExit(s *syntax.Stmt) (found bool) {
	syntax.Walk(s, func(node syntax.Node) bool {
		// After a failure the machine is not the one that was meant, so only a clean exit is of interest.
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "exit" {
			found = found || len(call.Args) == 1 || call.Args[1].Lit() == "0"
		}
		return !found
	})
	return found
}

// follow defines what a simple statement sets, and reports whether that is all that it does.
func (r *reader) follow(s *syntax.Stmt) bool {
	switch command := s.Cmd.(type) {
	case *syntax.DeclClause:
		return r.assign(command.Args)
	case *syntax.BinaryCmd:
		if command.Op != syntax.Pipe {
			return false
		}
		from, ok := r.call(command.X, nil)
		if !ok || from.output == nil || from.target != "" {
			return false
		}
		to, ok := r.call(command.Y, from.output)
		return ok && r.run(to)
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			return len(s.Redirs) == 0 && r.assign(command.Assigns)
		}
		c, ok := r.call(s, nil)
		return ok && r.run(c)
	}
	return false
}

func (r *reader) assign(assignments []*syntax.Assign) bool {
	for _, a := range assignments {
		if a.Name == nil || a.Append || a.Array != nil || a.Index != nil {
			return false
		}
		value, ok := r.literal(a.Value)
		if !ok {
			return false
		}
		if !a.Naked {
			r.variables[a.Name.Value] = value
		}
	}
	return true
}
