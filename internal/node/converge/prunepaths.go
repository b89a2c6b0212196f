package converge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// entryAspects say what sort of entry a path is.
var entryAspects = []string{manifest.AspectContent, manifest.AspectFile, manifest.AspectLink, manifest.AspectDirectory}

// replacesEntry reports whether a path goes back altogether, and not only in its metadata.
func (r *release) replacesEntry() bool {
	return r.IsPath() && (r.dropped == nil || slices.ContainsFunc(r.dropped, func(aspect string) bool { return slices.Contains(entryAspects, aspect) }))
}

// sort is the entry aspect that was declared last.
func (r *release) sort() string {
	for _, aspect := range r.Aspects {
		if slices.Contains(entryAspects, aspect) {
			return aspect
		}
	}
	return ""
}

func (r *release) removesDirectory() bool {
	return r.replacesEntry() && r.sort() == manifest.AspectDirectory && !r.Found.IsDir()
}

// pathPruner is the provider that prunes the paths of every type.
type pathPruner struct {
	resource.PosixFiles
	pass *pass
	// going has the directories of the batch, which may go if they hold nothing else.
	going   map[string]bool
	members func() map[string]bool
}

func (p *pass) newPathPruner() *pathPruner {
	pruner := &pathPruner{PosixFiles: resource.PosixFiles{Env: p.env}, pass: p, going: map[string]bool{}, members: sync.OnceValue(p.members)}
	for _, r := range p.releases {
		if r.removesDirectory() && r.unit.State != protocol.UnitSkipped {
			pruner.going[r.Target.Name] = true
		}
	}
	p.needs() // before the looks run side by side
	return pruner
}

// Look is never asked: no manifest has this provider.
func (*pathPruner) Look(context.Context, resource.Request) (resource.Difference, error) {
	return resource.Difference{}, errors.ErrUnsupported
}

// ApplyAll announces the paths together, so that they share one sync.
func (pp *pathPruner) ApplyAll(ctx context.Context, changes []*resource.Change) {
	var names []string
	for _, change := range changes {
		if name, replaces := change.Detail.(string); replaces {
			names = append(names, name)
		}
	}
	_ = pp.Host.Expect(names...) // each change tries again, and has its own error
	resource.Together{}.ApplyAll(ctx, changes)
}

func (pp *pathPruner) look(r *release) (found resource.Difference, err error) {
	name := r.Target.Name
	withContent := r.replacesEntry() && r.Found.Sum != ""
	now, err := pp.Host.Snapshot(name, withContent)
	switch sort := r.sort(); {
	case err != nil:
		return found, err
	case now.Exists() && sort != "" && (now.IsDir() != (sort == manifest.AspectDirectory) || now.IsLink() != (sort == manifest.AspectLink)):
		if !now.SameEntry(r.Found) && now.Format != r.Found.Format {
			found.Reason = name + " stays, as something else has taken its place"
		}
		return found, nil
	case !r.replacesEntry():
		return pp.metadata(r, now, r.dropped), nil
	case r.removesDirectory():
		return pp.directory(r, now)
	case !r.Found.Exists():
		found, err = pp.removal(r, now)
	case r.Found.IsFile() && !withContent, r.Found.IsDir() && now.IsDir() && r.PartOf == nil:
		return pp.metadata(r, now, r.Managed), nil
	case now.SameEntry(r.Found):
		if !now.SameMetadata(r.Found) {
			return resource.Update([]string{"owner and mode of " + name}, func(context.Context) error { return pp.Host.RestoreMetadata(name, r.Found) }), nil
		}
	default:
		found, err = pp.original(r, now)
	}
	if found.Action != "" {
		found.Detail = name
	}
	return found, err
}

// metadata gives some aspects the values that they were found with, or that a new path gets.
func (pp *pathPruner) metadata(r *release, now host.Snapshot, aspects []string) resource.Difference {
	name, former := r.Target.Name, r.Found
	if former.Format != now.Format {
		former = host.Snapshot{UID: os.Geteuid(), GID: os.Getegid(), Mode: 0o644}
		if now.IsDir() {
			former.Mode = 0o755
		}
	}
	var attrs host.Attrs
	if slices.Contains(aspects, manifest.AspectOwner) {
		attrs.UID = &former.UID
	}
	if slices.Contains(aspects, manifest.AspectGroup) {
		attrs.GID = &former.GID
	}
	if slices.Contains(aspects, manifest.AspectMode) && !now.IsLink() {
		// A secret that is still in the file must not become readable.
		if attrs.Mode = &former.Mode; pp.Secret(name) && now.IsFile() {
			attrs.Mode = new(former.Mode & (now.Mode&0o077 | 0o700))
			if !r.Found.IsFile() {
				attrs.Mode = new(manifest.Mode(0o600))
			}
		}
		// Nor must the data in a directory that has never been open.
		if now.IsDir() && !r.Found.IsDir() && pp.holdsData(name) {
			attrs.Mode = new(former.Mode & (now.Mode | 0o700))
		}
	}
	ways := attrs.Differences(host.Info{UID: now.UID, GID: now.GID, Mode: now.Mode})
	if !now.Exists() || len(ways) == 0 {
		return resource.Difference{}
	}
	return resource.Update([]string{strings.Join(ways, ", ") + " of " + name}, func(context.Context) error { return pp.Host.SetAttrs(name, attrs) })
}

func (pp *pathPruner) removal(r *release, now host.Snapshot) (found resource.Difference, err error) {
	name := r.Target.Name
	info, err := pp.Host.Lstat(name)
	switch {
	case err != nil || !now.Exists():
	case r.sort() == manifest.AspectFile && info.Size > 0:
		found.Reason = name + " stays, as it holds data"
	default:
		found = pp.Removal(r.node.Resource, name, info)
		if found.Reason = "remove " + name; now.IsFile() {
			pp.Diff(r.node.Resource, name, nil, &found)
		}
	}
	return found, err
}

// original puts back the entry that was taken over.
func (pp *pathPruner) original(r *release, now host.Snapshot) (found resource.Difference, err error) {
	name := r.Target.Name
	if now.IsDir() && !r.Found.IsDir() {
		found.Reason = name + " stays, as a directory has taken its place"
		return found, nil
	}
	put := func() error { return pp.Host.Recreate(name, r.Found) }
	found.Action, found.Reason = protocol.ActionUpdate, "put back "+name
	if r.Found.IsFile() {
		content, err := pp.originalContent(r)
		if err != nil {
			return found, err
		}
		pp.Diff(r.node.Resource, name, content, &found)
		// Nothing says that the old content is fit to leave the machine.
		found.LocalDiff = true
		if r.Found.Mode&0o004 == 0 {
			found.Diff = ""
		}
		put = func() error { return pp.write(name, r.Found, content) }
	}
	found.Apply = func(context.Context) error {
		if err := pp.Keep(r.node.Resource, name); err != nil {
			return resource.Untouched{Err: err}
		}
		if r.Found.IsDir() {
			if err := pp.Host.Remove(name); err != nil {
				return err
			}
		}
		return put()
	}
	return found, nil
}

// originalContent leaves out the keys and passwords that are no longer there.
func (pp *pathPruner) originalContent(r *release) (*manifest.Content, error) {
	content := &manifest.Content{Open: func() (io.ReadCloser, error) { return pp.pass.inventory.Original(r.Found.Sum) }}
	file, err := pp.pass.inventory.Original(r.Found.Sum)
	if err != nil {
		return nil, fmt.Errorf("cannot put %s back: %w", r.Target.Name, err)
	}
	defer file.Close()
	if content.Size, err = file.Seek(0, io.SeekEnd); err != nil || !resource.GrantsAccess(r.Target.Name) {
		return content, err
	}
	old, err := content.Bytes()
	now, _ := pp.Host.ReadFile(r.Target.Name) // what is not there grants nothing
	return manifest.ContentOf([]byte(resource.CommonLines(string(old), string(now)))), err
}

func (pp *pathPruner) write(name string, as host.Snapshot, content *manifest.Content) error {
	source, err := content.Open()
	if err != nil {
		return err
	}
	defer source.Close()
	staged, err := pp.Host.StageSnapshot(name, as, source)
	if err != nil {
		return err
	}
	return pp.Host.Commit(staged)
}

// isReplanned reports whether a plan has pruned what is at or above a resource's paths, so that a look sees the past.
func (p *pass) isReplanned(f *manifest.Footprint) bool {
	for at := f.Path; len(at) > 1; at = path.Dir(at) {
		if action := p.planned[at]; action == protocol.ActionRemove || action != "" && at == f.Path {
			return true
		}
	}
	return slices.ContainsFunc(f.Entries, func(entry manifest.TreeEntry) bool { return p.planned[path.Join(f.Path, entry.Path)] != "" })
}
