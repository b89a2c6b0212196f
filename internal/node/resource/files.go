package resource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// PosixFiles is embedded by the providers that need nothing but a file system.
type PosixFiles struct{ *Env }

// Name implements Provider.
func (PosixFiles) Name() string { return "posix-file" }

// Metadata resolves declared metadata, and lists how info falls short of it. In a plan, an owner
// that an earlier step may create is a difference and no error.
func (e *Env) Metadata(ctx context.Context, owners manifest.Ownership, mode *manifest.Mode, info host.Info) (host.Attrs, []string, error) {
	attrs, err := e.Host.Owners(ctx, owners)
	attrs.Mode = mode
	differences := attrs.Differences(info)
	if errors.Is(err, host.ErrUnknownAccount) && e.AwaitsAccount(owners.Owner, owners.Group) {
		return attrs, append(differences, "owner → "+strings.Trim(owners.Owner+":"+owners.Group, ":")), nil
	}
	return attrs, differences, err
}

// AwaitsAccount is Awaits for a user or group of one of these names.
func (e *Env) AwaitsAccount(names ...string) bool {
	return e.Awaits(manifest.TypePackage, manifest.TypeExec, manifest.TypeScript) || e.Plan && slices.ContainsFunc(e.Changed, func(r *manifest.Resource) bool {
		f := r.Desired.Footprint()
		return (f.Target.Type == manifest.TypeUser || f.Target.Type == manifest.TypeGroup) && !f.Absent && slices.Contains(names, f.Target.Name)
	})
}

// Update is the difference of something that exists and falls short in these ways, if any.
func Update(ways []string, apply func(context.Context) error) Difference {
	if len(ways) == 0 {
		return Difference{}
	}
	return Difference{Action: protocol.ActionUpdate, Reason: strings.Join(ways, ", "), Apply: apply}
}

// Create is the difference of a path at which nothing is.
func Create(path string, apply func(context.Context) error) Difference {
	return Difference{Action: protocol.ActionCreate, Reason: path + " is missing", Apply: apply}
}

// Removal is the difference of a path at which nothing should be. What it removes is kept.
func (e *Env) Removal(r *manifest.Resource, path string, info host.Info) Difference {
	if !info.Exists() {
		return Difference{}
	}
	return Difference{Action: protocol.ActionRemove, Reason: path + " should be absent", Apply: func(context.Context) error {
		if err := e.Keep(r, path); err != nil {
			return Untouched{Err: err}
		}
		return e.Host.RemoveAll(path)
	}}
}

// MadeWay reports whether a file or a link that should be absent has given way to a directory that
// another resource needs.
func (e *Env) MadeWay(path string, info host.Info) bool {
	return info.IsDir() && e.Occupant(path) != nil
}

// Displace keeps and then removes files or trees.
func (e *Env) Displace(r *manifest.Resource, paths ...string) error {
	err := e.Keep(r, paths...)
	if err != nil {
		return err
	}
	for _, path := range paths {
		err = cmp.Or(err, e.Host.RemoveAll(path))
	}
	return err
}

// InTheWay is the error of a path that holds something which its resource will not destroy.
func InTheWay(path string, info host.Info) error {
	return fmt.Errorf("cannot manage %s: %s is there", path, info.Noun())
}

// Probe runs a command that should only look, and reports whether there was a way to run it. In a
// root that is not live and cannot run it, the machine's own program runs instead, unable to write.
// args is given what to put before a path of the root.
func (e *Env) Probe(ctx context.Context, command host.Command, args func(root string) []string) (ran bool, err error) {
	if command.Args = args(""); !e.Host.Live() && !e.Host.Has(command.Args[0]) {
		if !host.CanRunReadOnly() || !e.Host.Can(host.Command{Args: command.Args, Outside: true}) {
			return false, nil
		}
		command.Args, command.Dir, command.Outside, command.ReadOnly = args(e.Host.Root()), e.Host.Root(), true, true
	}
	_, err = e.Host.Run(ctx, command)
	return true, err
}
