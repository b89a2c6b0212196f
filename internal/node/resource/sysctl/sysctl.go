// Package sysctl manages kernel parameters, in the running kernel and for the next boot.
package sysctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind is the resource type Sysctl.
func Kind() resource.Kind {
	return resource.Kind{
		Open:  func(_ context.Context, env *resource.Env) (resource.Provider, error) { return &provider{env: env}, nil },
		Edits: savedFile,
	}
}

type provider struct {
	env   *resource.Env
	saved host.Cache[*saved]
}

func (*provider) Name() string { return "proc-sys" }

func (p *provider) files() (*saved, error) {
	return p.saved.Get(p.env.Host, func() (*saved, error) { return readSaved(p.env.Host) })
}

func (p *provider) Look(_ context.Context, request resource.Request) (resource.Difference, error) {
	want, h := request.Desired.(*manifest.Sysctl), p.env.Host
	name, value := want.Name, want.Value
	if request.Sensitive {
		return resource.Difference{}, fmt.Errorf("cannot set %s to a secret: every user can read %s", name, savedFile)
	}
	files, err := p.files()
	if err != nil {
		return resource.Difference{}, err
	}
	stored, isStored := files.own[name]
	if want.Absent {
		if !isStored {
			return resource.Difference{}, nil
		}
		return p.env.Rewrite(request.Resource, savedFile, without(name), protocol.ActionRemove, "saved for boot"), nil
	}

	if err := contradiction(p.env.Manifest, want); err != nil {
		return resource.Difference{}, err
	}
	var found resource.Difference
	switch {
	case !isStored:
		found = p.env.Rewrite(request.Resource, savedFile, with(name, value), protocol.ActionCreate, "not saved for boot")
	case !equal(stored, value):
		found = p.env.Rewrite(request.Resource, savedFile, with(name, value), protocol.ActionUpdate, fmt.Sprintf("saved %s → %s", stored, value))
	case resetBy(name) != nil && firstReset(slices.Collect(strings.Lines(files.text)), name) >= 0:
		found = p.env.Rewrite(request.Resource, savedFile, with(name, value), protocol.ActionUpdate, "saved after a parameter that it resets")
	}
	if h.Live() {
		if err := p.lookAtKernel(name, value, &found); err != nil {
			return resource.Difference{}, err
		}
	}
	if last, ok := files.later[name]; ok && !equal(last.value, value) {
		found.Note(last.file + " sets another value at boot")
	}
	return found, nil
}

// lookAtKernel puts the live change first, so that a value which the kernel rejects is never saved.
func (p *provider) lookAtKernel(name, value string, found *resource.Difference) error {
	h := p.env.Host
	now, err := readLive(h, name)
	switch {
	case errors.Is(err, errNoParameter) && p.env.Awaits(manifest.TypePackage, manifest.TypeExec, manifest.TypeScript, manifest.TypeService):
		found.Note("not in the kernel yet")
	case err != nil:
		return fmt.Errorf("cannot set %s: %w", name, err)
	case equal(now, value):
		return nil
	default:
		found.Note(fmt.Sprintf("live %s → %s", now, value))
	}
	found.First(func(context.Context) error {
		if err := writeLive(h, name, now, value); err != nil {
			return resource.Untouched{Err: fmt.Errorf("cannot set %s to %s: %w", name, value, err)}
		}
		return nil
	})
	return nil
}

var errNoParameter = errors.New("the kernel has no such parameter (is its module loaded? a dot in an interface's name is written as /)")

func readLive(h *host.Host, name string) (string, error) {
	data, err := h.ReadFile(manifest.SysctlPath(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return "", errNoParameter
	}
	return strings.Join(strings.Fields(string(data)), " "), err
}

func writeLive(h *host.Host, name, old, value string) error {
	err := h.WriteKernel(manifest.SysctlPath(name), []byte(value+"\n"))
	switch {
	case errors.Is(err, unix.EROFS):
		return errors.New("/proc/sys is read-only here")
	case errors.Is(err, fs.ErrPermission):
		return errors.New("the parameter is read-only, or Kedge lacks the privilege")
	case err != nil:
		err = fmt.Errorf("the kernel rejects the value: %w", errors.Unwrap(err))
	}
	now, readErr := readLive(h, name)
	if err == nil && equal(now, value) {
		return readErr
	}
	if err == nil {
		err = fmt.Errorf("the kernel reads it back as %q", now)
	}
	// The kernel takes a list up to the first bad field.
	if !equal(now, old) {
		err = errors.Join(err, h.WriteKernel(manifest.SysctlPath(name), []byte(old+"\n")))
	}
	return err
}

// equal compares field by field, as the kernel prints tabs where people write spaces.
func equal(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }
