package account

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"kedge/internal/node/host"
)

const (
	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
	shadowFile = "/etc/shadow"
)

// The columns of the tables. The name is the first of each.
const (
	passwdUID, passwdGID, passwdComment, passwdHome, passwdShell, passwdWidth = 2, 3, 4, 5, 6, 7
	groupGID, groupMembers, groupWidth                                        = 2, 3, 4
	shadowHash, shadowAgeing, shadowExpiry, shadowWidth                       = 1, 2, 7, 9
)

type user struct {
	uid, gid             int
	comment, home, shell string
}

type group struct {
	name string
	gid  int
}

// password is a user's line of shadow.
type password struct {
	hash, expiry string
	// ageing is the columns between those two, with their colons: the day of the last change, and four periods.
	ageing string
}

// database is the local accounts at one moment.
type database struct {
	users  map[string]user
	groups map[string]group
	// groupsByID has the first group of each gid.
	groupsByID map[int]group
	// memberships lists each user's supplementary groups.
	memberships map[string][]string
	// passwords reads shadow when it is first needed, which takes privilege.
	passwords func() (map[string]password, error)
}

func readDatabase(h *host.Host) (*database, error) {
	db := &database{users: map[string]user{}, groups: map[string]group{}, groupsByID: map[int]group{}, memberships: map[string][]string{}}
	db.passwords = sync.OnceValues(func() (map[string]password, error) {
		passwords := map[string]password{}
		return passwords, readTable(h, shadowFile, shadowWidth, func(row []string) {
			passwords[row[0]] = password{row[shadowHash], row[shadowExpiry], strings.Join(row[shadowAgeing:shadowExpiry], ":")}
		})
	})
	usersErr := readTable(h, passwdFile, passwdWidth, func(row []string) {
		uid, uidErr := strconv.Atoi(row[passwdUID])
		if gid, err := strconv.Atoi(row[passwdGID]); err == nil && uidErr == nil {
			db.users[row[0]] = user{uid, gid, row[passwdComment], row[passwdHome], row[passwdShell]}
		}
	})
	groupsErr := readTable(h, groupFile, groupWidth, func(row []string) {
		gid, err := strconv.Atoi(row[groupGID])
		if err != nil {
			return
		}
		g := group{row[0], gid}
		db.groups[g.name] = g
		if _, taken := db.groupsByID[gid]; !taken {
			db.groupsByID[gid] = g
		}
		for _, member := range strings.FieldsFunc(row[groupMembers], func(r rune) bool { return r == ',' || r == ' ' }) {
			db.memberships[member] = append(db.memberships[member], g.name)
		}
	})
	return db, errors.Join(usersErr, groupsErr)
}

// readTable gives add the first row of each name, as the C library would, padded to the table's width.
func readTable(h *host.Host, file string, width int, add func(row []string)) error {
	data, err := h.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(data)) {
		if row := splitRow(line, width); !seen[row[0]] {
			seen[row[0]] = true
			add(row)
		}
	}
	return err
}

func splitRow(line string, width int) []string {
	row := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", width)
	return append(row, make([]string, width-len(row))...)
}

// group finds a local group by its name or number.
func (db *database) group(name string) (g group, found bool) {
	if gid, err := strconv.Atoi(name); err == nil {
		g, found = db.groupsByID[gid]
		return g, found
	}
	g, found = db.groups[name]
	return g, found
}

func (db *database) hasUID(uid int) bool {
	for _, u := range db.users {
		if u.uid == uid {
			return true
		}
	}
	return false
}

func (db *database) hasGID(gid int) bool {
	_, has := db.groupsByID[gid]
	return has
}

// groupName falls back on the number.
func (db *database) groupName(gid int) string {
	if g, found := db.groupsByID[gid]; found {
		return g.name
	}
	return strconv.Itoa(gid)
}

// usesDirectory reports whether names of a table may come from LDAP or the like.
func usesDirectory(h *host.Host, table string) bool {
	data, _ := h.ReadFile("/etc/nsswitch.conf")
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		if name, sources, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == table {
			return slices.ContainsFunc(strings.Fields(sources), func(source string) bool {
				return !strings.ContainsAny(source, "[=]") && source != "files" && source != "compat" && source != "systemd"
			})
		}
	}
	return false
}
