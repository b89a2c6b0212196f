package account

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// retiredFile is in the state directory.
const retiredFile = "native/retired-ids.json"

// retiredIDs has the numbers of the accounts that Kedge removed, by name. Their files still have those
// numbers, and the tools would give the same ones to the next account.
type retiredIDs struct {
	Users  map[string]int `json:"users"`
	Groups map[string]int `json:"groups"`
}

func (p *provider) retired() (retiredIDs, error) {
	ids := retiredIDs{map[string]int{}, map[string]int{}}
	_, err := p.env.State.Read(retiredFile, &ids)
	return ids, err
}

func (p *provider) retireIDs(add func(retiredIDs)) error {
	ids, err := p.retired()
	if err != nil {
		return err
	}
	add(ids)
	return p.env.State.Write(retiredFile, ids)
}

func (p *provider) removeUser(ctx context.Context, db *database, name string) error {
	// A full disk must not keep an account alive.
	_ = p.retireIDs(func(ids retiredIDs) {
		ids.Users[name] = db.users[name].uid
		if own, has := db.groups[name]; has {
			ids.Groups[name] = own.gid
		}
	})
	return p.tools.removeUser(ctx, name)
}

func (p *provider) removeGroup(ctx context.Context, g group) error {
	_ = p.retireIDs(func(ids retiredIDs) { ids.Groups[g.name] = g.gid }) // as for a user
	return p.tools.removeGroup(ctx, g.name)
}

// addUser gives a name that comes back the numbers that it had, and any other name none that is retired.
func (p *provider) addUser(ctx context.Context, user newUser) error {
	ids, db, err := p.numbers()
	if err != nil {
		return err
	}
	if db == nil {
		return p.tools.addUser(ctx, user)
	}
	if user.uid = cmp.Or(user.uid, p.formerID(ids.Users, user.name, db.hasUID)); user.uid == nil {
		if user.uid, err = p.freeID(ctx, "UID", user.system, ids, db); err != nil {
			return err
		}
	}
	if user.group != nil {
		return p.tools.addUser(ctx, user)
	}
	gid := p.formerID(ids.Groups, user.name, db.hasGID)
	if gid == nil && !db.hasGID(*user.uid) {
		gid = user.uid
	} else if gid == nil {
		if gid, err = p.freeID(ctx, "GID", user.system, ids, db); err != nil {
			return err
		}
	}
	user.group = &group{user.name, *gid}
	if err := p.tools.addGroup(ctx, user.name, &user.group.gid, user.system); err != nil {
		return err
	}
	if err = p.tools.addUser(ctx, user); err != nil {
		_ = p.tools.removeGroup(ctx, user.name) // one that stays is used by the next try
	}
	return err
}

// addGroup numbers a group as addUser does.
func (p *provider) addGroup(ctx context.Context, want *manifest.Group) error {
	ids, db, err := p.numbers()
	gid := want.GID
	if gid == nil && db != nil {
		if gid = p.formerID(ids.Groups, want.Name, db.hasGID); gid == nil {
			gid, err = p.freeID(ctx, "GID", want.System, ids, db)
		}
	}
	if err != nil {
		return err
	}
	return p.tools.addGroup(ctx, want.Name, gid, want.System)
}

// formerID is the retired number of a name, or nil unless that is free again.
func (p *provider) formerID(retired map[string]int, name string, inUse func(int) bool) *int {
	if id, had := retired[name]; had && !inUse(id) && !p.promised[id] {
		return &id
	}
	return nil
}

// numbers returns no database while no number is retired or promised, and the tools may choose.
func (p *provider) numbers() (retiredIDs, *database, error) {
	if p.promised == nil {
		p.promised = declaredIDs(p.env.Manifest)
	}
	ids, err := p.retired()
	if err != nil || len(ids.Users)+len(ids.Groups)+len(p.promised) == 0 {
		return ids, nil, err
	}
	db, err := readDatabase(p.env.Host)
	return ids, db, err
}

func declaredIDs(desired *manifest.Manifest) map[int]bool {
	ids := map[int]bool{}
	for _, r := range desired.Resources {
		if u, is := r.Desired.(*manifest.User); is && u.UID != nil && !u.Absent {
			ids[*u.UID] = true
		}
		if g, is := r.Desired.(*manifest.Group); is && g.GID != nil && !g.Absent {
			ids[*g.GID] = true
		}
	}
	return ids
}

// isRemote reports whether a directory service has an account of that number.
func (p *provider) isRemote(ctx context.Context, id int) bool {
	known := func(table string, find func(context.Context, string) (host.Account, error)) bool {
		if !usesDirectory(p.env.Host, table) {
			return false
		}
		_, err := find(ctx, strconv.Itoa(id))
		return err == nil
	}
	return known("passwd", p.env.Host.User) || known("group", p.env.Host.Group)
}

// freeID is a number that is neither a uid nor a gid, now, retired or promised. As the tools do, it counts down for a
// system account, and for any other goes on from the highest in use. kind is UID or GID.
func (p *provider) freeID(ctx context.Context, kind string, system bool, ids retiredIDs, db *database) (*int, error) {
	taken := map[int]bool{}
	for _, retired := range []map[string]int{ids.Users, ids.Groups} {
		for _, id := range retired {
			taken[id] = true
		}
	}
	for _, u := range db.users {
		taken[u.uid] = true
	}
	for gid := range db.groupsByID {
		taken[gid] = true
	}
	setting := p.loginDefs()
	lowest, highest := setting(kind+"_MIN", 1000), setting(kind+"_MAX", 60000)
	if system {
		lowest, highest = setting("SYS_"+kind+"_MIN", 101), setting("SYS_"+kind+"_MAX", lowest-1)
	}
	top := lowest - 1
	for id := range taken {
		if id <= highest {
			top = max(top, id)
		}
	}
	free := func(id int) bool { return !taken[id] && !p.promised[id] && !p.isRemote(ctx, id) }
	// Declared numbers tend to be a series that grows, so this one starts a thousand of its own.
	if p.promised[top] || p.promised[top+1] {
		top = (top+1)/1000*1000 + 999
	}
	for id := top + 1; !system && id <= highest; id++ {
		if free(id) {
			return &id, nil
		}
	}
	for id := highest; id >= lowest; id-- {
		if free(id) {
			return &id, nil
		}
	}
	return nil, fmt.Errorf("no %s from %d to %d is free", strings.ToLower(kind), lowest, highest)
}

// loginDefs looks up the numbers in /etc/login.defs, which need not exist.
func (p *provider) loginDefs() func(key string, fallback int) int {
	text, _ := p.env.Host.ReadFile("/etc/login.defs")
	return func(key string, value int) int {
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == key {
				value = *cmp.Or(number(words[1]), &value)
			}
		}
		return value
	}
}
