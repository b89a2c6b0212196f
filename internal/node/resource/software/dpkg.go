package software

import (
	"cmp"
	"path"
	"strings"
)

const (
	dpkgStatus  = "/var/lib/dpkg/status"
	dpkgJournal = "/var/lib/dpkg/updates"
	aptMarks    = "/var/lib/apt/extended_states"
)

// stanzas holds the paragraphs of a control file by package name. Only those that are asked for get parsed.
type stanzas map[string][]string

func (s stanzas) add(text string) {
	for stanza := range strings.SplitSeq(text, "\n\n") {
		name := field(stanza, "Package:")
		s[name] = append(s[name], stanza)
	}
}

// find returns the last paragraph for a package, so that the journal overrides the status file.
func (s stanzas) find(name, arch, native string) (found string) {
	for _, stanza := range s[name] {
		if has := field(stanza, "Architecture:"); has == arch || arch == native && (has == "all" || has == "") {
			found = stanza
		}
	}
	return found
}

// dpkgDatabase is dpkg's and apt's record of what is installed.
type dpkgDatabase struct {
	packages, marks stanzas
	native          string
	// interrupted means that dpkg has changes in its journal, and apt will not run until they are settled.
	interrupted bool
}

func readDpkg(t *tools) (*dpkgDatabase, error) {
	db := &dpkgDatabase{packages: stanzas{}, marks: stanzas{}}
	journal, err := t.Host.List(dpkgJournal)
	if err != nil {
		return nil, err
	}
	files := []string{dpkgStatus}
	for _, name := range journal {
		if strings.Trim(name, "0123456789") == "" {
			files, db.interrupted = append(files, path.Join(dpkgJournal, name)), true
		}
	}
	for _, file := range files {
		text, err := t.read(file)
		if err != nil {
			return nil, err
		}
		db.packages.add(text)
	}
	for _, stanza := range db.packages["dpkg"] {
		db.native = field(stanza, "Architecture:")
	}
	marks, err := t.read(aptMarks)
	db.marks.add(marks)
	return db, err
}

// split takes name:arch apart. A bare name means the native architecture, as does "all".
func (db *dpkgDatabase) split(qualified string) (name, arch string) {
	name, arch, _ = strings.Cut(qualified, ":")
	if arch == "all" {
		return name, db.native
	}
	return name, cmp.Or(arch, db.native)
}

// canonical is a name as apt prints it.
func (db *dpkgDatabase) canonical(qualified string) string {
	if name, arch := db.split(qualified); arch == db.native {
		return name
	}
	return qualified
}

// status never counts Provides: a real package of that name must win over one that stands in for it.
func (db *dpkgDatabase) status(qualified string) (have status) {
	name, arch := db.split(qualified)
	stanza := db.packages.find(name, arch, db.native)
	words := strings.Fields(field(stanza, "Status:"))
	if len(words) != 3 {
		return have
	}
	selection, flag, state := words[0], words[1], words[2]
	have.held = selection == "hold"
	switch {
	case state == "not-installed" || state == "config-files":
		have.residue = state == "config-files"
		return have
	case flag == "reinstreq":
		have.broken = halfInstalled
	case state != "installed":
		have.broken = state
	}
	have.versions = []string{field(stanza, "Version:")}
	have.unrequested = field(db.marks.find(name, arch, db.native), "Auto-Installed:") == "1"
	return have
}

// halfInstalled is the one broken state that takes unpacking the package again.
const halfInstalled = "half-installed"
