package resource

import (
	"cmp"
	"context"

	"kedge/internal/protocol"
)

// Note adds to the Reason.
func (d *Difference) Note(reason string) {
	if d.Reason != "" && reason != "" {
		d.Reason += ", "
	}
	d.Reason += reason
}

// First makes step the start of Apply, and the rest depend on its success.
func (d *Difference) First(step func(context.Context) error) { d.chain(step, d.Apply) }

// Then makes step the end of Apply.
func (d *Difference) Then(step func(context.Context) error) { d.chain(d.Apply, step) }

func (d *Difference) chain(steps ...func(context.Context) error) {
	d.Action = cmp.Or(d.Action, protocol.ActionUpdate)
	d.Apply = func(ctx context.Context) error {
		for _, step := range steps {
			if step == nil {
				continue
			}
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}
