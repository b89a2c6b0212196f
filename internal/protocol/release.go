package protocol

import "time"

// Release is an immutable tarball built from one commit.
type Release struct {
	UUID          string    `json:"uuid"`
	Version       string    `json:"version"`
	Engine        Engine    `json:"engine"`
	TarballSHA256 string    `json:"tarball_sha256"`
	TarballSize   int64     `json:"tarball_size"`
	Source        string    `json:"source"`
	GitRef        string    `json:"git_ref"`
	GitSHA        string    `json:"git_sha"`
	CommittedAt   time.Time `json:"committed_at"`
	Notes         string    `json:"notes"`
	IsLatest      bool      `json:"is_latest"`
	IsCanary      bool      `json:"is_canary"`
	Fixes         string    `json:"fixes" doc:"The UUID of the release that this hotfix repairs"`
	FixesVersion  string    `json:"fixes_version"`
	Yanked        bool      `json:"yanked"`
	YankReason    string    `json:"yank_reason"`
	CreatedAt     time.Time `json:"created_at"`
}

// Artifact describes the release to an agent.
func (r *Release) Artifact() Artifact {
	return Artifact{
		Version: r.Version, Engine: r.Engine, SHA256: r.TarballSHA256, Size: r.TarballSize,
		GitSHA: r.GitSHA, CommittedAt: r.CommittedAt,
	}
}
