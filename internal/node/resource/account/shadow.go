package account

import (
	"cmp"
	"context"
	"strconv"
	"strings"
)

// shadowTools are useradd and its family.
type shadowTools struct{ runner }

func (shadowTools) name() string { return "shadow" }

func (s shadowTools) addGroup(ctx context.Context, name string, gid *int, system bool) error {
	args := withID([]string{"groupadd"}, "--gid", gid)
	if system {
		args = append(args, "--system")
	}
	return s.run(ctx, append(args, "--", name)...)
}

func (s shadowTools) removeGroup(ctx context.Context, name string) error {
	return s.run(ctx, "groupdel", "--", name)
}

func (s shadowTools) addUser(ctx context.Context, user newUser) error {
	args := append(withID([]string{"useradd", "--password", noPassword}, "--uid", user.uid), shadowFlags(user.fields)...)
	if user.group == nil {
		args = append(args, "--user-group")
	}
	if user.system {
		args = append(args, "--system")
	}
	if user.makeHome {
		args = append(args, "--create-home")
	} else {
		args = append(args, "--no-create-home")
	}
	return s.run(ctx, append(args, "--", user.name)...)
}

func (s shadowTools) removeUser(ctx context.Context, name string) error {
	return s.run(ctx, "userdel", "--", name)
}

func (s shadowTools) setFields(ctx context.Context, name string, fields fields) error {
	return s.modify(ctx, name, shadowFlags(fields)...)
}

func (s shadowTools) setGroups(ctx context.Context, name string, _, next []string) error {
	return s.modify(ctx, name, "--groups", strings.Join(next, ","))
}

func (s shadowTools) setExpiry(ctx context.Context, name, days string) error {
	return s.modify(ctx, name, "--expiredate", days)
}

func (s shadowTools) setAgeing(ctx context.Context, name, ageing string) error {
	args := []string{"chage"}
	for _, flag := range []string{"--lastday", "--mindays", "--maxdays", "--warndays", "--inactive"} {
		var days string
		days, ageing, _ = strings.Cut(ageing, ":")
		args = append(args, flag, cmp.Or(days, "-1"))
	}
	return s.run(ctx, append(args, "--", name)...)
}

func (s shadowTools) modify(ctx context.Context, name string, flags ...string) error {
	return s.run(ctx, append(append([]string{"usermod"}, flags...), "--", name)...)
}

// shadowFlags suit both useradd and usermod.
func shadowFlags(f fields) (flags []string) {
	if f.group != nil {
		flags = withID(flags, "-g", &f.group.gid)
	}
	if f.comment != nil {
		flags = append(flags, "-c", *f.comment)
	}
	return withText(withText(flags, "-d", f.home), "-s", f.shell)
}

func withID(args []string, flag string, id *int) []string {
	if id == nil {
		return args
	}
	return append(args, flag, strconv.Itoa(*id))
}

func withText(args []string, flag, text string) []string {
	if text == "" {
		return args
	}
	return append(args, flag, text)
}
