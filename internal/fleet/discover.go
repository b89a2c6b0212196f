package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"kedge/internal/fleet/yamldoc"
)

// conventionalFile is where a Fleet document is looked for first.
const conventionalFile = "datum.yaml"

// Detect reports whether a tree holds a Fleet document, or a file that would but is too broken to tell.
func Detect(fsys fs.FS) (bool, error) {
	files, err := Find(fsys)
	return len(files) > 0, err
}

// Find names the files that Detect goes by.
func Find(fsys fs.FS) (names []string, err error) {
	found, err := newLoader(fsys).findTop()
	for _, file := range found {
		names = append(names, file.name)
	}
	return names, err
}

// Excludes reports whether the Fleet's exclude hides a path, which starts at the fleet root.
func Excludes(fsys fs.FS, name string) bool {
	l := newLoader(fsys)
	found, _ := l.findTop() // a fleet that cannot be read excludes nothing
	if len(found) == 0 || len(found[0].fleets) == 0 {
		return false
	}
	for name != "." && !l.isExcluded(found[0].fleets[0].exclude, name) {
		name = path.Dir(name)
	}
	return name != "."
}

// loader finds and reads the files of a repository.
type loader struct {
	*files
	parsed             memo[*documentFile]
	problems, warnings Problems
	// brokenFleets are the files that speak of a Fleet, and yield none.
	brokenFleets []*documentFile
}

func newLoader(fsys fs.FS) *loader {
	f := &files{fsys: fsys, root: "."}
	f.anyHost = &host{files: f}
	return &loader{files: f}
}

func isYAML(name string) bool {
	return strings.EqualFold(path.Ext(name), ".yaml") || strings.EqualFold(path.Ext(name), ".yml")
}

// isHidden also covers what editors and macOS leave beside a file: .#base.yaml and ._base.yaml.
func isHidden(entry fs.DirEntry) bool {
	name := entry.Name()
	return entry.IsDir() && name[0] == '.' || strings.HasPrefix(name, ".#") || strings.HasPrefix(name, "._")
}

// findTop falls back on a broken file only if there is no Fleet, since it may be another program's template.
func (l *loader) findTop() ([]*documentFile, error) {
	found, err := l.findFleets(".")
	if len(found) == 0 {
		found = l.brokenFleets
	}
	return found, err
}

var typeLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\btype["']?\W{0,4}(fleet|module)\b`) })

// speaksOf reports whether a file seems to have a Fleet or a Module. It drops zero bytes, which is enough to
// read ASCII in UTF-16.
func speaksOf(kind string, data []byte) bool {
	return slices.ContainsFunc(typeLine().FindAllSubmatch(bytes.ReplaceAll(data, []byte{0}, nil), -1), func(match [][]byte) bool {
		return strings.EqualFold(string(match[1]), kind)
	})
}

// findFleets returns the file of each Fleet document that has no other above it.
func (l *loader) findFleets(dir string) ([]*documentFile, error) {
	entries, err := l.list(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the repository: %w", err)
	}
	var candidates, dirs []string
	for _, entry := range entries {
		switch name := entry.Name(); {
		case isHidden(entry):
		case entry.IsDir():
			dirs = append(dirs, path.Join(dir, name))
		case name == conventionalFile:
			candidates = slices.Insert(candidates, 0, name)
		case isYAML(name):
			candidates = append(candidates, name)
		}
	}
	for _, name := range candidates {
		worthParsing := mayHoldFleet
		if name == conventionalFile {
			worthParsing = nil
		}
		file := l.file(path.Join(dir, name), worthParsing)
		if file != nil && (len(file.fleets) > 0 || name == conventionalFile && (file.incomplete || len(file.uses) > 0)) {
			return []*documentFile{file}, nil
		}
		if file != nil && file.brokenFleet {
			l.brokenFleets = append(l.brokenFleets, file)
		}
	}
	var found []*documentFile
	for _, dir := range dirs {
		more, err := l.findFleets(dir)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func mayHoldFleet(data []byte) bool { return bytes.Contains(data, []byte("datum")) }

func mayHoldDocument(data []byte) bool {
	return bytes.Contains(data, []byte("type")) && bytes.Contains(data, []byte("name"))
}

// file reads and decodes a file. The result is nil if worthParsing is given and denies it: much YAML is some
// other program's.
func (l *loader) file(name string, worthParsing func([]byte) bool) *documentFile {
	if file, known := l.parsed.peek(name); known {
		return file
	}
	found, err := l.find(name, 0)
	var data []byte
	if err == nil {
		data, err = l.read(found, yamldoc.MaxSize)
	}
	if err != nil {
		return &documentFile{name: name, incomplete: true, problems: Problems{{Position: startOf(name), Message: err.Error()}}}
	}
	if isUTF16 := bytes.IndexByte(data, 0) >= 0; worthParsing != nil && !isUTF16 && !worthParsing(data) {
		return nil
	}
	return l.parsed.get(name, func() *documentFile { return decodeFile(name, data) })
}

// walk lists the YAML files below the fleet root, sorted, one level of directories at a time.
func (l *loader) walk(exclude []string) []string {
	var names []string
	for level := []string{l.root}; len(level) > 0; {
		inParallel(len(level), func(i int) { _, _ = l.list(level[i]) }) // the loop below gets the result
		var next []string
		for _, dir := range level {
			entries, err := l.list(dir)
			if err != nil {
				l.problems.add(startOf(dir), "cannot read the directory: %v", err)
			}
			for _, entry := range entries {
				if isHidden(entry) || entry.Type().IsRegular() && !isYAML(entry.Name()) {
					continue
				}
				switch name := path.Join(dir, entry.Name()); {
				case l.isExcluded(exclude, name):
				case entry.IsDir():
					next = append(next, name)
				case isYAML(name):
					names = append(names, name)
				default:
					l.warnOfLinkedDirectory(name)
				}
			}
		}
		level = next
	}
	slices.Sort(names)
	return names
}

func (l *loader) isExcluded(globs []string, name string) bool {
	relative, _ := below(l.root, name)
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, relative) })
}

func (l *loader) warnOfLinkedDirectory(name string) {
	if _, _, err := l.locate(name); errors.Is(err, errLeavesRoot) {
		l.warnings.add(startOf(name), "this symbolic link leaves the fleet root, so nothing behind it is read")
	}
}

// documentFiles reads every YAML file that no resource names as its content.
func (l *loader) documentFiles(exclude []string) []*documentFile {
	names := l.walk(exclude)
	files := make([]*documentFile, len(names))
	inParallel(len(names), func(i int) { files[i] = l.file(names[i], mayHoldDocument) })

	content := l.contentOf(files, contentSet{})
	// What looks like a resource inside a content file names nothing.
	if slices.ContainsFunc(files, func(file *documentFile) bool { return file != nil && content.has(file.name) }) {
		content = l.contentOf(files, content)
	}
	inParallel(len(names), func(i int) {
		if content.has(names[i]) {
			files[i] = nil
		} else if files[i] == nil {
			files[i] = l.file(names[i], nil)
		}
	})
	return slices.DeleteFunc(files, func(file *documentFile) bool { return file == nil })
}

// contentSet is the YAML files and the trees that resources name. A path with placeholders is a pattern.
type contentSet struct {
	paths    map[string]bool
	patterns []string
}

func (c contentSet) has(name string) bool {
	if len(c.paths)+len(c.patterns) == 0 {
		return false
	}
	for ; name != "."; name = path.Dir(name) {
		if c.paths[name] || slices.ContainsFunc(c.patterns, func(pattern string) bool { return matches(pattern, name) }) {
			return true
		}
	}
	return false
}

func (l *loader) contentOf(files []*documentFile, except contentSet) contentSet {
	files = slices.DeleteFunc(slices.Clone(files), func(file *documentFile) bool { return file == nil || except.has(file.name) })
	layers := map[string]*layer{}
	for _, file := range files {
		for _, layer := range file.layers {
			layers[layer.dir] = layer
		}
		for _, m := range file.modules {
			layers[m.dir] = m.layer
		}
	}
	content := contentSet{paths: map[string]bool{}}
	for _, file := range files {
		if len(file.declarations) == 0 {
			continue
		}
		// With no layer the resource is an error, which its content should not add to.
		dir, folder := path.Dir(file.name), "."
		if layer := nearestLayer(layers, dir); layer != nil {
			dir = layer.dir
		}
		// A module must not hide the fleet's documents by naming them as its content.
		if m := outermostModule(layers, dir); m != nil {
			folder = m.dir
		}
		for _, declaration := range file.declarations {
			for _, setting := range declaration.settings {
				l.noteContent(&content, file.name, dir, folder, setting)
			}
		}
	}
	return content
}

func (l *loader) noteContent(content *contentSet, from, dir, folder string, setting *setting) {
	if !setting.isPath() {
		return
	}
	written := setting.items[0]
	inFolder := func(name string) bool {
		_, inside := below(folder, name)
		return inside
	}
	if written.template != nil {
		// A pattern that would swallow its own document, as a bare placeholder does, says nothing.
		if pattern := path.Join(dir, written.pattern()); inFolder(pattern) && !(contentSet{patterns: []string{pattern}}).has(from) {
			content.patterns = append(content.patterns, pattern)
		}
		return
	}
	name := path.Join(dir, written.raw)
	if _, swallows := below(name, from); swallows {
		return
	}
	if found, kind, err := l.locate(name); err == nil && inFolder(name) && inFolder(found) && (kind.IsDir() || isYAML(name) || isYAML(found)) {
		content.paths[name], content.paths[found] = true, true
	}
}
