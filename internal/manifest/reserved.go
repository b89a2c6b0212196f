package manifest

import (
	"fmt"
	"strings"
)

// Where Kedge keeps its own files on every machine.
const (
	StateDir     = "/var/lib/kedge"
	ConfigDir    = "/etc/kedge"
	SettingsFile = ConfigDir + "/agent.yaml"
)

// OwnDirs may not be changed by a resource, except for SettingsFile.
var OwnDirs = []string{StateDir, ConfigDir}

// maxName is the longest name that Linux takes for an entry of a directory.
const maxName = 255

// CheckPath says why any machine would refuse the path.
func (f Footprint) CheckPath() error {
	if f.Path == "" || f.Path == SettingsFile && f.Form == FormFile && !f.Absent {
		return nil
	}
	for name := range strings.SplitSeq(f.Path, "/") {
		if len(name) > maxName {
			return fmt.Errorf("cannot manage %.40s...: a name in it is longer than %d bytes", f.Path, maxName)
		}
	}
	return f.Trespass(OwnDirs, f.Path)
}

// Trespass refuses a resource that lies in one of Kedge's own places, or would replace a directory above one.
// names are where its path leads.
func (f Footprint) Trespass(own []string, names ...string) error {
	for _, place := range own {
		for _, name := range names {
			if Within(name, place) || !f.MayHold() && Within(place, name) {
				return fmt.Errorf("cannot manage %s: %s is Kedge's own", f.Path, place)
			}
		}
	}
	return nil
}

// Within reports whether name is dir or lies below it. Both are clean and absolute.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
