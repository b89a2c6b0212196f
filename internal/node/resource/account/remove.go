package account

import (
	"context"
	"errors"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

const stillInUse = "it is locked, and cannot be removed while it has a process"

// remove ends a user's access even if the account cannot go yet. With mayWait, that is no failure.
func (l *userLook) remove(mayWait bool) error {
	name := l.want.Name
	if name == "root" {
		return errors.New("cannot remove root")
	}
	l.found.Action = protocol.ActionRemove
	l.found.Then(func(ctx context.Context) error {
		err := l.removeUser(ctx, l.db, name)
		if err == nil || l.onlyTheGroupStayed() {
			return l.keepGroup(ctx)
		}
		changed, lockErr := l.shutOut(ctx)
		const userdelInUse = 8
		switch exit, exited := errors.AsType[*host.ExitError](err); {
		case !exited || exit.Code != userdelInUse || lockErr != nil:
			return errors.Join(err, lockErr)
		case !mayWait:
			return errors.New(stillInUse)
		case changed:
			return resource.Partly(stillInUse)
		}
		return resource.Skip(stillInUse)
	})
	return nil
}

// shutOut expires an account, which stops its keys, sudo and cron, and takes its password and its groups.
func (l *userLook) shutOut(ctx context.Context) (changed bool, err error) {
	name := l.want.Name
	passwords, _ := l.db.passwords() // the tools say what is wrong with the table
	if !passwords[name].isRetired() {
		changed, err = true, errors.Join(l.tools.setExpiry(ctx, name, retiredExpiry), l.setPassword(ctx, "!"+noPassword))
	}
	if groups := l.db.memberships[name]; len(groups) > 0 {
		changed, err = true, errors.Join(err, l.tools.setGroups(ctx, name, groups, nil))
	}
	return changed, err
}

// onlyTheGroupStayed knows the failure of BusyBox's deluser when the group of the user's name is another's primary one.
func (l *userLook) onlyTheGroupStayed() bool {
	db, err := readDatabase(l.env.Host)
	_, exists := db.users[l.want.Name]
	own, stayed := db.groups[l.want.Name]
	return err == nil && !exists && stayed && slices.ContainsFunc(slices.Collect(maps.Values(db.users)), func(u user) bool { return u.gid == own.gid })
}

// keepGroup makes the group of the user's name again, if the tools took it along although it is declared,
// has other members, or was not the user's own.
func (l *userLook) keepGroup(ctx context.Context) error {
	name := l.want.Name
	own, existed := l.db.groups[name]
	var members []string
	for _, member := range slices.Sorted(maps.Keys(l.db.users)) {
		if member != name && slices.Contains(l.db.memberships[member], name) {
			members = append(members, member)
		}
	}
	if !existed || members == nil && own.gid == l.db.users[name].gid && !l.declaresGroup(name) {
		return nil
	}
	db, err := readDatabase(l.env.Host)
	if _, kept := db.groups[name]; kept || err != nil {
		return err
	}
	err = l.tools.addGroup(ctx, name, &own.gid, false)
	for _, member := range members {
		if now := db.memberships[member]; err == nil {
			err = l.tools.setGroups(ctx, member, now, append(slices.Clone(now), name))
		}
	}
	return err
}

func (l *userLook) declaresGroup(name string) bool {
	return slices.ContainsFunc(l.env.Manifest.Resources, func(r *manifest.Resource) bool {
		g, isGroup := r.Desired.(*manifest.Group)
		return isGroup && g.Name == name && !g.Absent
	})
}
