package converge

import "kedge/internal/manifest"

// place is where in the file system a resource lives. Its path is empty for one that lives elsewhere.
type place struct {
	path   string
	absent bool
	manifest.Ownership
}

func placeOf(r *manifest.Resource) place {
	switch d := r.Desired.(type) {
	case *manifest.File:
		return place{d.Path, d.Absent, d.Ownership}
	case *manifest.Directory:
		return place{d.Path, d.Absent, d.Ownership}
	case *manifest.Symlink:
		return place{d.Path, d.Absent, d.Ownership}
	case *manifest.Archive:
		return place{d.Path, d.Absent, d.Ownership}
	case *manifest.Mount:
		return place{path: d.Path, absent: d.Absent}
	case *manifest.Line:
		return place{path: d.Path, absent: d.Absent}
	case *manifest.Repository:
		return place{absent: d.Absent}
	case *manifest.Sysctl:
		return place{absent: d.Absent}
	}
	return place{}
}
