// Package server puts the control plane together: its data directory, its use cases and its listeners.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/pki"
	"kedge/internal/server/registry"
	"kedge/internal/server/store"
)

// What the data directory holds, beside the files of package pki.
const (
	DatabaseFile   = "kedge.db"
	AdminTokenFile = "admin.token"
	mirrorDir      = "mirrors"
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

	// Now is the clock; nil means the real one.
	Now func() time.Time
	Log *slog.Logger
}

// Installation is an open data directory and database.
type Installation struct {
	Plane *control.Plane
	Store *store.Store
	Keys  *pki.Keys
}

// Open opens an installation that a server has made, whether or not one is running.
func Open(ctx context.Context, config Config) (*Installation, error) {
	if _, err := os.Stat(filepath.Join(config.DataDir, pki.KeysFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a server's data directory: it has no %s; `kedge-server serve --data DIR` makes one", config.DataDir, pki.KeysFile)
	}
	if _, err := os.Stat(filepath.Join(config.DataDir, DatabaseFile)); config.Database == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: if the server uses PostgreSQL, pass its --database", config.DataDir, DatabaseFile)
	}
	return create(ctx, config)
}

// create is Open for a first start too.
func create(ctx context.Context, config Config) (*Installation, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	dir, err := filepath.Abs(config.DataDir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	db, err := openStore(ctx, config.Database, dir)
	if err != nil {
		return nil, err
	}
	in := &Installation{Store: db}
	if err := in.open(ctx, config, dir); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func openStore(ctx context.Context, database, dir string) (*store.Store, error) {
	switch {
	case database == "":
		return store.OpenSQLite(ctx, filepath.Join(dir, DatabaseFile))
	case strings.HasPrefix(database, "postgres://") || strings.HasPrefix(database, "postgresql://"):
		return store.OpenPostgres(ctx, database)
	default:
		return nil, errors.New("--database must be a postgres:// URL; leave it out to use SQLite")
	}
}

func (in *Installation) open(ctx context.Context, config Config, dir string) error {
	accounts, err := in.Store.Accounts(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the database: %w", err)
	}
	// New keys would open none of the secrets, and would hide that the old ones are missing.
	if _, err := os.Stat(filepath.Join(dir, pki.KeysFile)); len(accounts) > 0 && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the database is in use but %s has no %s: copy it from another replica or a backup", dir, pki.KeysFile)
	}
	if in.Keys, err = pki.Open(dir, config.Now); err != nil {
		return err
	}
	plane := control.Config{
		Store: in.Store, Keys: in.Keys, MirrorDir: filepath.Join(dir, mirrorDir), URL: config.URL,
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
func (in *Installation) Close() error { return in.Store.Close() }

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
	if err := provideToken(ctx, operator, filepath.Join(config.DataDir, AdminTokenFile)); err != nil {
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
