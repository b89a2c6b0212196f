package software

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// repositoryFormat is how one package manager describes a repository.
type repositoryFormat interface {
	// paths lists every file that a repository may own: its definition first, then its keys.
	paths(id string) []string
	// render returns the files that should exist, which may include a key that it shares. key is nil when the repository declares none.
	render(t *tools, want *manifest.Repository, key []byte) (map[string][]byte, error)
	// refresh fetches the index of this repository alone, and fails if the manager cannot use it.
	refresh(ctx context.Context, t *tools, id string) error
}

// entangled is a format in which one definition can spoil the others.
type entangled interface {
	// origin is the same for the repositories whose definitions must agree.
	origin(t *tools, want *manifest.Repository) string
	// checkAll has the manager read all definitions, without the network.
	checkAll(ctx context.Context, t *tools) error
}

// sectioned is a format in which any file may define a repository of any id.
type sectioned interface {
	definedElsewhere(t *tools, id string) error
}

// logged is a format whose manager writes whole addresses to logs that every user can read.
type logged interface {
	openLogs(t *tools) []string
	closeLogs(t *tools) error
}

const managedNotice = "# Managed by Kedge. Changes here are undone.\n"

func isEnabled(want *manifest.Repository) bool { return want.Enabled == nil || *want.Enabled }

// repositories is the provider of the Repository kind.
type repositories struct{ *tools }

func (p repositories) Name() string { return p.family.name }

// fileState is one file of a repository. Its zero value is no file.
type fileState struct {
	content []byte
	mode    manifest.Mode
}

type fileChange struct {
	path          string
	before, after fileState
}

// edit is all that one repository needs done, in order.
type edit struct {
	*manifest.Resource
	changes []fileChange
}

func (p repositories) Look(_ context.Context, request resource.Request) (difference resource.Difference, err error) {
	want := request.Desired.(*manifest.Repository)
	wanted, err := p.render(want)
	if err != nil {
		return difference, err
	}
	var changes []fileChange
	paths := p.family.repositories.paths(want.ID)
	for path := range wanted {
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for i, path := range paths {
		change := fileChange{path: path}
		if change.before, err = p.current(path); err != nil {
			return difference, err
		}
		var content *manifest.Content
		if data, ok := wanted[path]; ok {
			change.after, content = fileState{content: data, mode: 0o644}, manifest.ContentOf(data)
			if i == 0 && request.Sensitive {
				change.after.mode = 0o600
			}
		}
		if change.before.mode == change.after.mode && bytes.Equal(change.before.content, change.after.content) {
			continue
		}
		action, reason := change.describe()
		changes = append(changes, change)
		difference.Note(reason)
		if i == 0 {
			difference.Action = action
			p.Diff(request.Resource, path, content, &difference)
		}
	}
	if format, is := p.family.repositories.(logged); is && request.Sensitive && !want.Absent {
		open := format.openLogs(p.tools)
		if open != nil {
			difference.Note("every user can read " + strings.Join(open, " and "))
		}
		if open != nil || changes != nil {
			difference.First(func(context.Context) error { return format.closeLogs(p.tools) })
		}
	}
	if changes == nil {
		return difference, nil
	}
	if !want.Absent {
		slices.Reverse(changes) // a definition never names a key that is not there
	}
	own := edit{request.Resource, changes}
	difference.Detail = own
	difference.Then(func(ctx context.Context) error { return p.apply(ctx, own) })
	return difference, nil
}

func (c fileChange) describe() (protocol.Action, string) {
	switch {
	case c.before.content == nil:
		return protocol.ActionCreate, c.path + " is missing"
	case c.after.content == nil:
		return protocol.ActionRemove, c.path + " exists"
	}
	return protocol.ActionUpdate, c.path + " differs"
}

func (p repositories) render(want *manifest.Repository) (map[string][]byte, error) {
	err := checkWord("repository id", want.ID, "-._@")
	if format, is := p.family.repositories.(sectioned); is && err == nil {
		err = format.definedElsewhere(p.tools, want.ID)
	}
	if err != nil || want.Absent {
		return nil, err
	}
	for _, text := range append([]string{want.URL, want.Suite}, want.Components...) {
		if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
			return nil, errors.New("the url, the suite and each component must be one word, with no space or line break")
		}
	}
	key, err := signingKey(want)
	if err != nil {
		return nil, err
	}
	return p.family.repositories.render(p.tools, want, key)
}

// signingKey is nil for a repository that declares none.
func signingKey(want *manifest.Repository) ([]byte, error) {
	if want.SigningKey == nil {
		return nil, nil
	}
	key, err := want.SigningKey.Bytes()
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the signing key: %w", err)
	case len(key) == 0:
		return nil, errors.New("the signing key is empty")
	case bytes.Contains(key, []byte("PRIVATE KEY")):
		return nil, errors.New("the signing key is a private key; give its public half")
	case bytes.Contains(key, []byte("-----BEGIN ")):
		key = tidy(string(key))
	}
	return key, nil
}

// tidy undoes what an editor or a paste may have done to an armoured key.
func tidy(text string) (key []byte) {
	for line := range strings.Lines(strings.TrimSpace(strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text))) {
		key = append(key, strings.TrimSpace(line)+"\n"...)
	}
	return key
}

func (p repositories) current(path string) (fileState, error) {
	content, err := p.Host.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fileState{}, nil
	}
	info, statErr := p.Host.Stat(path)
	return fileState{content: append([]byte{}, content...), mode: info.Mode}, cmp.Or(err, statErr)
}

// ApplyAll removes first, and changes the repositories of one origin together.
func (p repositories) ApplyAll(ctx context.Context, changes []*resource.Change) {
	format, isEntangled := p.family.repositories.(entangled)
	var origins []string
	groups := map[string][]*resource.Change{}
	for _, change := range changes {
		want := change.Desired.(*manifest.Repository)
		if want.Absent || !isEntangled {
			change.Err = change.Apply(ctx)
			continue
		}
		origin := format.origin(p.tools, want)
		if groups[origin] == nil {
			origins = append(origins, origin)
		}
		groups[origin] = append(groups[origin], change)
	}
	for _, origin := range origins {
		var edits []edit
		for _, change := range groups[origin] {
			edits = append(edits, change.Detail.(edit))
		}
		err := p.apply(ctx, edits...)
		for _, change := range groups[origin] {
			change.Err = err
		}
	}
}

// apply puts the old files back when the manager cannot use the new ones, since one bad source can stop all installs.
func (p repositories) apply(ctx context.Context, edits ...edit) (err error) {
	var made []fileChange
	for _, e := range edits {
		for _, change := range e.changes {
			if err == nil {
				err = p.Keep(e.Resource, change.path)
			}
			if err == nil {
				made, err = append(made, change), p.put(change.path, change.after)
			}
		}
	}
	for _, e := range edits {
		if want := e.Desired.(*manifest.Repository); err == nil && !want.Absent && isEnabled(want) {
			err = p.try(ctx, want.ID)
		}
	}
	if err == nil {
		return nil
	}
	for _, change := range slices.Backward(made) {
		if undoErr := p.put(change.path, change.before); undoErr != nil {
			return errors.Join(err, undoErr)
		}
	}
	return resource.Untouched{Err: err}
}

func (p repositories) try(ctx context.Context, id string) (err error) {
	if format, is := p.family.repositories.(entangled); is && p.Host.Has(p.family.program) {
		err = format.checkAll(ctx, p.tools)
	}
	if err == nil && p.Host.Live() {
		err = p.family.repositories.refresh(ctx, p.tools, id)
	}
	if err != nil {
		return fmt.Errorf("cannot use the repository %s: %w", id, err)
	}
	return nil
}

func (p repositories) put(path string, file fileState) error {
	if file.content == nil {
		return p.Host.Remove(path)
	}
	return p.Host.WriteFile(path, file.content, host.Attrs{Mode: &file.mode})
}

// otherFiles reads the files of a directory that have one of the suffixes, except own.
func (t *tools) otherFiles(dir, own string, suffixes ...string) (map[string]string, error) {
	names, err := t.Host.List(dir)
	files := map[string]string{}
	for _, name := range names {
		path := dir + "/" + name
		if path != own && slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			files[path], _ = t.read(path) // the manager itself has the last word on what cannot be read here
		}
	}
	return files, err
}

func isArmoured(key []byte) bool {
	return bytes.Contains(key, []byte("-----BEGIN PGP PUBLIC KEY BLOCK-----"))
}
