package setting

import (
	"context"
	"encoding/json"
	"strings"

	"kedge/internal/conffile"
	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
	"kedge/internal/protocol"
)

const (
	// aspectOrigin is how the key is written, as a conffile.Origin.
	aspectOrigin = "origin"
	// aspectRight means that the key has the declared value.
	aspectRight = "right"
)

// Observe implements resource.Restorer, for one of a Setting's parts. An undo has the whole file as it was,
// and needs nothing from here.
func (p provider) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	setting := r.Desired.(*manifest.Setting)
	if len(setting.Entries) != 1 || setting.Entries[0].Unset {
		return resource.State{}, nil
	}
	_, text, err := partial.Read(p.Env, r)
	if err != nil {
		return nil, err
	}
	origin, err := setting.Find(text, setting.Entries[0].Key)
	if err != nil {
		return nil, refusal(setting, err)
	}
	next, _, _ := setting.Apply(text, setting.Entries) // the look reports its error
	encoded, err := json.Marshal(origin)
	return resource.State{
		manifest.AspectExists: resource.Flag(origin.Places != nil), aspectOrigin: string(encoded), aspectRight: resource.Flag(next == text),
	}, err
}

// Restore implements resource.Restorer.
func (p provider) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	setting := to.Desired.(*manifest.Setting)
	if !to.Pruning || !to.Former.Has(aspectOrigin) || !p.Host.Exists(setting.Path) {
		return resource.Difference{}, nil
	}
	var origin conffile.Origin
	if err := json.Unmarshal([]byte(to.Former[aspectOrigin]), &origin); err != nil {
		return resource.Difference{}, err
	}
	path, text, err := partial.Read(p.Env, to.Resource)
	if err != nil {
		return resource.Difference{}, err
	}
	if resource.GrantsAccess(path) && !to.Former.Has(aspectRight) {
		origin.Places = nil
	}
	key := setting.Entries[0].Key
	// A file that Kedge made goes once it is empty.
	made := setting.Format == conffile.JSON && origin.Hollow == nil && p.Made(setting.Path) && p.Claim(to.Resource, path) == resource.Unclaimed
	edit := func(text string) (string, error) {
		next, err := setting.Restore(text, key, origin)
		if made && strings.TrimSpace(next) == "{}" {
			next = ""
		}
		return next, err
	}
	next, err := edit(text)
	switch {
	case err != nil:
		return resource.Difference{}, resource.Stays(refusal(setting, err).Error())
	case next == text:
		return resource.Difference{}, nil
	case origin.Places == nil:
		return p.Revise(to.Resource, path, edit, protocol.ActionRemove, "remove "+key.String()+" from "+setting.Path), nil
	}
	return p.Revise(to.Resource, path, edit, protocol.ActionUpdate, "put back "+key.String()+" in "+setting.Path), nil
}
