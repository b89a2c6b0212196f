package sysctl

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	// savedFile sorts after the numbered files of distributions and cloud images, so it wins at boot.
	savedFile = "/etc/sysctl.d/zz-kedge.conf"
	header    = "# Written by Kedge.\n"
)

// key is a parameter's path below /proc/sys.
type key string

// parseKey follows sysctl.d: when the first separator is a dot, dots and slashes change places.
func parseKey(name string) key {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		return key(swapSeparators(name))
	}
	return key(name)
}

func swapSeparators(name string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(name) }

func (k key) String() string { return swapSeparators(string(k)) }
func (k key) path() string   { return "/proc/sys/" + string(k) }

// parseSetting reads a line of a sysctl.d file. A comment keeps its mark, and so matches no key.
func parseSetting(line string) (name key, value string) {
	text, value, ok := strings.Cut(line, "=")
	if !ok {
		return "", ""
	}
	return parseKey(strings.TrimPrefix(strings.TrimSpace(text), "-")), strings.TrimSpace(value)
}

// lookup finds the last setting of a key in a file.
func lookup(text string, name key) (value string, found bool) {
	for line := range strings.Lines(text) {
		if k, v := parseSetting(line); k == name {
			value, found = v, true
		}
	}
	return value, found
}

// saved is what the next boot will set.
type saved struct {
	own string
	// later are the files that are applied after Kedge's own, in order.
	later []laterFile
}

type laterFile struct{ path, text string }

func readSaved(h *host.Host) (*saved, error) {
	own, err := h.ReadFile(savedFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The rest is only for a warning, so what cannot be read is left out.
	byName := map[string]string{}
	for _, dir := range []string{"/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc"} {
		names, _ := h.List(dir + "/sysctl.d")
		for _, name := range names {
			if name > path.Base(savedFile) && path.Ext(name) == ".conf" {
				byName[name] = path.Join(dir, "sysctl.d", name)
			}
		}
	}
	files := &saved{own: string(own)}
	// procps and OpenRC end with /etc/sysctl.conf.
	const last = "\xff"
	byName[last] = "/etc/sysctl.conf"
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		text, _ := h.ReadFile(byName[name])
		files.later = append(files.later, laterFile{byName[name], string(text)})
	}
	return files, nil
}

// overrider names the file, if any, that has the last word on a key and gives it another value.
func (s *saved) overrider(name key, value string) string {
	for _, file := range slices.Backward(s.later) {
		if theirs, found := lookup(file.text, name); found {
			if equal(theirs, value) {
				break
			}
			return file.path
		}
	}
	return ""
}

// with keeps a key in its place, as some parameters reset others.
func (s *saved) with(name key, value string) string {
	return resource.ReplaceLines(cmp.Or(s.own, header), sets(name), name.String()+" = "+value)
}

func (s *saved) without(name key) string { return resource.ReplaceLines(s.own, sets(name), "") }

func sets(name key) func(line string) bool {
	return func(line string) bool {
		k, _ := parseSetting(line)
		return k == name
	}
}
