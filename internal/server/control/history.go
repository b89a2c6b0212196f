package control

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
	"kedge/internal/server/store"
)

// ResultQuery selects apply results by machine, by rollout, or by both.
type ResultQuery struct {
	Query
	Machine string
	Rollout string
}

// Results lists apply results, newest first.
func (s *Session) Results(ctx context.Context, query ResultQuery) ([]protocol.ApplyResult, error) {
	filter, err := reading(ctx, s, func(s *model) (filter store.ResultFilter, err error) {
		filter.Page = query.storePage()
		if query.Rollout != "" || query.Machine == "" {
			r, err := s.findRollout(query.Rollout)
			if err != nil {
				return filter, err
			}
			filter.Release = r.ReleaseUUID
		}
		filter.Machine, err = s.machineUUID(query.Machine)
		return filter, err
	})
	if err != nil {
		return nil, err
	}
	rows, err := s.store().Results(ctx, filter)
	if err != nil {
		return nil, err
	}
	results := make([]protocol.ApplyResult, len(rows))
	for i, row := range rows {
		results[i] = resultView(row)
	}
	return reading(ctx, s, func(s *model) ([]protocol.ApplyResult, error) {
		for i, result := range results {
			results[i].Hostname, results[i].Version = s.hostname(result.MachineUUID), s.version(result.ConfigReleaseUUID)
		}
		return results, nil
	})
}

// machineUUID takes an empty key for no machine.
func (s *model) machineUUID(key string) (string, error) {
	if key == "" {
		return "", nil
	}
	return get(s.machines, key, func(m *machine) string { return m.UUID })
}

func (s *model) hostname(uuid string) string {
	if m := s.machines.Rows[uuid]; m != nil {
		return m.Hostname
	}
	return ""
}

func resultView(row store.Result) protocol.ApplyResult {
	view := protocol.ApplyResult{
		UUID: row.ID, MachineUUID: row.Machine, ConfigReleaseUUID: row.ReleaseUUID,
		CreatedAt: row.CreatedAt, StartedAt: row.StartedAt, FinishedAt: row.FinishedAt,
		OverallSuccess: rollout.Succeeded(row.Result), ExitCode: row.ExitCode, AppliedGeneration: row.Generation,
		Observed: row.Observed, Outcome: row.Pass.Outcome, HostState: row.Pass.HostState,
		StateResults: make([]protocol.StateResult, len(row.Pass.Resources)),
		Undone:       row.Pass.Undone, NotUndone: append([]protocol.Remnant{}, row.Pass.NotUndone...),
		Leftovers: append([]protocol.Leftover{}, row.Pass.Leftovers...),
	}
	for i, unit := range row.Pass.Resources {
		view.StateResults[i] = protocol.StateResult{
			StateID: unit.Ref, Result: unit.State != protocol.UnitFailed && unit.State != protocol.UnitBlocked,
			DurationMS: unit.DurationMS, Comment: unit.Reason, ChangesJSON: changesJSON(unit),
			Action: unit.Action, State: unit.State,
		}
	}
	return view
}

// changesJSON passes on an engine's own JSON account of a change, and otherwise makes one.
func changesJSON(unit protocol.Unit) string {
	if strings.HasPrefix(unit.Diff, "{") && json.Valid([]byte(unit.Diff)) {
		return unit.Diff
	}
	changes := struct {
		Action   protocol.Action `json:"action,omitempty"`
		Diff     string          `json:"diff,omitempty"`
		Triggers []string        `json:"triggers,omitempty"`
	}{Diff: unit.Diff, Triggers: unit.Triggers}
	if unit.Changed() {
		changes.Action = unit.Action
	}
	text, _ := json.Marshal(changes) // strings always encode
	return string(text)
}

// DriftQuery selects drift records. Search looks in resources' references.
type DriftQuery struct {
	Query
	Machine string
	// Since is the start of the period. For a summary it is a day ago by default.
	Since time.Time
}

func (s *Session) driftFilter(ctx context.Context, query DriftQuery) (store.DriftFilter, error) {
	machine, err := reading(ctx, s, func(s *model) (string, error) { return s.machineUUID(query.Machine) })
	return store.DriftFilter{Account: s.account.uuid, Machine: machine, Search: query.Search, Since: query.Since}, err
}

// Drift lists drift records, newest first.
func (s *Session) Drift(ctx context.Context, query DriftQuery) ([]protocol.Drift, error) {
	filter, err := s.driftFilter(ctx, query)
	if err != nil {
		return nil, err
	}
	records, err := s.store().Drift(ctx, filter, query.storePage())
	if err != nil {
		return nil, err
	}
	return reading(ctx, s, func(s *model) ([]protocol.Drift, error) {
		for i, record := range records {
			records[i].Hostname = s.hostname(record.MachineUUID)
		}
		return records, nil
	})
}

// DriftSummary says how much drifted in a period, for how long, what keeps drifting and what that cost.
func (s *Session) DriftSummary(ctx context.Context, query DriftQuery) (protocol.DriftSummary, error) {
	now := s.account.plane.now()
	if query.Since.IsZero() {
		query.Since = now.Add(-24 * time.Hour)
	}
	filter, err := s.driftFilter(ctx, query)
	if err != nil {
		return protocol.DriftSummary{}, err
	}
	return s.store().SummariseDrift(ctx, filter, now)
}
