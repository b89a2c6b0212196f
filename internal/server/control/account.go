package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"

	"github.com/google/uuid"

	"kedge/internal/git"
	"kedge/internal/protocol"
	"kedge/internal/server/store"
	"kedge/internal/values"
)

// settings is the stored account.
type settings struct {
	protocol.Account
	// SealedRemote is the repository with its credentials, encrypted.
	SealedRemote   []byte `json:"sealed_remote,omitempty"`
	AllowedSigners string `json:"allowed_signers,omitempty"`
	// KeysFingerprint ties the account to the keys that its secrets are sealed with.
	KeysFingerprint string `json:"keys_fingerprint"`
}

// storedRemote is git.Remote as a storage format.
type storedRemote struct {
	URL        string `json:"url"`
	SSHKey     string `json:"ssh_key,omitempty"`
	KnownHosts string `json:"known_hosts,omitempty"`
	Username   string `json:"username,omitempty"`
	Token      string `json:"token,omitempty"`
}

// CreateAccount adds an account.
func (p *Plane) CreateAccount(ctx context.Context, name string, wiring Wiring) (account protocol.Account, err error) {
	if err := inField("name", checkSlug(name)); err != nil {
		return account, err
	}
	row := &settings{KeysFingerprint: p.config.Keys.CAFingerprint(), Account: protocol.Account{
		UUID: uuid.NewString(), Name: name, ConfigValues: protocol.Values{}, ConfigListMerge: string(values.Replace),
		TagOrder: protocol.TagOrderVersion,
	}}
	err = p.config.Store.CreateAccount(ctx, row.UUID, name, func(tx *store.Tx) error {
		c := newModel(newAccount(p, row.UUID)).Begin(tx)
		c.actor = operatorActor
		if err := c.wire(row, wiring); err != nil {
			return err
		}
		c.settings.Put(c, row)
		account = c.accountView()
		return cmp.Or(c.logEdit(c.settings.Kind, "created", row.UUID, name, nil, account), c.Flush(tx))
	})
	if errors.Is(err, store.ErrExists) {
		err = conflict("the account %q already exists", name)
	}
	return account, err
}

func (s *model) accountView() protocol.Account { return s.viewAccount(s.settings.Get()) }

func (s *model) viewAccount(row *settings) protocol.Account {
	view := row.Account
	view.RequiresSignature = row.AllowedSigners != ""
	view.TagTrackingError = s.tags.Get().Error
	return view
}

// Account returns the session's account.
func (s *Session) Account(ctx context.Context) (protocol.Account, error) {
	return reading(ctx, s, func(s *model) (protocol.Account, error) { return s.accountView(), nil })
}

// UpdateAccount changes the fleet's policy and its lowest layer of values.
func (s *Session) UpdateAccount(ctx context.Context, edit protocol.AccountChange) (protocol.Account, error) {
	return s.editAccount(ctx, func(_ *txn, row *settings) error {
		assign(&row.AutoDeploy, edit.AutoDeploy)
		assign(&row.TrackConfigTags, edit.TrackConfigTags)
		assign(&row.ConfigListMerge, edit.ConfigListMerge)
		if merge := values.ListMerge(row.ConfigListMerge); merge != values.Replace && merge != values.Concat {
			return invalid("config_list_merge: %.80q is neither replace nor concat", merge)
		}
		return assignValues(&row.ConfigValues, edit.ConfigValues, edit.ExpectedValues)
	})
}

// Wiring changes what only whoever runs the server may. A nil field stays as it is, and an empty one is cleared.
type Wiring struct {
	RepoURL, SSHKey, KnownHosts, Username, Token *string
	TagPattern, TagOrder                         *string
	// PinnedRelease is a release's version or UUID.
	PinnedRelease  *string
	AllowedSigners *string
}

// Wire sets the account's repository and how releases are taken from it. The API has no route to it.
func (s *Session) Wire(ctx context.Context, wiring Wiring) (protocol.Account, error) {
	return s.editAccount(ctx, func(c *txn, row *settings) error { return c.wire(row, wiring) })
}

func (c *txn) wire(row *settings, wiring Wiring) error {
	if wiring.AllowedSigners != nil && *wiring.AllowedSigners != "" {
		if err := git.CheckSigners(*wiring.AllowedSigners); err != nil {
			return invalid("%v", err)
		}
	}
	assign(&row.AllowedSigners, wiring.AllowedSigners)
	assign(&row.TagPattern, wiring.TagPattern)
	assign((*string)(&row.TagOrder), wiring.TagOrder)
	row.TagPattern = cmp.Or(row.TagPattern, "*")
	if _, err := path.Match(row.TagPattern, ""); err != nil {
		return invalid("the tag pattern %q is not a glob", row.TagPattern)
	}
	if row.TagOrder != protocol.TagOrderVersion && row.TagOrder != protocol.TagOrderDate {
		return invalid("the tag order %q is neither version nor date", row.TagOrder)
	}
	if err := c.pin(row, wiring.PinnedRelease); err != nil {
		return err
	}
	return c.wireRemote(row, wiring)
}

func (c *txn) pin(row *settings, key *string) error {
	if key == nil {
		return nil
	}
	if *key == "" {
		row.PinnedReleaseUUID = ""
		return nil
	}
	pinned, err := c.findRelease(*key)
	if err != nil {
		return err
	}
	if pinned.Yanked {
		return invalid("%s is yanked, so it cannot be pinned", pinned.Version)
	}
	row.PinnedReleaseUUID = pinned.UUID
	return nil
}

func (c *txn) wireRemote(row *settings, wiring Wiring) error {
	remote, err := c.remote()
	if err != nil {
		return err
	}
	if wiring.RepoURL != nil && *wiring.RepoURL != remote.URL {
		// Credentials for one repository are never offered to another.
		remote = git.Remote{URL: *wiring.RepoURL}
	}
	assign(&remote.SSHKey, wiring.SSHKey)
	assign(&remote.KnownHosts, wiring.KnownHosts)
	assign(&remote.Username, wiring.Username)
	assign(&remote.Token, wiring.Token)
	if remote == (git.Remote{}) {
		row.RepoURL, row.SealedRemote = "", nil
		return nil
	}
	if err := remote.Check(); err != nil {
		return invalid("%v", err)
	}
	text, err := json.Marshal(storedRemote(remote))
	row.RepoURL, row.SealedRemote = remote.String(), c.seal("remote", string(text))
	return err
}

// remote has no URL when the account has no repository.
func (s *model) remote() (git.Remote, error) {
	text, err := s.unseal("remote", s.settings.Get().SealedRemote)
	if err != nil || text == "" {
		return git.Remote{}, err
	}
	var stored storedRemote
	err = json.Unmarshal([]byte(text), &stored)
	return git.Remote(stored), err
}

func (s *Session) editAccount(ctx context.Context, edit func(*txn, *settings) error) (protocol.Account, error) {
	return editing(ctx, s, func(c *txn) (protocol.Account, error) {
		old := c.settings.Get()
		before, row := c.accountView(), *old
		if err := edit(c, &row); err != nil {
			return before, err
		}
		if row.TrackConfigTags && !before.TrackConfigTags && row.RepoURL == "" {
			return before, invalid("track_config_tags: %s", noRepository)
		}
		err := stage(c, s, old, &row, nil, func() error { return c.putSettings(&row) })
		return c.viewAccount(&row), err
	})
}

func (c *txn) putSettings(row *settings) error {
	before := c.accountView()
	if err := c.logUnseen(c.settings.Get(), row); err != nil {
		return err
	}
	c.settings.Put(c, row)
	if row.TrackConfigTags != before.TrackConfigTags || row.RepoURL != before.RepoURL ||
		row.TagPattern != before.TagPattern || row.TagOrder != before.TagOrder {
		c.restartTagTracking()
	}
	return c.logEdit(c.settings.Kind, "changed", row.UUID, row.Name, before, c.accountView())
}

// logUnseen records the changes that the account's view does not show.
func (c *txn) logUnseen(old, row *settings) error {
	was, oldErr := c.unseal("remote", old.SealedRemote)
	now, err := c.unseal("remote", row.SealedRemote)
	if err = cmp.Or(oldErr, err); err == nil && was != now && old.RepoURL == row.RepoURL {
		err = c.log("account.changed", row.UUID, "The account %s was changed: its repository's credentials.", row.Name)
	}
	if err == nil && old.AllowedSigners != row.AllowedSigners && old.AllowedSigners != "" && row.AllowedSigners != "" {
		err = c.log("account.changed", row.UUID, "The account %s was changed: its allowed signers.", row.Name)
	}
	return err
}

const noRepository = "the account has no repository; whoever runs the server sets one with `kedge-server account set --repo`"

// seal encrypts text so that it opens only in this account and for this purpose.
func (s *model) seal(purpose, text string) []byte {
	return s.plane.config.Keys.Encrypt([]byte(text), s.uuid+"/"+purpose)
}

// unseal reverses seal, and takes nil for the empty text.
func (s *model) unseal(purpose string, sealed []byte) (string, error) {
	if sealed == nil {
		return "", nil
	}
	text, err := s.plane.config.Keys.Decrypt(sealed, s.uuid+"/"+purpose)
	return string(text), err
}
