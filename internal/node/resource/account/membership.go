package account

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// awaitsGroups reports whether this is a plan whose earlier steps may make a missing group.
func (l *userLook) awaitsGroups() bool {
	return l.env.Awaits(manifest.TypeGroup, manifest.TypeUser, manifest.TypePackage, manifest.TypeExec, manifest.TypeScript)
}

// primaryGroup is nil when it is not declared. Unlike the others, it may come from a directory service.
func (l *userLook) primaryGroup(ctx context.Context) (*group, error) {
	name := l.want.PrimaryGroup
	if name == "" {
		return nil, nil
	}
	if local, found := l.db.group(name); found {
		return &local, nil
	}
	remote, err := l.env.Host.Group(ctx, name)
	if errors.Is(err, host.ErrUnknownAccount) && l.awaitsGroups() {
		return &group{name: name, gid: -1}, nil
	}
	return &group{remote.Name, remote.ID}, err
}

// supplementaryGroups names the declared ones.
func (l *userLook) supplementaryGroups() ([]string, error) {
	names := slices.Concat(l.want.Groups, l.want.MemberOf)
	for _, name := range names {
		if _, found := l.db.groups[name]; !found && !l.awaitsGroups() {
			return nil, fmt.Errorf("cannot add %s to the group %s: it is not in %s", l.want.Name, name, groupFile)
		}
	}
	return names, nil
}

// compareGroups leaves the primary group out of account: being listed in it or not makes no difference.
func (l *userLook) compareGroups(u user) error {
	declared, err := l.supplementaryGroups()
	if err != nil {
		return err
	}
	now, primary := l.db.memberships[l.want.Name], l.db.groupName(u.gid)
	var next, changes []string
	for _, name := range now {
		if l.want.Groups == nil || name == primary || slices.Contains(declared, name) {
			next = append(next, name)
		} else {
			changes = append(changes, "-"+name)
		}
	}
	for _, name := range declared {
		if name != primary && !slices.Contains(next, name) {
			next, changes = append(next, name), append(changes, "+"+name)
		}
	}
	if len(changes) > 0 {
		l.found.Note("groups " + strings.Join(changes, " "))
		l.found.Then(func(ctx context.Context) error { return l.tools.setGroups(ctx, l.want.Name, now, next) })
	}
	return nil
}
