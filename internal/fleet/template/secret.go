package template

import (
	"errors"
	"text/template/parse"
)

// secret compiles secret params.NAME. The argument is no expression, so that the secret's name is known
// without running the template.
func (c *compiler) secret(helper *parse.IdentifierNode, words []parse.Node, argument expression) expression {
	var ref *Ref
	if len(words) == 1 && c.err == nil {
		if chain, is := words[0].(*parse.ChainNode); is && chain.Node.Type() == parse.NodeIdentifier {
			ref = &c.Refs[len(c.Refs)-1]
		}
	}
	if ref == nil || ref.Root != Params || len(ref.Keys) != 1 {
		c.fail(helper, "secret takes a parameter of a module, as in secret params.password")
		return nil
	}
	ref.NamesSecret = true
	unset := errors.New(ref.String() + " names no secret")
	return func(s *state, dot any) (any, error) {
		value, err := argument(s, dot)
		if err != nil || isUnknown(value) {
			return value, err
		}
		name, _ := Text(value)
		if name == "" {
			return nil, c.errorAt(helper.Pos, unset)
		}
		return s.Lookup(Ref{Root: Secrets, Keys: []string{name}})
	}
}
