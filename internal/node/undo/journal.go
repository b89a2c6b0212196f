// Package undo is the durable record of what passes displace, and the way back for the paths in it.
//
// A journal is a directory with a log of JSON lines and the old content of files. A line reaches the
// disk before the change that it describes, so a torn last line describes nothing.
package undo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"

	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	journalsDir = "undo"
	logFile     = "log"
)

// Journal is open for one pass or one undo. Only its witnesses are safe for concurrent use.
type Journal struct {
	History
	machine *host.Host
	state   *host.State
	dir     string

	mu sync.Mutex
	// log is nil until something is written, and size is that of its whole lines.
	log  *os.File
	size int64
	// saved counts the files of old content.
	saved int
	// current is the step that this process has begun and not ended, and recorded indexes its paths.
	current  *Step
	recorded map[place]*Path
}

// Exists reports whether a journal holds anything.
func Exists(state *host.State, name engine.Journal) bool {
	_, err := os.Lstat(state.Path(journalsDir, string(name), logFile))
	return err == nil
}

// Open reads a journal, and changes nothing. One that is not there is empty.
func Open(machine *host.Host, state *host.State, name engine.Journal) (*Journal, error) {
	return read(machine, state, name, "")
}

// Notes reads only those of a journal, whose paths may be many thousands.
func Notes(state *host.State, name engine.Journal) ([]Note, error) {
	j, err := read(nil, state, name, `{"note":`)
	if err != nil {
		return nil, err
	}
	return j.Notes, nil
}

// read decodes the lines that start with a prefix.
func read(machine *host.Host, state *host.State, name engine.Journal, prefix string) (*Journal, error) {
	j := &Journal{machine: machine, state: state, dir: path.Join(journalsDir, string(name))}
	text, err := os.ReadFile(j.path(logFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the undo journal: %w", err)
	}
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(line, []byte(prefix)) {
			continue
		}
		var r record
		// After a power cut, all that follows the last sync may be anything.
		if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &r) != nil {
			break
		}
		if err := j.take(r); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", j.path(logFile), err)
		}
		j.size += int64(len(line))
	}
	for _, step := range j.Steps {
		j.saved += len(step.Paths)
	}
	return j, nil
}

func (j *Journal) path(name string) string { return j.state.Path(j.dir, name) }

// Close leaves the journal on disk.
func (j *Journal) Close() {
	if j.log != nil {
		j.log.Close()
		j.log = nil
	}
}

// Discard durably empties a journal.
func Discard(state *host.State, name engine.Journal) error {
	dir := path.Join(journalsDir, string(name))
	// The log goes first, since it must never name content that is gone.
	if err := state.Remove(path.Join(dir, logFile)); err != nil {
		return err
	}
	return state.Remove(dir)
}

func (j *Journal) create() (err error) {
	if j.log != nil {
		return nil
	}
	if err := j.state.Create(); err != nil {
		return err
	}
	return j.state.Within(func(files *host.Host) error {
		if err := files.Mkdir(j.dir, host.Attrs{NewMode: 0o700}); err != nil {
			return err
		}
		log, err := os.OpenFile(j.path(logFile), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if err := cmp.Or(log.Truncate(j.size), files.Sync()); err != nil {
			log.Close()
			return err
		}
		j.log = log
		return nil
	})
}

// write appends records and takes them in. They survive a kill at once, and a power cut if durable is set.
func (j *Journal) write(durable bool, records ...record) error {
	var lines bytes.Buffer
	encoder, err := json.NewEncoder(&lines), j.create()
	for _, r := range records {
		err = cmp.Or(err, encoder.Encode(r))
	}
	if err == nil {
		if _, err = j.log.WriteAt(lines.Bytes(), j.size); err == nil && durable {
			err = j.log.Sync()
		}
		if err != nil {
			_ = j.log.Truncate(j.size) // the next write goes over what this leaves
		}
	}
	if err != nil {
		return fmt.Errorf("cannot record how to undo it: %w", err)
	}
	j.size += int64(lines.Len())
	for _, r := range records {
		err = cmp.Or(err, j.take(r))
	}
	return err
}

// Note records something that is not part of a step.
func (j *Journal) Note(note Note) error { return j.write(true, record{Note: &note}) }

// Begin starts a step, in which the witnesses record each path. It is durable with the first of those, or
// at once if it has changes that are more than paths.
func (j *Journal) Begin(step *Step) error {
	j.current, j.recorded = nil, map[place]*Path{}
	beyondPaths := slices.ContainsFunc(step.Changes, func(c Change) bool { return c.Desired != nil })
	if err := j.write(beyondPaths, record{Step: step}); err != nil {
		return err
	}
	j.current = step
	return nil
}

// Current is the step that has been begun and not ended, or nil.
func (j *Journal) Current() *Step { return j.current }

// End notes how the step left its paths and all else, so that an undo can tell what others have done since.
// Without this note it takes all for the step's work, and keeps copies.
func (j *Journal) End(outcome Outcome) {
	step := j.current
	if j.current = nil; step == nil {
		return
	}
	outcome.Paths = make([]host.Snapshot, len(step.Paths))
	err := j.withTrees(func(in trees) error {
		errs := make([]error, len(step.Paths))
		resource.Parallel(len(errs), func(i int) {
			p := step.Paths[i]
			outcome.Paths[i], errs[i] = literal(in.of(p.place), string(p.Name), p.Replaced)
		})
		return errors.Join(errs...)
	})
	if err == nil {
		_ = j.write(false, record{Outcome: &outcome})
	}
}

// trees are the two that a journal covers.
type trees struct{ machine, state *host.Host }

func (t trees) of(p place) *host.Host {
	if p.InState {
		return t.state
	}
	return t.machine
}

func (j *Journal) withTrees(do func(trees) error) error {
	state, err := host.Open(j.state.Path())
	if err != nil {
		return err
	}
	defer state.Close()
	return do(trees{j.machine, state})
}

// literal is a snapshot for which a path that leads through a link holds nothing.
func literal(h *host.Host, name string, content bool) (host.Snapshot, error) {
	info, err := h.Lstat(name)
	if errors.Is(err, host.ErrUnsafeLink) || errors.Is(err, syscall.ELOOP) || err == nil && !info.Exists() {
		return host.Snapshot{}, nil
	}
	if parent, _ := h.Resolve(path.Dir(name)); err == nil && parent != path.Dir(name) {
		return host.Snapshot{}, nil
	}
	return h.Snapshot(name, content)
}
