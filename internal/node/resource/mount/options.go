package mount

import (
	"cmp"
	"context"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kedge/internal/node/resource"
)

// flags pairs each option that the kernel shows for every mount with the one that undoes it.
var flags = [][2]string{
	{"ro", "rw"}, {"nosuid", "suid"}, {"nodev", "dev"}, {"noexec", "exec"}, {"noatime", "atime"},
	{"nodiratime", "diratime"}, {"nosymfollow", "symfollow"},
}

// echoed are the settings that the kernel shows as it was given them, if at all. It rewrites others at will.
var echoed = []string{
	"mode", "uid", "gid", "umask", "fmask", "dmask", "file_mode", "dir_mode",
	"data", "errors", "commit", "subvol", "vers", "proto", "timeo", "retrans",
}

// lookAtOptions remounts for what may differ, and names what no remount would change.
func (p *provider) lookAtOptions(ctx context.Context, now, old, next entry, found *resource.Difference) {
	if now.fsType == "autofs" {
		return
	}
	unmet := append(unmetFlags(now, next), unmetLimits(now, next)...)
	if len(unmet) > 0 {
		found.Note("mounted without " + strings.Join(unmet, ","))
	}
	// What somebody else has mounted may lack options that cannot be compared. Few remote file systems can take them now.
	unknown := slices.ContainsFunc(next.forKernel(), func(option string) bool { return !isFlag(option) })
	switch adopted := old.path == ""; {
	case len(unmet) > 0, !adopted && !slices.Equal(old.forKernel(), next.forKernel()), adopted && unknown && !now.isForeign() && !next.binds():
		if lost := lostFlags(now, next); len(lost) > 0 {
			found.Note("the remount takes off " + strings.Join(lost, ","))
			old.options += "," + strings.Join(lost, ",")
		}
		found.First(func(ctx context.Context) error { return p.remount(ctx, old, next) })
	case adopted && unknown && !next.binds():
		found.Note("it was mounted already, and keeps its options until it is mounted again")
	}
	if found.Action == "" {
		if waiting := p.contradicted(ctx, now, next); len(waiting) > 0 {
			found.Unfixable = strings.Join(waiting, ",") + " is not in force until " + next.path + " is mounted again"
		}
	}
}

// lostFlags lists the restrictions that are in force and not declared, which the next boot would not have either.
func lostFlags(now, next entry) []string {
	byUsers := next.has("user") || next.has("users")
	byOwner := byUsers || next.has("owner") || next.has("group")
	implied := map[string]bool{"nosuid": byOwner, "nodev": byOwner, "noexec": byUsers}
	return slices.DeleteFunc([]string{"ro", "nosuid", "nodev", "noexec", "nosymfollow"}, func(flag string) bool {
		// A bind mount has those of its source.
		return !now.has(flag) || next.has(flag) || implied[flag] || next.binds()
	})
}

func isFlag(option string) bool {
	return slices.ContainsFunc(flags, func(flag [2]string) bool { return slices.Contains(flag[:], option) })
}

// forKernel leaves out the options that only say when and by whom to mount.
func (e entry) forKernel() []string {
	return slices.DeleteFunc(strings.Split(e.options, ","), func(option string) bool {
		return slices.Contains([]string{"defaults", "auto", "noauto", "nofail", "_netdev", "nouser", "nobootwait"}, option) ||
			strings.HasPrefix(option, "x-") || strings.HasPrefix(option, "comment=")
	})
}

// setting is the last value of an option, or empty.
func (e entry) setting(key string) (value string) {
	for option := range strings.SplitSeq(e.options, ",") {
		if text, is := strings.CutPrefix(option, key+"="); is {
			value = text
		}
	}
	return value
}

// unmetFlags lists the declared flags that are not in force.
func unmetFlags(now, want entry) (unmet []string) {
	options := strings.Split(want.options, ",")
	for _, flag := range flags {
		for _, option := range slices.Backward(options) {
			if option != flag[0] && option != flag[1] {
				continue
			}
			if now.has(flag[0]) != (option == flag[0]) {
				unmet = append(unmet, option)
			}
			break
		}
	}
	return unmet
}

// unmetLimits compares the bounds of a tmpfs. A share of the memory is left out, since memory can come and go.
func unmetLimits(now, want entry) (unmet []string) {
	var actual unix.Statfs_t
	if now.fsType != "tmpfs" || want.binds() || unix.Statfs(now.path, &actual) != nil {
		return nil
	}
	page := uint64(os.Getpagesize())
	if size, ok := parseAmount(want.setting("size")); ok && (size+page-1)/page != actual.Blocks {
		unmet = append(unmet, "size="+want.setting("size"))
	}
	if inodes, ok := parseAmount(want.setting("nr_inodes")); ok && inodes != actual.Files {
		unmet = append(unmet, "nr_inodes="+want.setting("nr_inodes"))
	}
	return unmet
}

// parseAmount reads a number with one of the kernel's binary suffixes.
func parseAmount(text string) (amount uint64, ok bool) {
	const suffixes = "kmgtp"
	text, shift := strings.ToLower(text), 0
	if i := strings.IndexAny(text, suffixes); i > 0 && i == len(text)-1 {
		text, shift = text[:i], 10*(1+strings.IndexByte(suffixes, text[i]))
	}
	amount, err := strconv.ParseUint(text, 0, 64)
	return amount << shift, err == nil && bits.LeadingZeros64(amount) > shift
}

// contradicted lists the declared options of which the kernel shows that they do not hold.
func (p *provider) contradicted(ctx context.Context, now, want entry) (options []string) {
	if want.binds() {
		return nil
	}
	for _, pair := range [][2]string{{"hard", "soft"}, {"hard", "softerr"}, {"soft", "hard"}} {
		if want.has(pair[0]) && !want.has(pair[1]) && now.has(pair[1]) {
			options = append(options, pair[0])
		}
	}
	for _, key := range echoed {
		declared := want.setting(key)
		if key == "vers" {
			declared = cmp.Or(declared, want.setting("nfsvers"))
		}
		if declared == "" {
			continue
		}
		value, shown := p.numbered(ctx, key, declared), p.shown(now, key)
		if len(shown) > 0 && !slices.ContainsFunc(shown, func(actual string) bool { return sameSetting(key, actual, value) }) {
			options = append(options, key+"="+declared)
		}
	}
	return options
}

// numbered turns the name of an owner into its number, as mount does.
func (p *provider) numbered(ctx context.Context, key, value string) string {
	find := p.env.Host.User
	if key == "gid" {
		find = p.env.Host.Group
	}
	if (key == "uid" || key == "gid") && strings.Trim(value, "0123456789") != "" {
		if account, err := find(ctx, value); err == nil {
			return strconv.Itoa(account.ID)
		}
	}
	return value
}

// shown lists the values that a setting can be said to have. Those of a tmpfs only say how its root
// starts out, so a chmod or a chown counts too.
func (p *provider) shown(now entry, key string) []string {
	value := now.setting(key)
	if now.fsType == "tmpfs" {
		root, _ := p.env.Host.Stat(now.path)
		switch key {
		case "mode":
			return []string{cmp.Or(value, "1777"), strconv.FormatUint(uint64(root.Mode), 8)}
		case "uid":
			return []string{cmp.Or(value, "0"), strconv.Itoa(root.UID)}
		case "gid":
			return []string{cmp.Or(value, "0"), strconv.Itoa(root.GID)}
		}
	}
	return strings.Fields(value)
}

func sameSetting(key, actual, declared string) bool {
	// The kernel fills in a minor version and the family of a protocol, and takes SMB 3.11 for 3.1.1.
	if key == "vers" || key == "proto" {
		actual, declared = strings.ReplaceAll(actual, ".", ""), strings.ReplaceAll(declared, ".", "")
		return declared == "default" || strings.HasPrefix(actual, declared) || strings.HasPrefix(declared, actual)
	}
	return strings.TrimLeft(actual, "0/") == strings.TrimLeft(declared, "0/")
}

// resets undo by name what is no longer declared, since a remount may carry it over.
func resets(old, next entry) (options []string) {
	for _, flag := range append([][2]string{{"sync", "async"}, {"lazytime", "nolazytime"}, {"noatime", "relatime"}, {"strictatime", "relatime"}}, flags...) {
		if old.has(flag[0]) && !next.has(flag[0]) {
			options = append(options, flag[1])
		}
	}
	if old.fsType == "tmpfs" && !next.binds() && old.setting("size") != "" && next.setting("size") == "" {
		options = append(options, "size=50%")
	}
	return options
}
