package control

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/pki"
	"kedge/internal/server/render"
	"kedge/internal/server/rollout"
)

const (
	// heardEvery is how stale a polling machine's LastSeen gets before it is written again.
	heardEvery = 2 * time.Minute
	// onlineFor outlasts the longest gap between two such writes.
	onlineFor = heardEvery + protocol.MaxPollWait + time.Minute
	// clonedFor is how long a machine is flagged after two boots were seen taking turns.
	clonedFor = time.Hour
	maxLabels = 100
)

// machine is a stored machine. It changes in place, since the rollout rules keep a pointer into it, but its
// maps and slices are only ever replaced.
type machine struct {
	rollout.Machine
	protocol.MachineProfile
	CreatedAt time.Time `json:"created_at"`
	// Keys are the fingerprints of the public keys whose certificates it may use.
	Keys []string `json:"keys"`
	// Lineage is that of the first key.
	Lineage      pki.Lineage `json:"lineage,omitzero"`
	PreviousBoot string      `json:"previous_boot,omitempty"`
	ClonedAt     time.Time   `json:"cloned_at,omitzero"`
	// Results and DriftRecords count all that it has ever reported.
	Results      int64 `json:"results,omitempty"`
	DriftRecords int64 `json:"drift_records,omitempty"`
	// Failures are the first failed units of the result that gates.
	Failures []failure `json:"failures,omitempty"`
	// NotUndone is the first of what the failed tries of that result's release have left on the machine.
	NotUndone []protocol.Remnant `json:"not_undone,omitempty"`
	// Previewed is the last preview that it answered.
	Previewed string `json:"previewed,omitempty"`

	memo *render.Memo
}

func (m *machine) online(now time.Time) bool {
	return !m.Disconnected && now.Sub(m.LastSeen) < onlineFor
}

func (m *machine) placed() bool { return m.Environment != "" && m.Ring != "" }

func (m *machine) hostState() protocol.HostState { return cmp.Or(m.HostState, protocol.HostUnknown) }

func (s *model) paused(m *machine) bool {
	return m.Agent.LocalPause || s.rules.PauseOf(&m.Machine).ConfigPaused
}

func (s *model) pauseConfirmed(m *machine) bool {
	return m.Agent.PauseConfirmed && s.rules.PauseOf(&m.Machine).ConfigPaused
}

func (s *model) machineView(m *machine) protocol.Machine {
	now := s.plane.now()
	return protocol.Machine{
		UUID: m.UUID, Hostname: m.Hostname, EnvironmentSlug: m.Environment, RingSlug: m.Ring,
		MachineProfile: m.MachineProfile, Ephemeral: m.Ephemeral, Retired: m.Retired,

		Pause: m.Pause, Paused: s.paused(m),
		PauseConfirmed: s.pauseConfirmed(m),
		LocalPause:     m.Agent.LocalPause, LocalPauseReason: m.Agent.LocalPauseReason,
		PausedResources: append([]string{}, m.Agent.PausedResources...),

		AppliedConfigReleaseUUID: m.Applied.ReleaseUUID, AppliedVersion: s.version(m.Applied.ReleaseUUID),
		HostState: m.hostState(), Observing: m.Agent.Observing, IsOnline: m.online(now),
		Cloned: now.Sub(m.ClonedAt) < clonedFor, AgentVersion: m.Agent.Version,
		LastSeenAt: m.LastSeen, CreatedAt: m.CreatedAt,
	}
}

// MachineQuery selects machines. Search looks in hostnames, and an empty field matches all.
type MachineQuery struct {
	Query
	Hostname, Environment, Ring, Role string
	HostState                         protocol.HostState
	// Release is the version or UUID of the release that they last applied.
	Release                        string
	Online, Paused, PauseConfirmed *bool
	// Placed machines have both an environment and a ring.
	Placed, Retired *bool
}

// Machines lists machines by hostname.
func (s *Session) Machines(ctx context.Context, query MachineQuery) (List[protocol.Machine], error) {
	return reading(ctx, s, func(s *model) (List[protocol.Machine], error) {
		now, release := s.plane.now(), query.Release
		if r, err := s.findRelease(release); err == nil {
			release = r.UUID
		}
		keep := func(m *machine) bool {
			return unsetOr(query.Hostname, m.Hostname) && unsetOr(query.Environment, m.Environment) &&
				unsetOr(query.Ring, m.Ring) && unsetOr(query.HostState, m.hostState()) &&
				(query.Role == "" || slices.Contains(m.RoleNames, query.Role)) &&
				unsetOr(release, m.Applied.ReleaseUUID) &&
				(query.Placed == nil || *query.Placed == m.placed()) && (query.Retired == nil || *query.Retired == m.Retired) &&
				(query.Online == nil || *query.Online == m.online(now)) &&
				(query.PauseConfirmed == nil || *query.PauseConfirmed == s.pauseConfirmed(m)) &&
				(query.Paused == nil || *query.Paused == s.paused(m)) && query.matches(m.Hostname)
		}
		byHostname := func(a, b *machine) int { return strings.Compare(a.Hostname, b.Hostname) }
		return list(s.machines, query.Query, keep, byHostname, s.machineView), nil
	})
}

func unsetOr[T ~string](filter, value T) bool { return filter == "" || filter == value }

// Machine returns one machine.
func (s *Session) Machine(ctx context.Context, key string) (protocol.Machine, error) {
	return reading(ctx, s, func(s *model) (protocol.Machine, error) { return get(s.machines, key, s.machineView) })
}

// Why explains what a machine runs.
func (s *Session) Why(ctx context.Context, key string) (protocol.Explanation, error) {
	return reading(ctx, s, func(s *model) (protocol.Explanation, error) {
		return get(s.machines, key, func(m *machine) protocol.Explanation {
			return protocol.Explanation{Hostname: m.Hostname, Text: s.rules.Why(m.UUID, s.plane.now()) + m.explainRemnants()}
		})
	})
}

// explainRemnants is a sentence to follow another, or nothing.
func (m *machine) explainRemnants() string {
	if len(m.NotUndone) == 0 {
		return ""
	}
	parts := make([]string, len(m.NotUndone))
	for i, remnant := range m.NotUndone {
		parts[i] = remnant.Ref + " (" + strings.Join(strings.Fields(remnant.Reason), " ") + ")"
	}
	if len(parts) == keptFailures {
		parts = append(parts, "and any more that its results list")
	}
	return " Not undone: " + strings.Join(parts, ", ") + "."
}

// editMachine runs edit on a machine and returns it as it then is.
func (s *Session) editMachine(ctx context.Context, key string, edit func(*txn, *machine) error) (protocol.Machine, error) {
	return writing(ctx, s, func(c *txn) (protocol.Machine, error) {
		m, err := c.machines.Find(key)
		if err != nil {
			return protocol.Machine{}, err
		}
		err = edit(c, m)
		return c.machineView(m), err
	})
}

// UpdateMachine places a machine, or changes what is said about it.
func (s *Session) UpdateMachine(ctx context.Context, key string, edit protocol.MachineChange) (protocol.Machine, error) {
	return editing(ctx, s, func(c *txn) (view protocol.Machine, err error) {
		m, err := c.machines.Find(key)
		if err != nil {
			return view, err
		}
		environment, ring, profile := m.Environment, m.Ring, m.MachineProfile
		assign(&environment, edit.EnvironmentSlug)
		assign(&ring, edit.RingSlug)
		if err := cmp.Or(applyProfile(&profile, edit), c.checkPlacement(environment, ring, profile.RoleNames)); err != nil {
			return view, err
		}
		edited := *m
		edited.Environment, edited.Ring, edited.MachineProfile = environment, ring, profile
		return c.machineView(&edited), stage(c, s, m, &edited, nil, func() error { return c.putProfile(m, environment, ring, profile) })
	})
}

func (c *txn) putProfile(m *machine, environment, ring string, profile protocol.MachineProfile) error {
	before := c.machineView(m)
	m.MachineProfile, m.memo = profile, &render.Memo{}
	c.rules.Place(m.UUID, environment, ring)
	c.rules.ValuesChanged(m.UUID)
	c.machines.Save(c, m)
	return c.logEdit(c.machines.Kind, "changed", m.UUID, m.Hostname, before, c.machineView(m))
}

func applyProfile(profile *protocol.MachineProfile, edit protocol.MachineChange) error {
	if edit.ExpectedLabels != nil && !maps.Equal(profile.Labels, *edit.ExpectedLabels) {
		return conflict("expected_labels: somebody else has changed the labels meanwhile")
	}
	assign(&profile.RoleNames, edit.RoleNames)
	assign(&profile.Labels, edit.Labels)
	assign(&profile.Region, edit.Region)
	assign(&profile.Datacenter, edit.Datacenter)
	assign(&profile.MeshNetwork, edit.MeshNetwork)
	assign(&profile.WgIP, edit.WgIP)
	assign(&profile.IsGateway, edit.IsGateway)
	profile.RoleNames = sortedSet(profile.RoleNames)
	if _, err := netip.ParseAddr(profile.WgIP); profile.WgIP != "" && err != nil {
		return invalid("wg_ip: %.80q is not an IP address", profile.WgIP)
	}
	return cmp.Or(
		checkLabels(profile.Labels),
		checkLength("region", profile.Region, maxNameBytes),
		checkLength("datacenter", profile.Datacenter, maxNameBytes),
		checkLength("mesh_network", profile.MeshNetwork, maxNameBytes),
		assignValues(&profile.ConfigValues, edit.ConfigValues, edit.ExpectedValues),
	)
}

// sortedSet is never nil, so that it shows as [].
func sortedSet(names []string) []string {
	sorted := append([]string{}, names...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

func (s *model) checkPlacement(environment, ring string, roles []string) error {
	for _, role := range roles {
		if s.roles.Names[role] == nil {
			return invalid("role_names: there is no role %.80q", role)
		}
	}
	return cmp.Or(s.environments.CheckName("environment_slug", environment), s.rings.CheckName("ring_slug", ring))
}

var labelKeyForm = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_./-]{0,252}$`)

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid("labels: %d is over the limit of %d", len(labels), maxLabels)
	}
	for key, value := range labels {
		if !labelKeyForm.MatchString(key) {
			return invalid("labels: the key %.80q must be letters, digits, dots, dashes, slashes or underscores", key)
		}
		if strings.HasPrefix(key, "datum/") || strings.HasPrefix(key, "kedge/") {
			return invalid("labels: the key %q has a reserved prefix", key)
		}
		if err := checkLength("labels: "+key, value, maxNameBytes); err != nil {
			return err
		}
	}
	return nil
}

// PauseMachine trips or clears a machine's own breaker.
func (s *Session) PauseMachine(ctx context.Context, key string, pause protocol.Pause) (protocol.Machine, error) {
	return s.editMachine(ctx, key, func(c *txn, m *machine) error {
		if err := checkReason(pause.ConfigPauseReason); err != nil {
			return err
		}
		c.rules.SetPause(m.UUID, pause)
		return c.logPause(c.machines.Kind, m.UUID, m.Hostname, pause)
	})
}

// DeleteMachine forgets a machine and its history, and locks its certificate out.
func (s *Session) DeleteMachine(ctx context.Context, key string) error {
	_, err := s.editMachine(ctx, key, (*txn).deleteMachine)
	return err
}

func (c *txn) deleteMachine(m *machine) error {
	c.machines.Remove(c, m)
	return cmp.Or(c.tx.DeleteHistory(m.UUID), c.log("machine.deleted", m.UUID, "The machine %s was deleted.", m.Hostname))
}
