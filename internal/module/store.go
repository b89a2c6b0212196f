package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kedge/internal/fleet"
	"kedge/internal/schema"
)

// Dir is where a fleet root keeps the modules that are added to it.
const Dir = "modules"

// Store is the modules of one fleet. The rest of the fleet need not load: it may use a module that is yet to be added.
type Store struct {
	// Root is the fleet root on disk.
	Root string
}

// Installed is a folder of a fleet that holds modules.
type Installed struct {
	// Dir starts at the fleet root.
	Dir     string         `json:"dir"`
	Modules []fleet.Module `json:"modules"`
	// Origin, Revision and Hash are empty for the fleet's own.
	Origin   string `json:"origin,omitempty"`
	Revision string `json:"revision,omitempty"`
	Hash     string `json:"hash,omitempty"`
	// Edits says how it differs from what was added. Converted names the files that differ only in their line ends.
	Edits     []string `json:"edits,omitempty"`
	Converted []string `json:"converted,omitempty"`
	// Problem is why it cannot be used, or compared.
	Problem string `json:"problem,omitempty"`
}

// Name is that of the folder.
func (i Installed) Name() string { return path.Base(i.Dir) }

func (s Store) path(name string) string { return filepath.Join(s.Root, Dir, name) }

// List returns the folders in Dir and then, if the fleet loads, the modules that lie elsewhere.
func (s Store) List() ([]Installed, error) {
	entries, err := os.ReadDir(s.path(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := []Installed{}
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name()[0] == '.' {
			continue
		}
		installed, _, err := s.read(entry.Name())
		defined, invalid := fleet.Modules(os.DirFS(s.path(entry.Name())))
		if err = cmp.Or(err, invalid); err != nil {
			installed.Problem = err.Error()
		}
		if installed.Modules = append(installed.Modules, defined...); len(defined) > 0 || installed.Origin != "" || err != nil {
			all = append(all, installed)
		}
	}
	if repository, err := fleet.Load(os.DirFS(s.Root)); err == nil {
		for _, m := range repository.Modules() {
			if dir := m.Dir; !strings.HasPrefix(dir, Dir+"/") {
				m.Dir = "."
				all = append(all, Installed{Dir: dir, Modules: []fleet.Module{m}})
			}
		}
	}
	return all, nil
}

// Added names the folders that have a record.
func (s Store) Added() ([]string, error) {
	records, err := fs.Glob(os.DirFS(s.path("")), "[^.]*/"+RecordFile)
	for i, record := range records {
		records[i] = path.Dir(record)
	}
	return records, err
}

// read compares a folder with its record, if it has one.
func (s Store) read(name string) (Installed, folder, error) {
	installed, tree := Installed{Dir: path.Join(Dir, name), Modules: []fleet.Module{}}, os.DirFS(s.path(name))
	record, err := readRecord(tree)
	if record == nil {
		return installed, nil, err
	}
	installed.Origin, installed.Revision, installed.Hash = record.Origin, record.Revision, record.Hash
	files, err := readFolder(tree)
	if err == nil {
		installed.Edits, installed.Converted = record.compare(files)
	}
	return installed, files, err
}

// checkPlace refuses a name that is no plain folder of the fleet, since documents are not read through links.
func (s Store) checkPlace(name string) error {
	if !schema.MadeOf(name, ".-") {
		return fmt.Errorf("%q cannot be the name of a module's folder: use letters, digits and . - _", name)
	}
	for _, dir := range []string{s.path(""), s.path(name)} {
		if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
			return fmt.Errorf("%s exists, and is not a directory", dir)
		}
	}
	return nil
}

// checkTypes refuses a folder that defines a type which another does.
func checkTypes(f *Fetched, others []Installed) error {
	for _, other := range others {
		for _, m := range f.Modules {
			if other.Dir != path.Join(Dir, f.Name) && slices.ContainsFunc(other.Modules, func(o fleet.Module) bool { return strings.EqualFold(o.Name, m.Name) }) {
				return fmt.Errorf("%s defines the type %s already", other.Dir, m.Name)
			}
		}
	}
	return nil
}

// Add writes the folders, after it has checked them all. It overwrites nothing.
func (s Store) Add(all ...*Fetched) ([]Installed, error) {
	known, err := s.List()
	if err != nil {
		return nil, err
	}
	before := len(known)
	for _, f := range all {
		dir := path.Join(Dir, f.Name)
		err := cmp.Or(s.checkPlace(f.Name), checkTypes(f, known))
		if _, missing := os.Lstat(s.path(f.Name)); err == nil && missing == nil {
			err = fmt.Errorf("%s exists; to replace it, use kedge module update", dir)
		} else if err == nil && slices.ContainsFunc(known, func(i Installed) bool { return i.Dir == dir }) {
			err = fmt.Errorf("another source is to go to %s too", dir)
		} else if err == nil && fleet.Excludes(os.DirFS(s.Root), dir) {
			err = fmt.Errorf("the Fleet's exclude covers %s, so it would not be read", dir)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot add %s: %w", f.Record.Origin, err)
		}
		known = append(known, Installed{Dir: dir, Modules: f.Modules, Origin: f.Record.Origin, Revision: f.Record.Revision, Hash: f.Record.Hash})
	}
	for _, f := range all {
		// Rename refuses a directory that has appeared meanwhile.
		if err := s.write(f, os.Rename); err != nil {
			return nil, fmt.Errorf("cannot add %s: %w", f.Record.Origin, err)
		}
	}
	return known[before:], nil
}

// Update is the replacement of a folder by what its source has now.
type Update struct {
	Dir      string `json:"dir"`
	Origin   string `json:"origin"`
	Revision string `json:"revision"`
	// Changed is false if the folder and its origin stay as they are.
	Changed bool   `json:"changed"`
	Diff    string `json:"diff"`
	// Converted is as for Installed.
	Converted []string `json:"converted,omitempty"`

	fetched *Fetched
}

// PlanUpdate changes nothing. adjust may give the recorded source another ref, or credentials, or replace it.
func (s Store) PlanUpdate(ctx context.Context, name string, adjust func(*Source) error) (*Update, error) {
	update, err := s.planUpdate(ctx, name, adjust)
	if err != nil {
		return nil, fmt.Errorf("cannot update %s: %w", path.Join(Dir, name), err)
	}
	return update, nil
}

func (s Store) planUpdate(ctx context.Context, name string, adjust func(*Source) error) (*Update, error) {
	installed, files, err := s.readUnedited(name)
	if err != nil {
		return nil, err
	}
	source, err := ParseSource(installed.Origin)
	if err == nil {
		err = adjust(&source)
	}
	if err != nil {
		return nil, err
	}
	f, err := source.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	f.Name = name
	others, err := s.List()
	return &Update{
		Dir: installed.Dir, Origin: f.Record.Origin, Revision: f.Record.Revision, Converted: installed.Converted, fetched: f,
		Changed: f.Record.Hash != installed.Hash || f.Record.Origin != installed.Origin, Diff: files.diff(f.files, installed.Dir),
	}, cmp.Or(err, checkTypes(f, others))
}

func (s Store) readUnedited(name string) (Installed, folder, error) {
	if err := s.checkPlace(name); err != nil {
		return Installed{}, nil, err
	}
	installed, files, err := s.read(name)
	switch _, missing := os.Lstat(s.path(name)); {
	case missing != nil:
		err = errors.New("there is no such folder; kedge module list shows the folder of each type")
	case err != nil:
	case installed.Origin == "":
		err = fmt.Errorf("it has no %s, so it is the fleet's own", RecordFile)
	case installed.Edits != nil:
		err = fmt.Errorf("it has local edits: %s. Take them back, or move the folder out of the fleet and add it again", strings.Join(installed.Edits, ", "))
	}
	return installed, files, err
}

// Apply replaces the folder in one step.
func (s Store) Apply(update *Update) error {
	if !update.Changed {
		return nil
	}
	err := s.write(update.fetched, func(staged, place string) error {
		// The fetch may have taken long enough for an edit.
		if _, _, err := s.readUnedited(update.fetched.Name); err != nil {
			return err
		}
		return exchange(staged, place)
	})
	if err != nil {
		return fmt.Errorf("cannot update %s: %w", update.Dir, err)
	}
	return nil
}
