package converge

import (
	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// files is the resource.Files of one pass.
type files struct {
	*keeper
	pass    *pass
	claimed host.Cache[claims]
}

func (f *files) Edit(r *manifest.Resource, name string, text []byte, attrs host.Attrs) error {
	err := f.Keep(r, name)
	if journal := f.pass.journal; err == nil && journal != nil {
		err = journal.Editing(name, text)
	}
	if err != nil {
		return resource.Untouched{Err: err}
	}
	return f.pass.env.Host.WriteFile(name, text, attrs)
}

func (f *files) TakeOver(r *manifest.Resource, names []string) error {
	return f.pass.takeOver(r, names)
}

func (f *files) Made(name string) bool { return f.pass.made(name) }

func (f *files) Disown(names []string) { f.pass.disown(names) }
