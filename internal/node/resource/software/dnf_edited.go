package software

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

const (
	// editedFile, in the state directory, has the edited configuration files of each package that Kedge last removed.
	editedFile = "native/rpm-edited.json"
	// savedSuffix is what rpm adds to the name of such a file.
	savedSuffix = ".rpmsave"
)

// editedFiles maps a package to its paths.
type editedFiles map[string][]string

func (d *dnf) readEdited() (editedFiles, error) {
	edited := editedFiles{}
	_, err := d.State.Read(editedFile, &edited)
	return edited, err
}

func (j *job) isUndo() bool { return j.back != nil && !j.back.Pruning }

// noteEdited comes before a removal, so that its undo can tell the files that it set aside from older ones.
func (d *dnf) noteEdited(ctx context.Context, remove []*job) (editedFiles, error) {
	remove = slices.DeleteFunc(slices.Clone(remove), (*job).isUndo)
	if len(remove) == 0 {
		return nil, nil
	}
	known, err := d.readEdited()
	if err != nil {
		return nil, err
	}
	edited := maps.Clone(known)
	for _, j := range remove {
		delete(edited, j.want.Name)
		differences, _ := d.ask(ctx, "rpm", "--verify", "--nodeps", "--noscripts", j.want.Name) // any difference is a failure
		for line := range strings.Lines(differences) {
			// The tests that failed, in which 5 is the digest, then c for a configuration file.
			if tests, name, is := strings.Cut(strings.TrimSuffix(line, "\n"), " c /"); is && strings.Contains(tests, "5") {
				edited[j.want.Name] = append(edited[j.want.Name], "/"+name)
			}
		}
	}
	if maps.EqualFunc(known, edited, slices.Equal) {
		return edited, nil
	}
	return edited, d.State.Write(editedFile, edited)
}

func (d *dnf) remarkOnSaved(remove []*job, edited editedFiles) {
	for _, j := range remove {
		var saved []string
		for _, name := range edited[j.want.Name] {
			if !d.Host.Exists(name) && d.Host.Exists(name+savedSuffix) {
				saved = append(saved, name+savedSuffix)
			}
		}
		if saved != nil {
			j.remark = "rpm has kept what was edited as " + strings.Join(saved, " and ")
		}
	}
}

// putBackEdited gives the packages that an undo has installed again their edited files, in place of the defaults.
func (d *dnf) putBackEdited(ctx context.Context, install []*job) error {
	install = slices.DeleteFunc(slices.Clone(install), func(j *job) bool { return !j.isUndo() || j.had.installed() })
	if len(install) == 0 {
		return nil
	}
	edited, err := d.readEdited()
	for _, j := range install {
		now, _ := d.find(context.WithoutCancel(ctx), j.want.Name) // the caller looks again, and reports that
		for _, name := range edited[j.want.Name] {
			if now.installed() && d.Host.Exists(name+savedSuffix) {
				j.fail(d.Host.Rename(name+savedSuffix, name))
			}
		}
	}
	return errors.Join(err, d.Host.Sync())
}
