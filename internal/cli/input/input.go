// Package input reads the files that a command line names.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"kedge/internal/fleet"
	"kedge/internal/fleet/dirfs"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/phrase"
)

// Repo is the directory of a fleet repository.
type Repo string

// Open returns its files.
func (r Repo) Open() (fs.FS, error) {
	collectLate()
	info, err := os.Stat(string(r))
	if err != nil {
		return nil, fmt.Errorf("cannot read the repository: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("cannot read the repository: %s is not a directory", r)
	}
	// A search from / would read the whole machine, and take any fleet that it came across.
	if top, err := os.Stat("/"); err == nil && os.SameFile(info, top) {
		if _, err := os.Stat("/datum.yaml"); err != nil {
			return nil, r.Explain(fleet.ErrNoFleet)
		}
	}
	return dirfs.New(string(r)), nil
}

// Load reads its documents.
func (r Repo) Load() (*fleet.Repository, error) {
	tree, err := r.Open()
	if err != nil {
		return nil, err
	}
	repository, err := fleet.Load(tree)
	return repository, r.Explain(err)
}

// Explain puts a repository's problems under a heading, with paths that open from here.
func (r Repo) Explain(err error) error {
	if errors.Is(err, fleet.ErrNoFleet) {
		return fmt.Errorf("cannot read the repository %s: %w (name another with --repo, or start one with kedge init)", r, err)
	}
	if problems, are := errors.AsType[fleet.Problems](err); are {
		return fmt.Errorf("the repository has %s:\n%w", phrase.Count(len(problems), "error"), r.FromHere(problems))
	}
	return err
}

// FromHere gives problems paths that open from the working directory.
func (r Repo) FromHere(problems fleet.Problems) fleet.Problems {
	moved := append(fleet.Problems{}, problems...)
	for i := range moved {
		if moved[i].File != "" {
			moved[i].File = filepath.Join(string(r), moved[i].File)
		}
	}
	return moved
}

// Mapping reads a YAML or JSON file. It returns nil only if there is no file name.
func Mapping(name string) (map[string]any, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, yamldoc.MaxSize+1))
	if err != nil {
		return nil, err
	}
	mapping, err := yamldoc.Mapping(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return mapping, nil
}

// collectLate puts off the first garbage collection until 32 MB, which most commands that read a repository
// never reach. Later ones come sooner, so that a huge repository does not take nine times its memory.
func collectLate() {
	debug.SetGCPercent(800)
	runtime.AddCleanup(new([16]byte), func(percent int) { debug.SetGCPercent(percent) }, 200)
}
