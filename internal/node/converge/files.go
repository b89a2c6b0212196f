package converge

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// absenceGrace is how long a repair waits for a missing file of somebody else's, which may have been moved
// aside for its next version.
const absenceGrace = 300 * time.Millisecond

// files is the resource.Files of one pass.
type files struct {
	*keeper
	pass    *pass
	claimed host.Cache[claims]
	// busy holds the files whose writer has outlasted one wait, so that the pass waits for none twice.
	busy sync.Map
}

func (f *files) Edit(r *manifest.Resource, name string, edit resource.Edit, attrs host.Attrs) error {
	if f.pass.wanted != nil && !f.host.Exists(name) {
		time.Sleep(absenceGrace)
	}
	for deadline := f.deadline(name); ; {
		err := f.host.AwaitWriters(name, deadline)
		if err == nil {
			err = f.tryEdit(r, name, edit, attrs)
		}
		if !errors.Is(err, host.ErrBusy) {
			return err
		}
		if time.Now().After(deadline) {
			f.busy.Store(name, true)
			return resource.Untouched{Err: err}
		}
	}
}

func (f *files) deadline(name string) time.Time {
	if _, waited := f.busy.Load(name); waited {
		return time.Now()
	}
	return time.Now().Add(host.WriterPatience)
}

func (f *files) tryEdit(r *manifest.Resource, name string, edit resource.Edit, attrs host.Attrs) error {
	old, text, err := f.pass.env.Edited(name, edit)
	if err == nil && bytes.Equal(text, old.Data) {
		return nil // its owner has done the same meanwhile
	}
	if err == nil {
		err = f.Keep(r, name)
	}
	if journal := f.pass.journal; err == nil && journal != nil {
		err = journal.Editing(name, text)
	}
	if err != nil {
		return resource.Untouched{Err: err}
	}
	staged, err := f.pass.env.Host.Stage(name, bytes.NewReader(text), attrs)
	if err != nil {
		return err
	}
	staged.OnlyOver(old)
	return f.pass.env.Host.Commit(staged)
}

// awaitOwner waits for a program that is writing the file of which a node manages a part, and reports
// whether one has finished. What was seen of the file before that says nothing.
func (f *files) awaitOwner(n *node) bool {
	name := f.pass.machine.kinds[n.Ref.Type].Edits
	if n.footprint.Form == manifest.FormEdit {
		name = n.footprint.Path
	}
	if name == "" || !f.host.BeingWritten(name) {
		return false
	}
	name, _ = f.host.Resolve(name) // it has just been opened
	if f.host.AwaitWriters(name, f.deadline(name)) != nil {
		f.busy.Store(name, true)
		return false
	}
	f.host.Forget()
	return true
}

func (f *files) TakeOver(r *manifest.Resource, names []string) error {
	return f.pass.takeOver(r, names)
}

func (f *files) Made(name string) bool { return f.pass.made(name) }

func (f *files) Disown(names []string) { f.pass.disown(names) }
