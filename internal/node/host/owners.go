package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"kedge/internal/manifest"
)

// ErrUnknownAccount means that a user or group does not exist, or not yet.
var ErrUnknownAccount = errors.New("does not exist")

// Account is a user or a group. Only a user has a GID and a Home.
type Account struct {
	Name    string
	ID, GID int
	Home    string
}

// accounts is one database, passwd or group.
type accounts struct {
	// local is read from the root's own file, and has each account under its name and its number.
	local map[string]Account
	// remote maps a name to a function that asks getent for it once.
	remote sync.Map
}

// User finds a user by name or number: in the root's passwd, then on a live machine through getent, which
// knows directory services.
func (h *Host) User(ctx context.Context, name string) (Account, error) {
	return h.account(ctx, &h.users, "passwd", "user", name)
}

// Group is User for a group.
func (h *Host) Group(ctx context.Context, name string) (Account, error) {
	return h.account(ctx, &h.groups, "group", "group", name)
}

// Owners turns names or numbers into attributes. In a tree managed without privilege, the user
// that Kedge runs as stands in for root.
func (h *Host) Owners(ctx context.Context, ownership manifest.Ownership) (attrs Attrs, err error) {
	attrs.names = ownership
	if attrs.UID, err = h.ownerID(ctx, ownership.Owner, h.User, h.self); err != nil {
		return attrs, err
	}
	attrs.GID, err = h.ownerID(ctx, ownership.Group, h.Group, h.selfGroup)
	return attrs, err
}

func (h *Host) ownerID(ctx context.Context, name string, find func(context.Context, string) (Account, error), own int) (*int, error) {
	if name == "" {
		return nil, nil
	}
	id, err := strconv.Atoi(name)
	if err != nil {
		account, err := find(ctx, name)
		if err != nil {
			return nil, err
		}
		id = account.ID
	}
	if id == 0 && !h.Live() && !h.Privileged() {
		id = own
	}
	return &id, nil
}

func (h *Host) account(ctx context.Context, cache *Cache[*accounts], database, noun, name string) (Account, error) {
	known, err := cache.Get(h, func() (*accounts, error) {
		data, err := h.ReadFile("/etc/" + database)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return &accounts{local: parseAccounts(string(data))}, nil
	})
	if err != nil {
		return Account{}, err
	}
	if account, ok := known.local[name]; ok {
		return account, nil
	}
	if name == "root" || name == "0" {
		return Account{Name: "root", Home: "/root"}, nil
	}
	unknown := fmt.Errorf("the %s %s %w", noun, name, ErrUnknownAccount)
	if !h.Live() {
		return Account{}, unknown
	}
	ask, _ := known.remote.LoadOrStore(name, sync.OnceValues(func() (Account, error) {
		const notFound = 2
		output, err := h.Run(ctx, Command{Args: []string{"getent", database, "--", name}})
		if err != nil && output.Code != notFound && !errors.Is(err, ErrNoProgram) {
			return Account{}, fmt.Errorf("cannot look up the %s %s: %w", noun, name, err)
		}
		for _, account := range parseAccounts(string(output.Stdout)) {
			return account, nil
		}
		return Account{}, unknown
	}))
	return ask.(func() (Account, error))()
}

func parseAccounts(text string) map[string]Account {
	const passwdFields = 7
	found := map[string]Account{}
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 {
			continue
		}
		id, err := strconv.Atoi(fields[2])
		if _, earlier := found[fields[0]]; err != nil || earlier {
			continue
		}
		account := Account{Name: fields[0], ID: id}
		if len(fields) == passwdFields {
			if account.GID, err = strconv.Atoi(fields[3]); err != nil {
				continue
			}
			account.Home = fields[5]
		}
		found[account.Name] = account
		if _, earlier := found[fields[2]]; !earlier {
			found[fields[2]] = account
		}
	}
	return found
}
