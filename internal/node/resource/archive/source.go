package archive

import (
	"kedge/internal/manifest"
)

// version tells one download, or one commit, from another.
type version struct {
	SHA256 string `json:"sha256"`
	Strip  int    `json:"strip"`
	Commit string `json:"commit,omitempty"`
}

func (v version) label() string {
	if v.Commit != "" {
		return "commit " + v.Commit
	}
	return "sha256:" + v.SHA256
}

// source is what an Archive and a Checkout have in common. They differ only in how they are fetched.
type source struct {
	Path   string
	Absent bool
	manifest.Ownership
	version
}

// sourceOf has no Path for a resource of another type.
func sourceOf(r *manifest.Resource) source {
	switch d := r.Desired.(type) {
	case *manifest.Archive:
		return source{d.Path, d.Absent, d.Ownership, version{SHA256: d.SHA256, Strip: d.StripComponents}}
	case *manifest.Checkout:
		return source{d.Path, d.Absent, d.Ownership, version{Commit: d.Commit}}
	}
	return source{}
}
