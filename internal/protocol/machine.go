package protocol

import (
	"maps"
	"time"
)

// Machine is an enrolled machine.
type Machine struct {
	UUID            string `json:"uuid"`
	Hostname        string `json:"hostname"`
	EnvironmentSlug string `json:"environment_slug"`
	RingSlug        string `json:"ring_slug"`
	MachineProfile
	Ephemeral bool `json:"ephemeral"`
	Retired   bool `json:"retired"`

	// Pause is the machine's own breaker; Paused also covers its ring's, its environment's and a local one.
	Pause
	Paused           bool     `json:"paused"`
	PauseConfirmed   bool     `json:"pause_confirmed"`
	LocalPause       bool     `json:"local_pause"`
	LocalPauseReason string   `json:"local_pause_reason"`
	PausedResources  []string `json:"paused_resources"`

	AppliedConfigReleaseUUID string    `json:"applied_config_release_uuid"`
	AppliedVersion           string    `json:"applied_version"`
	HostState                HostState `json:"host_state"`
	Observing                bool      `json:"observing"`
	IsOnline                 bool      `json:"is_online"`
	// Cloned means that two running machines seem to share this identity.
	Cloned       bool      `json:"cloned"`
	AgentVersion string    `json:"agent_version"`
	LastSeenAt   time.Time `json:"last_seen_at"`
	CreatedAt    time.Time `json:"created_at"`
}

// MachineRow is the part of a Machine that a table of thousands needs, in a quarter of the bytes. It decodes
// as a Machine too.
type MachineRow struct {
	Hostname        string    `json:"hostname"`
	EnvironmentSlug string    `json:"environment_slug,omitempty"`
	RingSlug        string    `json:"ring_slug,omitempty"`
	AppliedVersion  string    `json:"applied_version,omitempty"`
	HostState       HostState `json:"host_state"`
	IsOnline        bool      `json:"is_online,omitempty"`
	LastSeenAt      time.Time `json:"last_seen_at,omitzero" doc:"Only for a machine that is offline"`
	Paused          bool      `json:"paused,omitempty"`
	PauseConfirmed  bool      `json:"pause_confirmed,omitempty"`
	LocalPause      bool      `json:"local_pause,omitempty"`
	Observing       bool      `json:"observing,omitempty"`
	Cloned          bool      `json:"cloned,omitempty"`
	Retired         bool      `json:"retired,omitempty"`
}

// Row abridges the machine.
func (m *Machine) Row() MachineRow {
	row := MachineRow{
		Hostname: m.Hostname, EnvironmentSlug: m.EnvironmentSlug, RingSlug: m.RingSlug, AppliedVersion: m.AppliedVersion,
		HostState: m.HostState, IsOnline: m.IsOnline, Paused: m.Paused, PauseConfirmed: m.PauseConfirmed,
		LocalPause: m.LocalPause, Observing: m.Observing, Cloned: m.Cloned, Retired: m.Retired,
	}
	if !m.IsOnline {
		row.LastSeenAt = m.LastSeenAt
	}
	return row
}

// MachineProfile is what operators say about a machine, beyond where it sits.
type MachineProfile struct {
	RoleNames    []string          `json:"role_names"`
	Labels       map[string]string `json:"labels"`
	ConfigValues Values            `json:"config_values"`
	Region       string            `json:"region"`
	Datacenter   string            `json:"datacenter"`
	MeshNetwork  string            `json:"mesh_network"`
	WgIP         string            `json:"wg_ip"`
	IsGateway    bool              `json:"is_gateway"`
}

// Facts are what a machine cannot know about itself. Empty ones are left out.
func (p *MachineProfile) Facts(account, uuid, ring string) Values {
	facts := Values{"machine_uuid": uuid, "is_gateway": p.IsGateway, "account": account}
	for name, value := range map[string]string{
		"ring": ring, "region": p.Region, "datacenter": p.Datacenter, "mesh_network": p.MeshNetwork, "wg_ip": p.WgIP,
	} {
		if value != "" {
			facts[name] = value
		}
	}
	if len(p.RoleNames) > 0 {
		roles := make([]any, len(p.RoleNames))
		for i, name := range p.RoleNames {
			roles[i] = name
		}
		facts["roles"] = roles
	}
	return facts
}

// NativeLabels are those that the native engine matches layers with.
func (p *MachineProfile) NativeLabels(ring string) map[string]string {
	labels := map[string]string{"kedge/ring": ring}
	maps.Copy(labels, p.Labels)
	for _, role := range p.RoleNames {
		labels["kedge/role."+role] = "true"
	}
	return labels
}

// MachineChange edits a machine.
type MachineChange struct {
	EnvironmentSlug *string            `json:"environment_slug,omitempty" doc:"Empty unassigns"`
	RingSlug        *string            `json:"ring_slug,omitempty" doc:"Empty unassigns"`
	RoleNames       *[]string          `json:"role_names,omitempty"`
	Labels          *map[string]string `json:"labels,omitempty"`
	ExpectedLabels  *map[string]string `json:"expected_labels,omitempty" doc:"Refuses the change unless labels are still these"`
	ConfigValues    *Values            `json:"config_values,omitempty"`
	ExpectedValues  *Values            `json:"expected_config_values,omitempty" doc:"Refuses the change unless config_values are still these"`
	Region          *string            `json:"region,omitempty"`
	Datacenter      *string            `json:"datacenter,omitempty"`
	MeshNetwork     *string            `json:"mesh_network,omitempty"`
	WgIP            *string            `json:"wg_ip,omitempty"`
	IsGateway       *bool              `json:"is_gateway,omitempty"`
}

// Explanation says why a machine runs what it runs, and when that will change.
type Explanation struct {
	Hostname string `json:"hostname"`
	Text     string `json:"text"`
}

// EnrollmentRequest makes an enrolment token, which places the machines that use it.
type EnrollmentRequest struct {
	EnvironmentSlug string            `json:"environment_slug,omitempty"`
	RingSlug        string            `json:"ring_slug,omitempty"`
	RoleNames       []string          `json:"role_names,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Hostname        string            `json:"hostname,omitempty" doc:"Only this hostname may use it, and may take it over"`
	Ephemeral       bool              `json:"ephemeral,omitempty"`
	MaxUses         *int              `json:"max_uses,omitempty" doc:"1 by default; 0 for no limit"`
	TTLSeconds      *int              `json:"ttl_seconds,omitempty" doc:"3600 by default"`
}

// EnrollmentToken lets machines join.
type EnrollmentToken struct {
	UUID            string            `json:"uuid"`
	EnvironmentSlug string            `json:"environment_slug"`
	RingSlug        string            `json:"ring_slug"`
	RoleNames       []string          `json:"role_names"`
	Labels          map[string]string `json:"labels"`
	Hostname        string            `json:"hostname"`
	Ephemeral       bool              `json:"ephemeral"`
	MaxUses         int               `json:"max_uses"`
	Uses            int               `json:"uses"`
	TTLSeconds      int               `json:"ttl_seconds"`
	ExpiresAt       time.Time         `json:"expires_at"`
	CreatedAt       time.Time         `json:"created_at"`
	Token           string            `json:"token,omitempty" doc:"Returned once, when it is created"`
	ServerURL       string            `json:"server_url,omitempty" doc:"The address for agents; returned with the token"`
}

// Reason is the optional body of a pause, a halt, a cancel or a yank.
type Reason struct {
	Reason string `json:"reason,omitempty"`
}

// ReapplyRequest is the optional body of a reapply.
type ReapplyRequest struct {
	Prune bool `json:"prune,omitempty" doc:"Also removes the machines' leftovers"`
}

// Reapplied answers a request to reapply.
type Reapplied struct {
	Machines       int  `json:"machines"`
	RolloutRunning bool `json:"rollout_running"`

	TooOld          int      `json:"too_old,omitempty" doc:"How many only reapply, since their agent is too old to prune"`
	TooOldHostnames []string `json:"too_old_hostnames,omitempty" doc:"The first few"`
}
