// Package archive manages downloads: a tarball, a zip or a git commit unpacked into a directory, or a single file.
package archive

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"syscall"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/tree"
	"kedge/internal/protocol"
)

// Kind implements Archive.
func Kind() resource.Kind {
	return resource.Kind{
		Open:   resource.Always(func(env *resource.Env) provider { return provider{env} }),
		Brings: members,
		Litter: litter,
	}
}

// members lists what an archive has put on the machine. Its own Look reports an index that cannot be read.
func members(env *resource.Env, r *manifest.Resource) (names []string) {
	if installed, _ := storeFor(env.State, sourceOf(r).Path).read(); installed != nil {
		for _, entry := range installed.Entries {
			names = append(names, path.Join(installed.top(), entry.Path))
		}
	}
	return names
}

type provider struct{ *resource.Env }

func (provider) Name() string { return "download" }

func (p provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	archive := sourceOf(request.Resource)
	store := storeFor(p.State, archive.Path)
	installed, err := store.read()
	if err != nil {
		return resource.Difference{}, err
	}
	info, err := p.Host.Lstat(archive.Path)
	if err != nil {
		return resource.Difference{}, err
	}
	if archive.Absent {
		return p.removal(request.Resource, store, installed, info), nil
	}
	owners, ways, err := p.Metadata(ctx, archive.Ownership, nil, info)
	if err != nil {
		return resource.Difference{}, err
	}
	apply := func(ctx context.Context) error { return p.install(ctx, request.Resource, store, installed, owners) }
	if !info.Exists() {
		return resource.Create(archive.Path, apply), nil
	}
	if !installed.is(archive) {
		// Half of one version and half of another would be worse than either.
		return resource.Update([]string{"install " + archive.label()}, func(ctx context.Context) error {
			return p.Attempt(func(env *resource.Env) error {
				return provider{env}.install(ctx, request.Resource, storeFor(env.State, archive.Path), installed, owners)
			})
		}), nil
	}
	work, err := p.tree(request.Resource, store, installed, owners).Compare()
	if len(ways) > 0 && !p.ownsTop(installed, info) {
		ways = nil
	}
	return resource.Update(append(ways, tree.Summary("restore", work.Paths())...), apply), err
}

func (p provider) tree(r *manifest.Resource, store store, contents *index, owners host.Attrs) tree.Tree {
	t := tree.Tree{Env: p.Env, Resource: r, Top: contents.top(), Owners: owners, Editable: true, Details: make(map[string]tree.Detail, len(contents.Entries))}
	overridden := p.nested(contents.Path)
	for _, entry := range contents.Entries {
		if entry.Sort != directory && len(overridden) > 0 && overridden[path.Join(t.Top, entry.Path)] {
			continue
		}
		t.Entries = append(t.Entries, store.treeEntry(contents, entry))
		t.Details[entry.Path] = entry.detail(p.Host.Privileged())
	}
	return t
}

// nested holds the members of the archives below top, which override those of the one at top.
func (p provider) nested(top string) map[string]bool {
	names := map[string]bool{}
	for _, r := range p.Manifest.Resources {
		if inner := sourceOf(r); inner.Path != "" && inner.Path != top && host.Within(inner.Path, top) {
			for _, name := range members(p.Env, r) {
				names[name] = true
			}
		}
	}
	return names
}

// contentsOf has what an archive has put in each file. installed may be nil.
func contentsOf(store store, installed *index) map[string]*manifest.Content {
	brought := map[string]*manifest.Content{}
	if installed != nil {
		for _, entry := range installed.Entries {
			brought[path.Join(installed.top(), entry.Path)] = store.treeEntry(installed, entry).Content
		}
	}
	return brought
}

// pristine tells which files are still as an archive brought them. Those can be fetched again, and
// keeping them would crowd out the copies that cannot.
func (p provider) pristine(store store, installed *index) func(name string, found host.Info) bool {
	brought := contentsOf(store, installed)
	return func(name string, found host.Info) bool {
		if brought[name] == nil {
			return false
		}
		same, _ := p.Host.Holds(name, found, brought[name])
		return same
	}
}

// install touches the machine only once the whole download has been checked and read.
func (p provider) install(ctx context.Context, r *manifest.Resource, store store, contents *index, owners host.Attrs) error {
	archive := sourceOf(r)
	pristine := p.pristine(store, contents)
	isNew, before := !contents.is(archive), contentsOf(store, contents)
	if isNew || !store.holds(contents) {
		next, err := p.fetch(ctx, r, store)
		if err == nil {
			err = p.survey(r, next, contents)
		}
		if err != nil {
			return resource.Untouched{Err: err}
		}
		if err := p.uninstall(r, contents, next, pristine); err != nil {
			return err
		}
		if err := store.write(next); err != nil {
			return err
		}
		contents = next
	}
	wanted := p.tree(r, store, contents, owners)
	wanted.Disposable, wanted.Redate = pristine, isNew
	for _, entry := range wanted.Entries {
		if old := before[path.Join(wanted.Top, entry.Path)]; isNew && entry.Content != nil && (old == nil || old.Sum != entry.Content.Sum) {
			detail := wanted.Details[entry.Path]
			detail.Renewed = true
			wanted.Details[entry.Path] = detail
		}
	}
	return p.place(ctx, wanted, store, contents)
}

// place brings the members in line with the store.
func (p provider) place(ctx context.Context, wanted tree.Tree, store store, contents *index) error {
	if info, _ := p.Host.Lstat(contents.Path); !contents.Single && !info.IsLink() {
		var owners host.Attrs
		if p.ownsTop(contents, info) {
			owners = wanted.Owners
		}
		if err := p.Host.Mkdir(contents.Path, owners); err != nil {
			return err
		}
	}
	work, err := wanted.Compare()
	if err != nil {
		return err
	}
	if err = work.Apply(ctx); errors.Is(err, resource.ErrSourceChanged) {
		// The stored copy is damaged. Without it, the next pass fetches again.
		return errors.Join(err, os.Remove(store.path(contents.blob())))
	}
	return err
}

func (p provider) removal(r *manifest.Resource, store store, installed *index, info host.Info) resource.Difference {
	switch {
	case installed == nil && !info.Exists():
		return resource.Difference{}
	case installed == nil:
		return resource.Difference{Reason: "what is at the path did not come from an archive, and stays"}
	}
	return resource.Difference{Action: protocol.ActionRemove, Reason: installed.Path + " should be absent", Apply: func(context.Context) error {
		if err := p.uninstall(r, installed, &index{}, p.pristine(store, installed)); err != nil {
			return err
		}
		return store.remove()
	}}
}

// uninstall removes what old put there and next has no use for. The directory may be shared, as
// /usr/local/bin is, so all else stays.
func (p provider) uninstall(r *manifest.Resource, old, next *index, pristine func(string, host.Info) bool) error {
	if old == nil {
		return nil
	}
	stays, overridden := next.byName(), p.nested(old.Path)
	places, err := p.places(old)
	if err != nil {
		return err
	}
	var leaving []entry
	var expected []string
	for _, entry := range old.everything() {
		if name := path.Join(old.top(), entry.Path); stays[name].Sort != entry.Sort && !entry.Foreign && !overridden[name] {
			leaving, expected = append(leaving, entry), append(expected, places[entry.Path])
		}
	}
	if err := p.Host.ExpectBelow("/", expected); err != nil {
		return err
	}
	for _, entry := range slices.Backward(leaving) {
		name, claim := path.Join(old.top(), entry.Path), p.Claim(r, places[entry.Path])
		if claim >= resource.Managed || entry.Sort == directory && claim >= resource.Shared {
			continue
		}
		info, err := p.Host.Lstat(name)
		switch {
		case err != nil || info.IsDir() != (entry.Sort == directory):
		case info.IsDir():
			if err = p.Host.Remove(name); errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EBUSY) {
				err = nil
			}
		case pristine(name, info):
			err = p.Host.Remove(name)
		default:
			err = p.Displace(r, name)
		}
		if err != nil {
			return err
		}
	}
	return p.Host.Sync()
}
