package account

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/node/host"
)

// busyBox has adduser and its family, but nothing like usermod, so Kedge edits an existing line itself.
type busyBox struct{ runner }

func (busyBox) name() string { return "busybox" }

func (b busyBox) addGroup(ctx context.Context, name string, gid *int, system bool) error {
	args := withID([]string{"addgroup"}, "-g", gid)
	if system {
		args = append(args, "-S")
	}
	err := b.run(ctx, append(args, "--", name)...)
	if gid == nil || !isOutOfRange(err) {
		return err
	}
	if err := b.addGroup(ctx, name, nil, system); err != nil {
		return err
	}
	if err = b.edit(groupFile, groupWidth, name, func(row []string) { row[groupGID] = strconv.Itoa(*gid) }); err != nil {
		_ = b.removeGroup(ctx, name) // with a wrong number it would be drift for ever
	}
	return err
}

// isOutOfRange knows the refusal of a number above the highest that this BusyBox was built for.
func isOutOfRange(err error) bool {
	return err != nil && strings.Contains(err.Error(), " is not in 0..")
}

// addHighUser lets adduser choose a uid, and then gives the account and its new home the declared one.
func (b busyBox) addHighUser(ctx context.Context, user newUser) error {
	uid := strconv.Itoa(*user.uid)
	user.uid = nil
	if err := b.addUser(ctx, user); err != nil {
		return err
	}
	var home string
	if err := b.edit(passwdFile, passwdWidth, user.name, func(row []string) { row[passwdUID], home = uid, row[passwdHome] }); err != nil {
		_ = b.removeUser(ctx, user.name) // as for a group
		return err
	}
	if !user.makeHome {
		return nil
	}
	return b.run(ctx, "chown", "-Rh", uid, home)
}

// delgroup and deluser do not all understand "--". No name starts with a dash.
func (b busyBox) removeGroup(ctx context.Context, name string) error {
	return b.run(ctx, "delgroup", name)
}
func (b busyBox) removeUser(ctx context.Context, name string) error {
	return b.run(ctx, "deluser", name)
}

func (b busyBox) addUser(ctx context.Context, user newUser) error {
	// The rest of the fields come later. Left to itself, adduser would make up a comment and copy root's shell.
	args := withID([]string{"adduser", "-D", "-g", "", "-s", cmp.Or(user.shell, "/bin/sh")}, "-u", user.uid)
	primary := ""
	if user.group != nil {
		primary = user.group.name
	}
	if user.system {
		args = append(args, "-S")
	}
	// Services would otherwise share nogroup, and so each other's files.
	if user.system && primary == "" {
		if err := b.addGroup(ctx, user.name, nil, true); err != nil {
			return err
		}
		primary = user.name
	}
	// Without -H, adduser takes over a directory that exists.
	if !user.makeHome {
		args = append(args, "-H")
	}
	switch err := b.run(ctx, append(withText(withText(args, "-G", primary), "-h", user.home), "--", user.name)...); {
	case user.uid != nil && isOutOfRange(err):
		return b.addHighUser(ctx, user)
	case err != nil:
		return err
	}
	// adduser also lists the user in that group, which would outlast a change of primary group.
	if primary != "" {
		if err := b.setGroups(ctx, user.name, []string{primary}, nil); err != nil {
			return err
		}
	}
	return b.setPassword(ctx, user.name, noPassword)
}

func (b busyBox) setGroups(ctx context.Context, name string, now, next []string) error {
	for _, group := range slices.Concat(now, next) {
		var err error
		if !slices.Contains(next, group) {
			err = b.run(ctx, "delgroup", name, group)
		} else if !slices.Contains(now, group) {
			err = b.run(ctx, "addgroup", "--", name, group)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b busyBox) setFields(_ context.Context, name string, f fields) error {
	return b.edit(passwdFile, passwdWidth, name, func(row []string) {
		if f.group != nil {
			row[passwdGID] = strconv.Itoa(f.group.gid)
		}
		if f.comment != nil {
			row[passwdComment] = *f.comment
		}
		row[passwdHome], row[passwdShell] = cmp.Or(f.home, row[passwdHome]), cmp.Or(f.shell, row[passwdShell])
	})
}

func (b busyBox) setExpiry(_ context.Context, name, days string) error {
	return b.edit(shadowFile, shadowWidth, name, func(row []string) { row[shadowExpiry] = days })
}

func (b busyBox) setAgeing(_ context.Context, name, ageing string) error {
	return b.edit(shadowFile, shadowWidth, name, func(row []string) { copy(row[shadowAgeing:shadowExpiry], strings.Split(ageing, ":")) })
}

// edit changes an account's line while holding BusyBox's lock, which is the table's name with a plus.
func (b busyBox) edit(file string, width int, name string, change func(row []string)) error {
	file, err := b.host.Resolve(file)
	if err != nil {
		return err
	}
	lock, err := os.OpenFile(b.host.Root()+file+"+", os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", file, err)
	}
	defer os.Remove(lock.Name())
	defer lock.Close()

	data, err := b.host.ReadFile(file)
	if err != nil {
		return err
	}
	var next strings.Builder
	for line := range strings.Lines(string(data)) {
		if row := splitRow(line, width); row[0] == name {
			change(row)
			line = strings.Join(row, ":") + "\n"
		}
		next.WriteString(line)
	}
	return b.host.WriteFile(file, []byte(next.String()), host.Attrs{})
}
