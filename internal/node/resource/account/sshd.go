package account

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// checkHome says why sshd would not read keys in a user's home, which is not Kedge's to repair. foreign means
// that the home is somebody else's, so that nothing may be written there.
func (l *userLook) checkHome(u user) (foreign bool, err error) {
	h := l.env.Host
	home, err := h.Resolve(u.home)
	if err != nil {
		return false, nil // which the look at the keys reports
	}
	for dir := home; dir != "/"; dir = path.Dir(dir) {
		info, fault := l.foresee(dir, u, dir == home), ""
		switch {
		case !info.Exists():
		case dir == home && !isTrusted(info, u) && l.strictModes():
			foreign, fault = true, fmt.Sprintf("belongs to uid %d", info.UID)
		case !l.canEnter(dir, info, u):
			foreign, fault = dir == home && info.UID != u.uid, "is closed to the user"
		case dir == home && l.othersCanWrite(info, u) && l.strictModes():
			fault = fmt.Sprintf("has mode %s, so others can write to it", info.Mode)
		}
		if fault != "" {
			return foreign, fmt.Errorf("sshd would refuse the keys of %s: %s %s", l.want.Name, dir, fault)
		}
	}
	return false, nil
}

// foresee describes a directory as it will be once its Directory, which waits for its owner, has been applied.
func (l *userLook) foresee(name string, u user, isHome bool) host.Info {
	info, _ := l.env.Host.Lstat(name)
	declared := l.directories()[name]
	if declared == nil && isHome {
		declared = l.directories()[path.Clean(u.home)]
	}
	if declared == nil || !info.Exists() {
		return info
	}
	info.Mode = *cmp.Or(declared.Mode, &info.Mode)
	// An account that does not exist yet will be found by the next pass.
	if attrs, err := l.env.Host.Owners(context.Background(), declared.Ownership); err == nil {
		info.UID, info.GID = *cmp.Or(attrs.UID, &info.UID), *cmp.Or(attrs.GID, &info.GID)
	} else if declared.Owner == l.want.Name {
		info.UID, info.GID = u.uid, u.gid
	}
	return info
}

// directories maps the paths of the manifest's Directories to them.
func (p *provider) directories() map[string]*manifest.Directory {
	p.indexing.Do(func() {
		p.declared = map[string]*manifest.Directory{}
		for _, r := range p.env.Manifest.Resources {
			if dir, is := r.Desired.(*manifest.Directory); is && !dir.Absent {
				p.declared[dir.Path] = dir
			}
		}
	})
	return p.declared
}

func isTrusted(info host.Info, u user) bool { return info.UID == u.uid || info.UID == 0 }

// canEnter gives a directory that has an ACL the benefit of the doubt. sshd reads the keys as the user.
func (l *userLook) canEnter(name string, info host.Info, u user) bool {
	permission := manifest.Mode(0o001)
	member := info.GID == u.gid || slices.Contains(slices.Concat(l.db.memberships[l.want.Name], l.want.Groups, l.want.MemberOf), l.db.groupName(info.GID))
	if info.UID == u.uid {
		permission = 0o100
	} else if member {
		permission = 0o010
	}
	if u.uid == 0 || info.Mode&permission != 0 {
		return true
	}
	found, _ := l.env.Host.Snapshot(name, false)
	return info.UID != u.uid && found.Xattrs["system.posix_acl_access"] != nil
}

// othersCanWrite knows that Debian's sshd does not mind a group whose only member is the user.
func (l *userLook) othersCanWrite(info host.Info, u user) bool {
	if info.Mode&othersWrite != 0o020 {
		return info.Mode&othersWrite != 0
	}
	if release := l.env.Host.OSRelease(); release.ID != "debian" && !slices.Contains(release.Like, "debian") {
		return true
	}
	group, members := l.db.groupName(info.GID), 0
	for name, other := range l.db.users {
		if other.gid == info.GID || slices.Contains(l.db.memberships[name], group) {
			if members++; other.uid != u.uid {
				return true
			}
		}
	}
	return members == 0 || group == strconv.Itoa(info.GID)
}

// strictModes reports whether sshd minds owners and modes, as it does by default.
func (l *userLook) strictModes() bool {
	const main = "/etc/ssh/sshd_config"
	h := l.env.Host
	names, _ := h.List(main + ".d")
	var files []string
	for _, name := range names {
		if path.Ext(name) == ".conf" {
			files = append(files, path.Join(main+".d", name))
		}
	}
	// The first value wins, and distributions include the drop-ins at the top.
	for _, file := range append(files, main) {
		text, _ := h.ReadFile(file)
		for line := range strings.Lines(strings.ToLower(string(text))) {
			if words := strings.Fields(strings.Replace(line, "=", " ", 1)); len(words) > 1 && words[0] == "strictmodes" {
				return words[1] != "no"
			}
		}
	}
	return true
}
