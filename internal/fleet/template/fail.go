package template

import (
	"text/template/parse"
)

// Refusal is the error of fail.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func (c *compiler) refusal(helper *parse.IdentifierNode, argument expression) expression {
	return func(s *state, dot any) (any, error) {
		value, err := argument(s, dot)
		if err != nil {
			return nil, err
		}
		why, err := Text(Conceal(value, func(string) string { return "(a text that holds a secret)" }))
		if err == nil {
			err = Refusal(why)
		}
		return nil, c.errorAt(helper.Pos, err)
	}
}
