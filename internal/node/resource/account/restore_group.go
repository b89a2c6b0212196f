package account

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

const aspectMembers = "members"

// Observe implements resource.Restorer.
func (p groups) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	name := r.Desired.(*manifest.Group).Name
	db, err := p.read()
	if err != nil {
		return nil, err
	}
	now, exists := db.groups[name]
	if !exists {
		return resource.State{}, nil
	}
	var members []string
	for user, groups := range db.memberships {
		if slices.Contains(groups, name) {
			members = append(members, user)
		}
	}
	slices.Sort(members)
	return resource.State{manifest.AspectExists: resource.Flag(true), manifest.AspectGID: strconv.Itoa(now.gid), aspectMembers: strings.Join(members, ",")}, nil
}

// Restore implements resource.Restorer.
func (p groups) Restore(_ context.Context, to resource.Restoration) (found resource.Difference, err error) {
	name := to.Desired.(*manifest.Group).Name
	db, err := p.read()
	if err != nil {
		return found, err
	}
	switch now, exists := db.groups[name]; {
	case to.Removes() && exists:
		// One that is on its way out in a plan is still there.
		if user := db.primaryOf(now.gid); user != "" && !p.env.Awaits(manifest.TypeUser) {
			if to.Pruning && to.Final {
				return found, resource.Stays("it is the primary group of " + user)
			}
			return found, fmt.Errorf("it is the primary group of %s", user)
		}
		found.Action, found.Reason = protocol.ActionRemove, "remove the group"
		found.Apply = func(ctx context.Context) error { return p.removeGroup(ctx, now) }
	case to.Wants(manifest.AspectExists) && to.Former.Exists() && !to.Pruning:
		if !exists {
			found.Then(func(ctx context.Context) error {
				return p.tools.addGroup(ctx, name, number(to.Former[manifest.AspectGID]), false)
			})
		}
		for _, member := range strings.FieldsFunc(to.Former[aspectMembers], func(r rune) bool { return r == ',' }) {
			if _, local := db.users[member]; local && !slices.Contains(db.memberships[member], name) {
				now := db.memberships[member]
				found.Then(func(ctx context.Context) error {
					return p.tools.setGroups(ctx, member, now, append(slices.Clone(now), name))
				})
			}
		}
	}
	return found, nil
}

// primaryOf names the first user whose primary group this is.
func (db *database) primaryOf(gid int) string {
	for _, name := range slices.Sorted(maps.Keys(db.users)) {
		if db.users[name].gid == gid {
			return name
		}
	}
	return ""
}

// number is nil for a text that is none.
func number(text string) *int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return nil
	}
	return &n
}
