package account

import (
	"context"
	"errors"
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
		if err == nil {
			return l.keepDeclaredGroup(ctx)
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

// keepDeclaredGroup makes the user's own group again, if the tools took it along and the manifest wants it.
func (l *userLook) keepDeclaredGroup(ctx context.Context) error {
	name := l.want.Name
	own, existed := l.db.groups[name]
	if !existed || !l.declaresGroup(name) {
		return nil
	}
	db, err := readDatabase(l.env.Host)
	if _, kept := db.groups[name]; kept || err != nil {
		return err
	}
	return l.tools.addGroup(ctx, name, &own.gid, false)
}

func (l *userLook) declaresGroup(name string) bool {
	return slices.ContainsFunc(l.env.Manifest.Resources, func(r *manifest.Resource) bool {
		g, isGroup := r.Desired.(*manifest.Group)
		return isGroup && g.Name == name && !g.Absent
	})
}
