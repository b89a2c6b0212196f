package software

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"
)

const dnfReasonsFile = "native/dnf-reasons.json"

// dnfHistory is where dnf 4 and dnf 5 note why each package was installed.
var dnfHistory = []string{"/var/lib/dnf/history.sqlite", "/var/lib/dnf/history.sqlite-wal", "/usr/lib/sysimage/libdnf5/packages.toml"}

// dnfReasons is dnf's last answer. Starting dnf takes many times as long as a quiet pass, so the answer is kept.
type dnfReasons struct {
	Stamp string `json:"stamp"`
	// Dependencies has, by name and by name.arch, the packages that are there only for others.
	Dependencies map[string]bool `json:"dependencies"`
}

// dependencies is empty if dnf cannot say. That fails no package, since each is still installed.
func (d *dnf) dependencies(ctx context.Context, installed string) map[string]bool {
	var known dnfReasons
	stamp := d.historyStamp(installed)
	if stamp == "" || !d.Host.Has("dnf") {
		return nil
	}
	if _, err := d.State.Read(dnfReasonsFile, &known); err == nil && known.Stamp == stamp {
		return known.Dependencies
	}
	listing, err := d.ask(ctx, "dnf", "-q", "--noplugins", "--disablerepo=*", "repoquery", "--installed", "--queryformat", `%{name} %{arch} %{reason}\n`)
	if err != nil {
		return nil
	}
	// Reading the history can touch its files.
	known = dnfReasons{Stamp: d.historyStamp(installed), Dependencies: map[string]bool{}}
	for line := range strings.Lines(listing) {
		if words := strings.Fields(line); len(words) > 2 && strings.HasSuffix(strings.ToLower(words[len(words)-1]), "dependency") {
			known.Dependencies[words[0]], known.Dependencies[words[0]+"."+words[1]] = true, true
		}
	}
	if !d.Plan {
		_ = d.State.Write(dnfReasonsFile, known) // or else the next pass asks again
	}
	return known.Dependencies
}

// historyStamp changes with the installed packages and with dnf's history. It is "" when there is no history.
func (d *dnf) historyStamp(installed string) string {
	var files []byte
	for _, name := range dnfHistory {
		file, err := d.Host.OpenFile(name)
		if err != nil {
			continue
		}
		if info, err := file.Stat(); err == nil && info.Size() > 0 {
			files = fmt.Appendln(files, name, info.Size(), info.ModTime().UnixNano())
		}
		file.Close()
	}
	if files == nil {
		return ""
	}
	sum := sha256.Sum256(append(files, installed...))
	return hex.EncodeToString(sum[:])
}

func (d *dnf) markRequested(ctx context.Context, jobs []*job) error {
	verb := "install"
	if program, _ := d.Host.Resolve("/usr/bin/dnf"); path.Base(program) == "dnf5" {
		verb = "user"
	}
	_, err := d.commit(ctx, append([]string{"dnf", "-q", "-y", "--disablerepo=*", "mark", verb}, each(jobs, nameOf)...)...)
	return err
}
