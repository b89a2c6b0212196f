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

func swapSeparators(name string) string {
	return strings.Map(func(r rune) rune {
		switch r {
		case '.':
			return '/'
		case '/':
			return '.'
		}
		return r
	}, name)
}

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

// parseSettings gives each key of a file its last value.
func parseSettings(text string) map[key]string {
	settings := map[key]string{}
	for line := range strings.Lines(text) {
		name, value := parseSetting(line)
		settings[name] = value
	}
	return settings
}

// saved is what the next boot will set.
type saved struct {
	// text and own are Kedge's file.
	text string
	own  map[key]string
	// later has the last word of the files that are applied after it.
	later map[key]override
}

type override struct{ file, value string }

func readSaved(h *host.Host) (*saved, error) {
	text, err := h.ReadFile(savedFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := &saved{text: string(text), own: parseSettings(string(text)), later: map[key]override{}}
	// The rest is only for a warning, so what cannot be read is left out.
	for _, file := range laterFiles(h) {
		text, _ := h.ReadFile(file)
		for name, value := range parseSettings(string(text)) {
			files.later[name] = override{file, value}
		}
	}
	return files, nil
}

// laterFiles are in the order in which they are applied. procps and OpenRC end with /etc/sysctl.conf.
func laterFiles(h *host.Host) (files []string) {
	byName := map[string]string{}
	for _, dir := range []string{"/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc"} {
		names, _ := h.List(dir + "/sysctl.d")
		for _, name := range names {
			if name > path.Base(savedFile) && path.Ext(name) == ".conf" {
				byName[name] = path.Join(dir, "sysctl.d", name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return append(files, "/etc/sysctl.conf")
}

// with keeps a key in its place, as some parameters reset others.
func (s *saved) with(name key, value string) string {
	return resource.ReplaceLines(cmp.Or(s.text, header), sets(name), name.String()+" = "+value)
}

func (s *saved) without(name key) string { return resource.ReplaceLines(s.text, sets(name), "") }

func sets(name key) func(line string) bool {
	return func(line string) bool {
		k, _ := parseSetting(line)
		return k == name
	}
}
