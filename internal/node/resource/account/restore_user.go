package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// What is observed of a user besides its aspects.
const (
	aspectUID    = "uid"
	aspectAgeing = "password ageing"
	// aspectOwnGroup says that the primary group has the user's name, and so may go with it.
	aspectOwnGroup = "own group"
)

// Observe implements resource.Restorer. The password is its hash, and locked is the day of expiry.
func (p users) Observe(_ context.Context, r *manifest.Resource) (resource.State, error) {
	want := r.Desired.(*manifest.User)
	db, err := p.read()
	if err != nil {
		return nil, err
	}
	now, exists := db.users[want.Name]
	if !exists {
		return resource.State{}, nil
	}
	state := resource.State{
		manifest.AspectExists: resource.Flag(true), aspectUID: strconv.Itoa(now.uid), manifest.AspectGID: strconv.Itoa(now.gid),
		manifest.AspectHome: now.home, manifest.AspectShell: now.shell, manifest.AspectComment: now.comment,
		aspectOwnGroup: resource.Flag(db.groupName(now.gid) == want.Name),
	}
	for _, group := range db.memberships[want.Name] {
		state[manifest.AspectMember+group] = resource.Flag(true)
	}
	// Who may not read these may not change them either.
	passwords, _ := db.passwords()
	state[manifest.AspectPassword], state[manifest.AspectLocked] = passwords[want.Name].hash, passwords[want.Name].expiry
	state[aspectAgeing] = passwords[want.Name].ageing
	if want.AuthorizedKeys != nil {
		state[manifest.AspectKeys] = readKeys(p.env.Host, now.home)
	}
	return state, nil
}

// readKeys returns nothing for a file that the user has made unfit to read.
func readKeys(h *host.Host, home string) string {
	const maxKeys = 1 << 20
	name := path.Join(home, ".ssh", keysFile)
	if info, err := h.Stat(name); err != nil || info.Size > maxKeys {
		return ""
	}
	keys, _ := h.ReadFile(name)
	return string(keys)
}

// Restore implements resource.Restorer.
func (p users) Restore(_ context.Context, to resource.Restoration) (resource.Difference, error) {
	db, err := p.read()
	if err != nil {
		return resource.Difference{}, err
	}
	want := to.Desired.(*manifest.User)
	l := &userLook{users: p, resource: to.Resource, want: want, db: db}
	switch now, exists := db.users[want.Name]; {
	case to.Removes() && exists:
		err = l.retire(to, now)
	case !exists && to.Wants(manifest.AspectExists) && to.Former.Exists() && !to.Pruning:
		l.recreate(to)
	case !exists, to.Pruning && is(want.Locked) && to.Wants(manifest.AspectExists):
	case to.Pruning:
		l.restoreFields(withoutAccess(to, now), now)
		err = l.revoke(to, now)
	default:
		l.restoreFields(to, now)
		err = l.restorePassword(to)
	}
	return l.found, err
}

func is(flag *bool) bool { return flag != nil && *flag }

// retire ends a user's access first, which holds even if the account cannot go yet. The home stays.
func (l *userLook) retire(to resource.Restoration, now user) error {
	if to.Pruning {
		l.removeKeys(now, "")
	}
	l.found.Reason = "remove the user"
	return l.remove(to.Pruning)
}

func (l *userLook) setPassword(ctx context.Context, hash string) error {
	return runner{l.env.Host}.setPassword(ctx, l.want.Name, hash)
}

// recreate makes a removed user again, with the numbers that its files still have.
func (l *userLook) recreate(to resource.Restoration) {
	name, was := l.want.Name, to.Former
	gid := number(was[manifest.AspectGID])
	if _, exists := l.db.groups[name]; was.Has(aspectOwnGroup) && !exists {
		l.found.Then(func(ctx context.Context) error { return l.tools.addGroup(ctx, name, gid, false) })
	}
	l.found.Then(func(ctx context.Context) error {
		db, err := readDatabase(l.env.Host)
		if err != nil || gid == nil {
			return cmp.Or(err, errors.New("its group is not on record"))
		}
		primary := &group{db.groupName(*gid), *gid}
		err = l.tools.addUser(ctx, newUser{name: name, uid: number(was[aspectUID]), fields: fields{group: primary, home: was[manifest.AspectHome]}})
		if err == nil {
			db, err = readDatabase(l.env.Host)
		}
		if err != nil {
			return err
		}
		rest := &userLook{users: l.users, resource: l.resource, want: l.want, db: db}
		to.Aspects = append(was.Changes(nil), manifest.AspectComment, manifest.AspectPassword)
		rest.restoreFields(to, db.users[name])
		if err := rest.restorePassword(to); err != nil || rest.found.Apply == nil {
			return err
		}
		return rest.found.Apply(ctx)
	})
}

// withoutAccess narrows a restoration to what lets nobody in, and fills in what a new user would have had.
func withoutAccess(to resource.Restoration, now user) resource.Restoration {
	barred := path.Base(now.shell) == "nologin" || path.Base(now.shell) == "false"
	to.Aspects = slices.DeleteFunc(slices.Clone(to.Aspects), func(aspect string) bool {
		return strings.HasPrefix(aspect, manifest.AspectMember) && to.Former.Has(aspect) || aspect == manifest.AspectShell && barred
	})
	if !to.Former.Exists() && !to.Former.Has(manifest.AspectShell) && !to.Desired.(*manifest.User).System {
		to.Former = maps.Clone(to.Former)
		if to.Former == nil {
			to.Former = resource.State{}
		}
		to.Former[manifest.AspectShell] = "/bin/sh"
	}
	return to
}

// restoreFields covers passwd and the memberships.
func (l *userLook) restoreFields(to resource.Restoration, now user) {
	name, was := l.want.Name, to.Former
	var changed fields
	if gid := number(was[manifest.AspectGID]); to.Wants(manifest.AspectGID) && gid != nil && *gid != now.gid {
		changed.group = &group{gid: *gid}
		l.found.Note("primaryGroup → " + l.db.groupName(*gid))
	}
	if comment := was[manifest.AspectComment]; to.Wants(manifest.AspectComment) && comment != now.comment {
		changed.comment = &comment
		l.found.Note(fmt.Sprintf("comment → %q", comment))
	}
	if home := was[manifest.AspectHome]; to.Wants(manifest.AspectHome) && home != "" && home != now.home {
		changed.home = home
		l.found.Note("home → " + home)
	}
	if shell := was[manifest.AspectShell]; to.Wants(manifest.AspectShell) && shell != "" && shell != now.shell {
		changed.shell = shell
		l.found.Note("shell → " + shell)
	}
	if changed != (fields{}) {
		l.found.Then(func(ctx context.Context) error { return l.tools.setFields(ctx, name, changed) })
	}

	groups := l.db.memberships[name]
	next := slices.Clone(groups)
	for _, aspect := range to.Aspects {
		group, isMembership := strings.CutPrefix(aspect, manifest.AspectMember)
		_, exists := l.db.groups[group]
		switch member := slices.Contains(next, group); {
		case !isMembership || member == was.Has(aspect):
		case member:
			next = slices.DeleteFunc(next, func(other string) bool { return other == group })
			l.found.Note("leave " + group)
		case exists:
			next = append(next, group)
		}
	}
	if !slices.Equal(groups, next) {
		l.found.Then(func(ctx context.Context) error { return l.tools.setGroups(ctx, name, groups, next) })
	}
}

func (l *userLook) restorePassword(to resource.Restoration) error {
	passwords, err := l.db.passwords()
	now := passwords[l.want.Name]
	if expiry := to.Former[manifest.AspectLocked]; to.Wants(manifest.AspectLocked) && expiry != now.expiry {
		l.found.Then(func(ctx context.Context) error { return l.tools.setExpiry(ctx, l.want.Name, expiry) })
	}
	hash := to.Former[manifest.AspectPassword]
	setsHash := to.Wants(manifest.AspectPassword) && hash != now.hash
	if setsHash {
		l.found.Then(func(ctx context.Context) error { return l.setPassword(ctx, hash) })
	}
	// Setting a hash dates it today, which would give an old password a new life.
	if ageing := to.Former[aspectAgeing]; to.Wants(aspectAgeing) && ageing != "" && (setsHash || ageing != now.ageing) {
		l.found.Then(func(ctx context.Context) error { return l.tools.setAgeing(ctx, l.want.Name, ageing) })
	}
	return err
}

// revoke takes away the keys and the password that Kedge gave, and locks again what it unlocked.
func (l *userLook) revoke(to resource.Restoration, now user) error {
	if to.Wants(manifest.AspectKeys) {
		l.removeKeys(now, to.Former[manifest.AspectKeys])
		// The home that it goes back to may have keys from before the move.
		if home := to.Former[manifest.AspectHome]; to.Wants(manifest.AspectHome) && home != "" && home != now.home {
			l.removeKeys(user{uid: now.uid, home: home}, to.Former[manifest.AspectKeys])
		}
	}
	passwords, err := l.db.passwords()
	has, was := passwords[l.want.Name], password{hash: to.Former[manifest.AspectPassword], expiry: to.Former[manifest.AspectLocked]}
	next := has
	if bare := strings.TrimLeft(has.hash, "!"); to.Wants(manifest.AspectPassword) && bare != strings.TrimLeft(was.hash, "!") {
		next.hash = has.hash[:len(has.hash)-len(bare)] + noPassword
	}
	if to.Wants(manifest.AspectLocked) && !is(l.want.Locked) {
		if next.expiry = cmp.Or(has.expiry, was.expiry); strings.HasPrefix(was.hash, "!") && !strings.HasPrefix(next.hash, "!") {
			next.hash = "!" + next.hash
		}
	}
	if next == has || err != nil {
		return err
	}
	l.found.Note("password")
	to.Former = resource.State{manifest.AspectPassword: next.hash, manifest.AspectLocked: next.expiry}
	to.Aspects = []string{manifest.AspectPassword, manifest.AspectLocked}
	return l.restorePassword(to)
}

// removeKeys leaves only the keys that were there before Kedge, and still are.
func (l *userLook) removeKeys(u user, former string) {
	h := l.env.Host
	dir, err := h.Resolve(path.Join(u.home, ".ssh"))
	name, now := path.Join(dir, keysFile), readKeys(h, u.home)
	next := resource.CommonLines(former, now)
	// A system account's home may be anybody's.
	info, _ := h.Lstat(name)
	if err != nil || next == now || !info.IsFile() || l.want.AuthorizedKeys == nil && info.UID != u.uid {
		return
	}
	l.found.Note("authorizedKeys")
	l.found.Then(func(context.Context) error {
		if former != "" {
			return l.env.Edit(l.resource, name, func(now string) (string, error) { return resource.CommonLines(former, now), nil }, host.Attrs{})
		}
		err := l.env.Displace(l.resource, name)
		if rest, _ := h.List(dir); err == nil && len(rest) == 0 && path.Base(dir) == ".ssh" {
			err = h.Remove(dir)
		}
		return err
	})
}
