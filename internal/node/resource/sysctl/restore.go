package sysctl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Observe implements resource.Restorer. The values have a mark before them, since one may be empty.
// Each parameter that this one resets is an aspect, under its own name.
func (p *provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	name := r.Desired.(*manifest.Sysctl).Name
	files, err := p.files()
	if err != nil {
		return nil, err
	}
	state := resource.State{}
	if value, is := files.own[name]; is {
		state[manifest.AspectExists], state[manifest.AspectSaved] = resource.Flag(true), "="+value
	}
	// A parameter that cannot be read cannot be set either, which its own look reports.
	if value, err := readLive(p.env.Host, name); p.env.Host.Live() && err == nil {
		state[manifest.AspectLive] = "=" + value
		for other, value := range overwrittenBy(p.env.Host, name) {
			state[other] = "=" + value
		}
	}
	return state, nil
}

// Restore implements resource.Restorer.
func (p *provider) Restore(_ context.Context, to resource.Restoration) (found resource.Difference, err error) {
	name := to.Desired.(*manifest.Sysctl).Name
	files, err := p.files()
	if err != nil {
		return found, err
	}
	if to.Pruning {
		edit, action := func(text string) string {
			if text = without(name)(text); text == header {
				return ""
			}
			return text
		}, protocol.ActionRemove
		if value, was := strings.CutPrefix(to.Former[manifest.AspectSaved], "="); was {
			edit, action = with(name, value), protocol.ActionUpdate
		}
		if edit(files.text) != files.text {
			found = p.env.Rewrite(to.Resource, savedFile, edit, action, "saved for boot")
		}
	}
	if value, was := strings.CutPrefix(to.Former[manifest.AspectLive], "="); was && to.Wants(manifest.AspectLive) && p.env.Host.Live() {
		// A parameter goes away with its module or its interface.
		if err = p.lookAtKernel(name, value, &found); errors.Is(err, errNoParameter) {
			err = nil
		}
		if now, unread := readLive(p.env.Host, name); unread == nil && !equal(now, value) {
			found.Then(p.restoringOverwritten(to, name))
		}
	}
	return found, err
}

// restoringOverwritten puts back what the kernel resets along with a parameter, on the way there and on the way back.
// An undo keeps the values that others have set since.
func (p *provider) restoringOverwritten(to resource.Restoration, name string) func(context.Context) error {
	h := p.env.Host
	wanted := overwrittenBy(h, name)
	return func(context.Context) (err error) {
		for other, now := range overwrittenBy(h, name) {
			value, known := strings.CutPrefix(to.Former[other], "=")
			if present, is := wanted[other]; is && !to.Pruning && !to.Wants(other) {
				value = present
			}
			if known && !equal(now, value) {
				if failed := writeLive(h, other, now, value); failed != nil {
					err = fmt.Errorf("cannot set %s back to %s: %w", other, value, failed)
				}
			}
		}
		return err
	}
}
