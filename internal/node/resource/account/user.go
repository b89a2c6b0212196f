package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// UserKind is the resource type User.
func UserKind() resource.Kind {
	return resource.Kind{
		Open: func(_ context.Context, env *resource.Env) (resource.Provider, error) {
			shared, err := open(env, manifest.TypeUser)
			if err != nil {
				return nil, err
			}
			return users{shared}, nil
		},
		Targets: userTargets,
		Brings:  homes,
	}
}

func userTargets(h *host.Host, r *manifest.Resource) []engine.Target {
	want := r.Desired.(*manifest.User)
	targets := []engine.Target{{Path: passwdFile}, {Path: groupFile}, {Path: shadowFile}}
	if want.AuthorizedKeys != nil {
		// A user who is yet to be made will get the usual home.
		now, _ := h.User(context.Background(), want.Name)
		targets = append(targets, engine.Target{Path: path.Join(cmp.Or(want.Home, now.Home, defaultHome(want.Name)), ".ssh", keysFile)})
	}
	return targets
}

// homes lists where a user's files are, also when no home is declared or another one is.
func homes(env *resource.Env, r *manifest.Resource) []string {
	want := r.Desired.(*manifest.User)
	now, _ := env.Host.User(context.Background(), want.Name)
	if want.Absent || !path.IsAbs(now.Home) {
		return nil
	}
	return []string{path.Clean(now.Home)}
}

func defaultHome(name string) string { return "/home/" + name }

type users struct{ *provider }

// userLook compares one user with the database.
type userLook struct {
	users
	resource *manifest.Resource
	want     *manifest.User
	db       *database
	found    resource.Difference
}

func (p users) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	db, err := p.read()
	if err != nil {
		return resource.Difference{}, err
	}
	want := request.Desired.(*manifest.User)
	look := &userLook{users: p, resource: request.Resource, want: want, db: db}
	switch now, exists := db.users[want.Name]; {
	case !exists:
		// A person who is locked out has nothing to do on a machine that never had them, or has deleted them.
		unwanted := want.Absent || is(want.Locked) && !want.System
		if err = p.refuseForeign(ctx, "passwd", want.Name, unwanted); err == nil && !unwanted {
			err = look.create(ctx)
		}
	case want.Absent:
		// A failure would have the work undone or its rollout halted, and either leaves the user access.
		look.found.Reason, err = "present", look.remove(!p.env.ByHand)
	default:
		err = look.update(ctx, now)
	}
	return look.found, err
}

func (l *userLook) create(ctx context.Context) error {
	want, h := l.want, l.env.Host
	primary, err := l.primaryGroup(ctx)
	if err != nil {
		return err
	}
	// A mistyped group must not leave half an account behind. But a uid must be claimed before the package
	// that brings the group takes it, or makes the user with another.
	if _, err := l.supplementaryGroups(); err != nil && want.UID == nil {
		return err
	}
	if own, exists := l.db.groups[want.Name]; exists && want.PrimaryGroup == "" {
		// A group such as shadow, disk or docker is as good as root.
		if !want.System && own.gid < l.loginDefs()("GID_MIN", 1000) && !l.declaresGroup(want.Name) {
			return fmt.Errorf("cannot make %s: a system group has that name; say in primaryGroup whether it is meant", want.Name)
		}
		primary = &own
	}
	home := cmp.Or(want.Home, defaultHome(want.Name))
	user := newUser{
		name: want.Name, uid: want.UID, system: want.System,
		fields:   fields{group: primary, comment: want.Comment, home: want.Home, shell: want.Shell},
		makeHome: (want.Home != "" || !want.System) && home != noHome && !h.Exists(home),
	}
	if user.system {
		user.shell = cmp.Or(user.shell, noLogin(h))
	}
	l.found.Action, l.found.Reason = protocol.ActionCreate, "missing"
	l.found.Apply = func(ctx context.Context) error {
		if user.makeHome {
			if err := expectHome(h, home, want.Name); err != nil {
				return resource.Untouched{Err: err}
			}
			// The tools follow any link on the way there, and not all of them make parents.
			parent, err := h.Resolve(path.Dir(home))
			if err == nil && !h.Exists(parent) {
				err = h.Mkdir(parent, host.Attrs{})
			}
			if err != nil {
				return err
			}
		}
		if err := l.addUser(ctx, user); err != nil {
			return err
		}
		return l.finish(ctx)
	}
	return nil
}

func noLogin(h *host.Host) string {
	for _, shell := range []string{"/usr/sbin/nologin", "/sbin/nologin"} {
		if h.Exists(shell) {
			return shell
		}
	}
	return "/bin/false"
}

// finish gives a new account the rest of its fields, in the way that an old one gets them.
func (l *userLook) finish(ctx context.Context) error {
	db, err := readDatabase(l.env.Host)
	if err != nil {
		return err
	}
	now, exists := db.users[l.want.Name]
	if !exists {
		return fmt.Errorf("cannot make %s: it is still not in %s", l.want.Name, passwdFile)
	}
	rest := &userLook{users: l.users, resource: l.resource, want: l.want, db: db}
	if err := rest.update(ctx, now); err != nil || rest.found.Apply == nil {
		return err
	}
	return rest.found.Apply(ctx)
}

func (l *userLook) update(ctx context.Context, now user) error {
	want := l.want
	if want.UID != nil && *want.UID != now.uid {
		l.found.Unfixable = fmt.Sprintf("its uid is %d, not %d, and a new one would orphan its files", now.uid, *want.UID)
	}
	if err := l.comparePassword(); err != nil {
		return err
	}
	next, err := l.compareFields(ctx, now)
	if err == nil {
		err = errors.Join(l.compareGroups(next), l.compareHome(next))
	}
	if err == nil || l.found.Apply == nil {
		return err
	}
	// The rest is applied before the failure, or users could fend off a lock by spoiling their home.
	l.found.Note(err.Error())
	l.found.Then(func(context.Context) error { return err })
	return nil
}

// compareFields returns the user as it will be.
func (l *userLook) compareFields(ctx context.Context, now user) (user, error) {
	want, next := l.want, now
	var changed fields
	primary, err := l.primaryGroup(ctx)
	if err != nil {
		return next, err
	}
	if primary != nil && primary.gid != now.gid {
		changed.group, next.gid = primary, primary.gid
		l.found.Note(fmt.Sprintf("primaryGroup %s → %s", l.db.groupName(now.gid), primary.name))
	}
	if want.Comment != nil && *want.Comment != now.comment {
		changed.comment = want.Comment
		l.found.Note(fmt.Sprintf("comment %q → %q", now.comment, *want.Comment))
	}
	if want.Home != "" && path.Clean(want.Home) != path.Clean(now.home) {
		changed.home, next.home = want.Home, want.Home
		l.found.Note(fmt.Sprintf("home %s → %s", now.home, want.Home))
	}
	if want.Shell != "" && want.Shell != now.shell {
		changed.shell = want.Shell
		l.found.Note(fmt.Sprintf("shell %s → %s", now.shell, want.Shell))
	}
	if changed != (fields{}) {
		l.found.Then(func(ctx context.Context) error { return l.tools.setFields(ctx, want.Name, changed) })
	}
	return next, nil
}
