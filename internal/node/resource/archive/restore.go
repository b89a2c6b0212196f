package archive

import (
	"context"
	"os"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// Observe implements resource.Restorer.
func (p provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	archive := sourceOf(r)
	installed, err := storeFor(p.State, archive.Path).read()
	return resource.State{manifest.AspectExists: resource.Flag(installed != nil && p.Host.Exists(archive.Path))}, err
}

// Restore implements resource.Restorer. An undo needs nothing of it, as the members and the store are all paths.
func (p provider) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	archive := sourceOf(to.Resource)
	store := storeFor(p.State, archive.Path)
	installed, err := store.read()
	if !to.Pruning || installed == nil || err != nil {
		return resource.Difference{}, err
	}
	if to.Wants(manifest.AspectExists) {
		if !to.Removes() {
			return resource.Difference{}, nil
		}
		found := p.removal(to.Resource, store, installed, host.Info{})
		found.Reason = "remove what it put at " + archive.Path
		return found, nil
	}
	// Members that nobody owns by declaration are Kedge's.
	var owners host.Attrs
	if to.Wants(manifest.AspectOwner) {
		owners.UID = new(os.Geteuid())
	}
	if to.Wants(manifest.AspectGroup) {
		owners.GID = new(os.Getegid())
	}
	return resource.Update([]string{"owner of " + archive.Path}, func(ctx context.Context) error {
		return p.place(ctx, p.tree(to.Resource, store, installed, owners), store, installed)
	}), nil
}
