package account

import (
	"context"
	"fmt"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// GroupKind is the resource type Group.
func GroupKind() resource.Kind {
	return resource.Kind{
		Open: func(_ context.Context, env *resource.Env) (resource.Provider, error) {
			shared, err := open(env, manifest.TypeGroup)
			if err != nil {
				return nil, err
			}
			return groups{shared}, nil
		},
		Targets: func(*host.Host, *manifest.Resource) []engine.Target { return []engine.Target{{Path: groupFile}} },
	}
}

type groups struct{ *provider }

func (p groups) Look(ctx context.Context, request resource.Request) (found resource.Difference, err error) {
	want := request.Desired.(*manifest.Group)
	db, err := p.read()
	if err != nil {
		return found, err
	}
	switch now, exists := db.groups[want.Name]; {
	case !exists:
		if err = p.refuseForeign(ctx, "group", want.Name, want.Absent); err == nil && !want.Absent {
			found.Action, found.Reason = protocol.ActionCreate, "missing"
			found.Apply = func(ctx context.Context) error { return p.addGroup(ctx, want) }
		}
	case want.Absent && now.gid == 0:
		err = fmt.Errorf("cannot remove %s: it has gid 0", want.Name)
	case want.Absent:
		found.Action, found.Reason = protocol.ActionRemove, "present"
		found.Apply = func(ctx context.Context) error { return p.removeGroup(ctx, now) }
	case want.GID != nil && *want.GID != now.gid:
		found.Unfixable = fmt.Sprintf("its gid is %d, not %d, and a new one would orphan its files", now.gid, *want.GID)
	}
	return found, err
}
