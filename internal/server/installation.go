// Package server puts the control plane together: its data directory, its use cases and its listeners.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
	"kedge/internal/server/store"
)

// DefaultAccount is the account that the first start makes.
const DefaultAccount = "default"

// DefaultTagPoll is how often a tracked repository is asked for its tags, unless Config says otherwise.
const DefaultTagPoll = 30 * time.Second

// Config describes a server. Only DataDir and Log are required.
type Config struct {
	DataDir string
	// Database is a postgres:// URL. Empty means SQLite, in DataDir.
	Database string
	// Registry is an outside registry, as HOST/PREFIX. Empty means the embedded one.
	Registry string
	// Repo, if set, becomes the default account's repository.
	Repo    string
	TagPoll time.Duration

	// Listen is the HTTPS address, and HTTP an optional plain one for the API and dashboard.
	Listen, HTTP string
	// URL is the address that agents use. It follows from Listen if it is empty.
	URL                  string
	TLSCert, TLSKey      string
	AllowPrivateWebhooks bool
	// MaxConnections is, by default, nearly as many as the process may open files.
	MaxConnections int

	// Now is the clock; nil means the real one.
	Now func() time.Time
	Log *slog.Logger
}

// Installation is an open data directory and database.
type Installation struct {
	Plane *control.Plane
	Store *store.Store
	Keys  *pki.Keys

	config Config
	// lock is nil on PostgreSQL.
	lock *dirLock
}

// Open opens an installation that a server has made, whether or not one is running.
func Open(ctx context.Context, config Config) (*Installation, error) {
	if config.lacks(pki.KeysFile) {
		return nil, fmt.Errorf("%s is not a server's data directory: it has no %s; `kedge-server serve --data DIR` makes one", config.DataDir, pki.KeysFile)
	}
	return create(ctx, config)
}

// create is Open for a first start too.
func create(ctx context.Context, config Config) (_ *Installation, err error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.DataDir, err = filepath.Abs(config.DataDir); err != nil {
		return nil, err
	}
	// A first start may be in a directory that another user has lent, as a container's volume is.
	if !config.lacks(pki.KeysFile) {
		if err := config.checkOwner(); err != nil {
			return nil, err
		}
	}
	in := &Installation{config: config}
	if err := in.open(ctx); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func (c Config) openStore(ctx context.Context) (*store.Store, error) {
	switch {
	case c.Database == "":
		path, err := filepath.Abs(c.path(DatabaseFile))
		if err != nil {
			return nil, err
		}
		return store.OpenSQLite(ctx, path)
	case strings.HasPrefix(c.Database, "postgres://") || strings.HasPrefix(c.Database, "postgresql://"):
		return store.OpenPostgres(ctx, c.Database)
	default:
		return nil, errors.New("--database must be a postgres:// URL; leave it out to use SQLite")
	}
}

// openDatabase refuses to start an empty database beside the real one, which would lock every machine out.
func (in *Installation) openDatabase(ctx context.Context) (err error) {
	config := in.config
	if config.Database == "" {
		if in.lock, err = config.lock(unix.LOCK_SH); err != nil {
			return err
		}
		if !config.lacks(pki.KeysFile) && config.lacks(DatabaseFile) {
			return fmt.Errorf("%s has keys but no %s: if the server uses PostgreSQL, pass its --database", config.DataDir, DatabaseFile)
		}
	} else if !config.lacks(DatabaseFile) {
		return fmt.Errorf("%s keeps its data in %s: leave --database out, or run `kedge-server move` first", config.DataDir, DatabaseFile)
	}
	in.Store, err = config.openStore(ctx)
	return err
}

func (in *Installation) open(ctx context.Context) error {
	config, dir := in.config, in.config.DataDir
	if err := in.openDatabase(ctx); err != nil {
		return err
	}
	accounts, err := in.Store.Accounts(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the database: %w", err)
	}
	// New keys would open none of the secrets, and would hide that the old ones are missing.
	if len(accounts) > 0 && config.lacks(pki.KeysFile) {
		return fmt.Errorf("the database is in use but %s has no %s: copy it from another replica or a backup", dir, pki.KeysFile)
	}
	if in.Keys, err = pki.Open(dir, config.Now); err != nil {
		return err
	}
	plane := control.Config{
		Store: in.Store, Keys: in.Keys, MirrorDir: config.path(mirrorDir), URL: config.URL,
		TagPoll: cmp.Or(config.TagPoll, DefaultTagPoll), AllowPrivateWebhooks: config.AllowPrivateWebhooks,
		Now: config.Now, Log: config.Log,
	}
	if config.Registry != "" {
		if plane.Registry, err = registry.NewOutside(config.Registry, in.Keys, config.Now); err != nil {
			return err
		}
	}
	in.Plane = control.New(plane)
	return in.Plane.Load(ctx)
}

// Close closes the database.
func (in *Installation) Close() (err error) {
	if in.Store != nil {
		err = in.Store.Close()
	}
	if in.lock != nil {
		err = errors.Join(err, in.lock.Close())
	}
	return err
}

// provide makes sure of the default account, of a way into it, and of its repository.
func (in *Installation) provide(ctx context.Context, config Config) error {
	// Another replica may be doing the same at this moment.
	if _, err := in.Plane.CreateAccount(ctx, DefaultAccount, control.Wiring{}); err != nil && !isConflict(err) {
		return err
	}
	operator, err := in.Plane.Operator(ctx, DefaultAccount)
	if err != nil {
		return err
	}
	if err := provideToken(ctx, operator, config.path(AdminTokenFile)); err != nil {
		return err
	}
	if config.Repo != "" {
		_, err = operator.Wire(ctx, control.Wiring{RepoURL: &config.Repo})
	}
	return err
}

func provideToken(ctx context.Context, operator *control.Session, path string) error {
	tokens, err := operator.Tokens(ctx, control.Query{})
	if err != nil || tokens.Total > 0 {
		return err
	}
	admin, err := operator.CreateToken(ctx, protocol.TokenRequest{Name: "admin", Scope: protocol.ScopeWrite})
	if isConflict(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(admin.Token+"\n"), 0o600); err != nil {
		return errors.Join(fmt.Errorf("cannot write the first token: %w", err), operator.DeleteToken(ctx, admin.UUID))
	}
	return nil
}

func isConflict(err error) bool {
	problem, ok := errors.AsType[*protocol.Problem](err)
	return ok && problem.Status == http.StatusConflict
}
