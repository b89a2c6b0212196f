// Package module copies modules into a fleet from the standard library or from git, and keeps track of where they came from.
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
	"kedge/internal/fleet/suggest"
	"kedge/internal/git"
	"kedge/internal/release"
	"kedge/internal/version"
	"kedge/modules"
)

// standardPrefix starts the source of a module of the standard library.
const standardPrefix = "std/"

// Source is a folder of the standard library or, if it has a Remote, of a git repository.
type Source struct {
	Remote git.Remote
	// Path is "." for a whole repository.
	Path string
	Ref  string
}

// ParseSource reads std/NAME or GIT_URL//PATH@REF. Its errors do not quote the text, which may hold a credential.
func ParseSource(text string) (Source, error) {
	cut := strings.LastIndex(text, "//")
	if name, is := strings.CutPrefix(text, standardPrefix); is && cut < 0 {
		return standardSource(strings.TrimSuffix(name, "/"))
	}
	if cut <= 0 || strings.HasSuffix(text[:cut], ":") || strings.HasSuffix(text[:cut], ":/") {
		return Source{}, errors.New("a module's source is std/NAME or GIT_URL//PATH@REF, with . as the PATH of a whole repository")
	}
	url := text[:cut]
	folder, ref, hasRef := strings.Cut(text[cut+2:], "@")
	if !hasRef {
		ref = git.Head
	}
	s := Source{Remote: git.Remote{URL: url}, Path: path.Clean(folder), Ref: ref}
	switch {
	case strings.Contains(url, "://") && strings.ContainsAny(url, "?#"):
		return Source{}, errors.New("the URL of a module's repository can have no ? or #")
	case !fs.ValidPath(s.Path):
		return Source{}, errors.New("the PATH of a module must lie inside its repository")
	case !strings.Contains(url, ":"):
		// The record must mean the same from any directory.
		var err error
		if s.Remote.URL, err = filepath.Abs(url); err != nil {
			return Source{}, err
		}
	}
	return s, cmp.Or(s.Remote.Check(), git.CheckRef(ref))
}

func standardSource(name string) (Source, error) {
	if names := standardNames(); !slices.Contains(names, name) {
		hint := cmp.Or(suggest.Hint(name, slices.Values(names)), "; kedge module list names them")
		return Source{}, fmt.Errorf("the standard library has no module %q%s", name, hint)
	}
	return Source{Path: name}, nil
}

// IsSource reports whether a text is meant as a source, rather than as a name in a fleet.
func IsSource(text string) bool {
	return strings.HasPrefix(text, standardPrefix) || strings.Contains(text, "//")
}

// Standard lists the folders of the standard library.
func Standard() (sources []Source) {
	for _, name := range standardNames() {
		sources = append(sources, Source{Path: name})
	}
	return sources
}

func standardNames() (names []string) {
	entries, _ := modules.Library.ReadDir(".") // it is in memory
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// IsStandard reports whether the source is the standard library.
func (s Source) IsStandard() bool { return s.Remote.URL == "" }

// String is the text that ParseSource reads, without credentials.
func (s Source) String() string {
	if s.IsStandard() {
		return standardPrefix + s.Path
	}
	return s.Remote.String() + "//" + s.Path + "@" + s.Ref
}

// name is that of the folder, or else of the repository.
func (s Source) name() string {
	if s.Path != "." {
		return path.Base(s.Path)
	}
	name := strings.TrimSuffix(strings.TrimRight(s.Remote.String(), "/"), ".git")
	name = strings.TrimRight(name, "/")
	return name[strings.LastIndexAny(name, "/:")+1:]
}

// Fetched is a module's folder, as its source has it now.
type Fetched struct {
	// Name is that which the folder gets in a fleet.
	Name    string
	Record  Record
	Modules []fleet.Module
	files   folder
}

// Fetch reads the folder, and checks that it is a module.
func (s Source) Fetch(ctx context.Context) (*Fetched, error) {
	fetched, err := s.fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", s, err)
	}
	return fetched, nil
}

func (s Source) fetch(ctx context.Context) (*Fetched, error) {
	tree, revision, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	files, err := readFolder(tree)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, errors.New("there is no such folder")
	}
	defined, err := fleet.Modules(tree)
	// Outside the directory of a Module, a Layer could reach every host.
	if err == nil && !slices.ContainsFunc(defined, func(m fleet.Module) bool { return m.Dir == "." }) {
		return nil, errors.New("it is not a module: no YAML file at its top has a Module document")
	} else if err != nil {
		return nil, fmt.Errorf("it is not a valid module:\n%w", err)
	}
	return &Fetched{Name: s.name(), Record: files.record(s.String(), revision), Modules: defined, files: files}, nil
}

// open returns the folder, and the commit or the version of Kedge that has it.
func (s Source) open(ctx context.Context) (fs.FS, string, error) {
	if s.IsStandard() {
		tree, err := fs.Sub(modules.Library, s.Path)
		return tree, "kedge " + version.Get().Version, err
	}
	dir, err := os.MkdirTemp("", "kedge-module-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	mirror := git.NewMirror(dir, s.Remote)
	if err := mirror.Fetch(ctx); err != nil {
		return nil, "", err
	}
	found, err := mirror.Resolve(ctx, s.Ref)
	if err != nil {
		return nil, "", err
	}
	// The rules of a release then keep every link inside the folder.
	tree, _, err := release.ReadCommit(ctx, mirror.Below(s.Path), found.Commit)
	return tree, found.Commit, err
}
