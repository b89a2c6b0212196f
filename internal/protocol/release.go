package protocol

import "time"

// Release is an immutable tarball built from one commit.
type Release struct {
	UUID          string    `json:"uuid"`
	Version       string    `json:"version"`
	Aliases       []string  `json:"aliases,omitempty" doc:"The other names under which its commit was built; each finds it"`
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
	Tracked       bool      `json:"tracked" doc:"Tag tracking found it, so it is in the queue of tags"`
	Yanked        bool      `json:"yanked"`
	YankReason    string    `json:"yank_reason"`
	CreatedAt     time.Time `json:"created_at"`
}

// Names is its version, and then its aliases.
func (r *Release) Names() []string { return append([]string{r.Version}, r.Aliases...) }

// Artifact describes the release to an agent.
func (r *Release) Artifact() Artifact {
	return Artifact{
		Version: r.Version, Engine: r.Engine, SHA256: r.TarballSHA256, Size: r.TarballSize,
		GitSHA: r.GitSHA, CommittedAt: r.CommittedAt,
	}
}

// ReleaseChange edits the marks of a release.
type ReleaseChange struct {
	IsLatest *bool   `json:"is_latest,omitempty"`
	IsCanary *bool   `json:"is_canary,omitempty"`
	Notes    *string `json:"notes,omitempty"`
}

// BuildRequest builds a release from the account's repository.
type BuildRequest struct {
	GitRef       string `json:"git_ref" example:"v1.29.0"`
	MarkLatest   bool   `json:"mark_latest,omitempty"`
	MarkCanary   bool   `json:"mark_canary,omitempty"`
	FixesVersion string `json:"fixes_version,omitempty" doc:"Makes it a hotfix for that release"`
	Notes        string `json:"notes,omitempty"`
	Engine       Engine `json:"engine,omitempty" doc:"Needed only when the tree suits several"`
}

// BuildStatus is how far a build has got.
type BuildStatus string

// The build statuses.
const (
	BuildQueued    BuildStatus = "queued"
	BuildRunning   BuildStatus = "running"
	BuildSucceeded BuildStatus = "succeeded"
	BuildFailed    BuildStatus = "failed"
)

// Finished reports whether the status is final.
func (s BuildStatus) Finished() bool { return s == BuildSucceeded || s == BuildFailed }

// Build is a request for a release, and how it went.
type Build struct {
	UUID string `json:"uuid"`
	BuildRequest
	Status      BuildStatus `json:"status"`
	Error       string      `json:"error"`
	Warnings    []string    `json:"warnings"`
	ReleaseUUID string      `json:"release_uuid"`
	Version     string      `json:"version"`
	RequestedBy string      `json:"requested_by"`
	CreatedAt   time.Time   `json:"created_at"`
	FinishedAt  time.Time   `json:"finished_at,omitzero"`
}
