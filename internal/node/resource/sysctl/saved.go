package sysctl

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const (
	// savedFile sorts after the numbered files of distributions and cloud images, so it wins at boot.
	savedFile = "/etc/sysctl.d/zz-kedge.conf"
	header    = "# Written by Kedge.\n"
)

// parseSetting reads a line of a sysctl.d file. A comment keeps its mark, and so matches no key.
func parseSetting(line string) (name, value string) {
	text, value, ok := strings.Cut(line, "=")
	if !ok {
		return "", ""
	}
	return manifest.SysctlName(strings.TrimPrefix(strings.TrimSpace(text), "-")), strings.TrimSpace(value)
}

// parseSettings gives each key of a file its last value.
func parseSettings(text string) map[string]string {
	settings := map[string]string{}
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
	own  map[string]string
	// later has the last word of the files that are applied after it.
	later map[string]override
}

type override struct{ file, value string }

func readSaved(h *host.Host) (*saved, error) {
	text, err := h.ReadFile(savedFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := &saved{text: string(text), own: parseSettings(string(text)), later: map[string]override{}}
	// The rest is only for a warning, so what cannot be read is left out.
	for _, file := range laterFiles(h) {
		text, _ := h.ReadFile(file)
		for name, value := range parseSettings(string(text)) {
			files.later[name] = override{file, value}
		}
	}
	return files, nil
}

// laterFiles are in the order in which they are applied. procps and OpenRC end with /etc/sysctl.conf,
// which systemd reads only through a link in sysctl.d.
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
	if h.BootsSystemd() {
		return files
	}
	return append(files, "/etc/sysctl.conf")
}

// with keeps a key in its place, unless that is after one which it resets.
func with(name, value string) func(text string) string {
	return func(text string) string {
		lines, line := slices.Collect(strings.Lines(cmp.Or(text, header))), name+" = "+value
		if first := firstReset(lines, name); first >= 0 {
			lines = slices.Insert(lines, first, line+"\n")
		}
		return resource.ReplaceLines(strings.Join(lines, ""), sets(name), line)
	}
}

func without(name string) func(text string) string {
	return func(text string) string { return resource.ReplaceLines(text, sets(name), "") }
}

func sets(name string) func(line string) bool {
	return func(line string) bool {
		k, _ := parseSetting(line)
		return k == name
	}
}
