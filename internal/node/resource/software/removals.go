package software

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

// alsoRemoves is the refusal of a transaction that would take these packages along.
type alsoRemoves struct {
	manager string
	names   []string
}

func (a alsoRemoves) Error() string { return a.Unwrap().Error() }

func (a alsoRemoves) Unwrap() error { return a.advising("declare what may go as absent") }

func (a alsoRemoves) advising(advice string) refusal {
	return refusal(a.manager + " would also remove " + strings.Join(a.names, ", ") + "; " + advice)
}

// removes allows for a name that is declared with its architecture.
func removes(want *manifest.Package, name string) bool {
	return want.Absent && (want.Name == name || strings.HasPrefix(want.Name, name+":"))
}

// goingToo finds the jobs that are to remove what a transaction was refused for. Halving a batch parts them from it.
func (p *packages) goingToo(ctx context.Context, err error) []*job {
	refused, is := errors.AsType[alsoRemoves](err)
	if !is {
		return nil
	}
	return p.pick(ctx, p.batch, func(j *job) bool {
		return p.pending(j) && slices.ContainsFunc(refused.names, func(name string) bool { return removes(j.want, name) })
	})
}

// explain keeps a refusal from asking for what is declared already.
func (p *packages) explain(err error) error {
	refused, is := errors.AsType[alsoRemoves](err)
	if !is {
		return err
	}
	declared := p.declared()
	undeclared := slices.DeleteFunc(slices.Clone(refused.names), func(name string) bool {
		return slices.ContainsFunc(declared, func(want *manifest.Package) bool { return removes(want, name) })
	})
	if len(undeclared) == 0 {
		return refused.advising("that is declared absent, but has failed or has its turn later, so name it in requires")
	}
	return alsoRemoves{refused.manager, undeclared}
}
