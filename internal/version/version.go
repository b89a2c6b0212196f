// Package version names the running build.
package version

import "runtime/debug"

// Release builds set these with -ldflags -X.
var version, commit string

// Info is a build's version and the commit that it was built from.
type Info struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
}

// Get describes the running build.
func Get() Info {
	if version != "" {
		return Info{Version: version, Commit: commit}
	}
	info := Info{Version: "(devel)", Commit: "unknown"}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				info.Commit = setting.Value
			}
		}
	}
	return info
}

func (i Info) String() string { return i.Version + ", commit " + i.Commit }
