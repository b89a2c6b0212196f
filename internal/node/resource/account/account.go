// Package account manages local users and groups, with the shadow tools or with BusyBox.
package account

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// tools change accounts. What they are given differs from what is there.
type tools interface {
	name() string
	addGroup(ctx context.Context, name string, gid *int, system bool) error
	removeGroup(ctx context.Context, name string) error
	// addUser makes an account that has no password and is not locked.
	addUser(ctx context.Context, user newUser) error
	// removeUser may remove the user's own group too. It leaves the home.
	removeUser(ctx context.Context, name string) error
	setFields(ctx context.Context, name string, fields fields) error
	setGroups(ctx context.Context, name string, now, next []string) error
	// setExpiry takes days since 1970, or nothing for never.
	setExpiry(ctx context.Context, name, days string) error
	// setAgeing takes what password.ageing holds.
	setAgeing(ctx context.Context, name, ageing string) error
}

// fields are those of passwd that can change. An empty one, or a nil comment, stays as it is.
type fields struct {
	// group is the primary one.
	group       *group
	comment     *string
	home, shell string
}

type newUser struct {
	name string
	uid  *int
	fields
	system bool
	// makeHome asks for a home with the skeleton files. It does not exist yet.
	makeHome bool
}

// provider is what User and Group share.
type provider struct {
	env      *resource.Env
	tools    tools
	database host.Cache[*database]
	indexing sync.Once
	declared map[string]*manifest.Directory
	// promised has the numbers that the manifest gives to accounts, once one is added.
	promised map[int]bool
}

func open(env *resource.Env, kind manifest.Type) (*provider, error) {
	// The tables are put back by the tools, entry by entry, and not as files.
	switch h := env.Host.Witnessed(nil); {
	case h.Has("useradd"):
		return &provider{env: env, tools: shadowTools{runner{h}}}, nil
	// Debian's adduser needs useradd, so this one is BusyBox's.
	case h.Has("adduser"):
		return &provider{env: env, tools: busyBox{runner{h}}}, nil
	}
	return nil, resource.NoProvider(env.Host, kind)
}

func (p *provider) Name() string { return p.tools.name() }

func (p *provider) read() (*database, error) {
	return p.database.Get(p.env.Host, func() (*database, error) { return readDatabase(p.env.Host) })
}

// refuseForeign fails a name that has no local entry and is known all the same. A local twin would
// shadow it, and Kedge cannot remove it.
func (p *provider) refuseForeign(ctx context.Context, table, name string, absent bool) error {
	h := p.env.Host
	// An account that stays absent must not cost every pass a process.
	if absent && !usesDirectory(h, table) {
		return nil
	}
	find := h.User
	if table == "group" {
		find = h.Group
	}
	_, err := find(ctx, name)
	if errors.Is(err, host.ErrUnknownAccount) {
		return nil
	}
	if err == nil {
		return fmt.Errorf("cannot manage %s: it comes from a directory service, not from /etc/%s", name, table)
	}
	return err
}

// runner runs the tools of one host.
type runner struct{ host *host.Host }

// run lets a tool finish when the pass is stopped, since it changes several tables in turn.
func (r runner) run(ctx context.Context, args ...string) error {
	_, err := r.host.Run(ctx, host.Command{Args: args, Finish: true})
	return err
}

// setPassword passes the hash on standard input: any user can read a process's arguments.
func (r runner) setPassword(ctx context.Context, name, hash string) error {
	_, err := r.host.Run(ctx, host.Command{Args: []string{"chpasswd", "-e"}, Stdin: []byte(name + ":" + hash + "\n"), Finish: true})
	if err != nil {
		// Only a declared hash is known to the redactor, not one that is being locked.
		return errors.New(strings.ReplaceAll(err.Error(), hash, "[hash]"))
	}
	return nil
}
