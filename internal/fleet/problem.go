package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/fleet/template"
)

// ErrNoFleet means that a tree is not a fleet repository.
var ErrNoFleet = errors.New("no Fleet document found; by convention it is in datum.yaml")

// Position is a place in a file, whose path starts at the top of the file system given to Load.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

func startOf(file string) Position { return Position{file, 1, 1} }

// Problem is one fault of a repository.
type Problem struct {
	Position
	Message string `json:"message"`
	// Hosts are those that Validate found it on. There are none for a fault of the files themselves.
	Hosts []string `json:"hosts,omitempty"`

	// mendable means that a document which was not read, or a layer which did not match, could mend it.
	mendable bool
	// pastLimit means that it was costly to find.
	pastLimit bool
	// ofData means that a template found a key missing, or refused what it was given.
	ofData bool
}

func (p Problem) Error() string {
	const named = 3
	text := p.Message
	if p.File != "" {
		text = fmt.Sprintf("%s: %s", p.Position, text)
	}
	switch count := len(p.Hosts); {
	case count > named:
		text += fmt.Sprintf(" (%d hosts: %s, ...)", count, strings.Join(p.Hosts[:named], ", "))
	case count > 0:
		text += " (" + strings.Join(p.Hosts, ", ") + ")"
	}
	return text
}

// Problems is an error of one line for each problem.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Error()
	}
	return strings.Join(lines, "\n")
}

func (p *Problems) add(at Position, format string, args ...any) {
	*p = append(*p, Problem{Position: at, Message: fmt.Sprintf(format, args...)})
}

func (p *Problems) addMendable(at Position, format string, args ...any) {
	*p = append(*p, Problem{Position: at, Message: fmt.Sprintf(format, args...), mendable: true})
}

func (p *Problems) addError(at Position, err error) {
	_, refused := errors.AsType[template.Refusal](err)
	*p = append(*p, Problem{Position: at, Message: err.Error(), pastLimit: errors.Is(err, template.ErrLimit), ofData: refused || template.Missing(err).Keys != nil})
}

// sorted orders the problems by place, and drops repeats.
func (p Problems) sorted() Problems {
	order := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	}
	return slices.CompactFunc(slices.SortedStableFunc(slices.Values(p), order), func(a, b Problem) bool { return order(a, b) == 0 })
}

func (p Problems) err() error {
	if len(p) == 0 {
		return nil
	}
	return p.sorted()
}
