package protocol

import "time"

// PreviewRequest has machines plan a release.
type PreviewRequest struct {
	EnvironmentSlug string `json:"environment_slug,omitempty"`
	AllowExecution  bool   `json:"allow_execution,omitempty" doc:"Lets the plan run the release's guards and validators. Salt and Ansible always need it"`
	TimeoutSeconds  int    `json:"timeout_seconds,omitempty" doc:"How long to wait for online machines; 120 by default"`
}

// PreviewStatus is how far a preview has got.
type PreviewStatus string

// The preview statuses.
const (
	PreviewRunning PreviewStatus = "running"
	PreviewDone    PreviewStatus = "done"
)

// Preview is what a release or an edit would do to the real fleet.
type Preview struct {
	UUID            string        `json:"uuid"`
	ReleaseUUID     string        `json:"release_uuid"`
	Version         string        `json:"version"`
	Layer           string        `json:"layer" doc:"Set instead of the release for an edit, which each machine plans on the release that it runs"`
	EnvironmentSlug string        `json:"environment_slug"`
	AllowExecution  bool          `json:"allow_execution"`
	Status          PreviewStatus `json:"status"`
	CreatedAt       time.Time     `json:"created_at"`
	Deadline        time.Time     `json:"deadline"`
	Machines        int           `json:"machines" doc:"How many are in scope"`

	// A list of previews leaves out the rest.
	Answered  int            `json:"answered"`
	Unchanged int            `json:"unchanged" doc:"How many would change nothing"`
	Groups    []PreviewGroup `json:"groups"`
	Silent    []string       `json:"silent" doc:"The hostnames that have not answered"`
	Paused    []string       `json:"paused" doc:"The hostnames that were not asked, since they are paused"`
}

// Subject names what is previewed: a version, or "the edit of the ring web".
func (p Preview) Subject() string {
	if p.Layer != "" {
		return "the edit of the " + p.Layer
	}
	return p.Version
}

// PreviewGroup is one distinct change, failure or unknown, and the machines that share it.
type PreviewGroup struct {
	Ref       string    `json:"ref"`
	Action    Action    `json:"action"`
	State     UnitState `json:"state"`
	Reason    string    `json:"reason"`
	Diff      string    `json:"diff"`
	Triggers  []string  `json:"triggers"`
	Machines  int       `json:"machines"`
	Hostnames []string  `json:"hostnames" doc:"The first few"`
}

// Leftover reports whether the group is of a resource that would leave the manifest and stay on the machine.
func (g PreviewGroup) Leftover() bool { return g.Action == ActionNone && g.State == UnitSkipped }
