package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"kedge/internal/protocol"
)

// AddDrift stores a machine's serial'th drift record. One that it has already keeps its serial, but may end.
func (t *Tx) AddDrift(machine string, serial int64, record protocol.DriftRecord) error {
	body, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return t.run(`INSERT INTO drift (machine, id, serial, account, ref, found_at, lasted_ms, repaired, fight, restarts, body)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (machine, id) DO UPDATE SET lasted_ms = excluded.lasted_ms, repaired = excluded.repaired,
			fight = excluded.fight, restarts = excluded.restarts, body = excluded.body WHERE drift.repaired = 0`,
		machine, record.ID, serial, t.account, storable(record.Ref), record.FoundAt.UnixMicro(), record.LastedMS,
		bit(record.Repaired), bit(record.Fight), len(record.Restarted), string(body))
}

// PruneDrift drops a machine's drift records up to a serial.
func (t *Tx) PruneDrift(machine string, upTo int64) error {
	return t.run(`DELETE FROM drift WHERE machine = $1 AND serial <= $2`, machine, upTo)
}

// DriftFilter selects an account's drift records.
type DriftFilter struct {
	Account string
	Machine string
	// Search is part of a resource's reference.
	Search string
	Since  time.Time
}

func (d DriftFilter) filter() *filter {
	f := &filter{}
	if d.Machine == "" {
		f.and("account = ?", d.Account)
	} else {
		// The concatenation keeps the planner on the machine's few rows, and off the account's many.
		f.and("account || '' = ?", d.Account)
		f.equal("machine", d.Machine)
	}
	f.and("found_at >= ?", d.Since.UnixMicro())
	f.contains("LOWER(ref)", d.Search)
	return f
}

// Drift lists drift records, newest first, without their hostnames.
func (s *Store) Drift(ctx context.Context, selected DriftFilter, page Page) ([]protocol.Drift, error) {
	query, args := selected.filter().paged(`SELECT machine, body FROM drift`, "found_at DESC", page)
	records := []protocol.Drift{}
	var machine string
	var body []byte
	err := each(ctx, s.history, query, args, []any{&machine, &body}, func() error {
		records = append(records, protocol.Drift{MachineUUID: machine})
		return json.Unmarshal(body, &records[len(records)-1].DriftRecord)
	})
	return records, err
}

// The shape of a drift summary.
const (
	driftSpans     = 24
	driftResources = 20
	// summedDrift bounds the work of a summary, since a large fleet keeps millions of records.
	summedDrift = 50_000
)

// SummariseDrift sums up the selected records, from selected.Since until now. If there are too many, the
// summary's period begins later.
func (s *Store) SummariseDrift(ctx context.Context, selected DriftFilter, now time.Time) (protocol.DriftSummary, error) {
	var oldest int64
	query, args := selected.filter().paged(`SELECT found_at FROM drift`, "found_at DESC", Page{Limit: 1, Offset: summedDrift})
	if err := one(ctx, s.history, query, args, &oldest); err == nil {
		selected.Since = time.UnixMicro(oldest).UTC()
	} else if !errors.Is(err, ErrNotFound) {
		return protocol.DriftSummary{}, err
	}
	f := selected.filter()
	summary := protocol.DriftSummary{Since: selected.Since, Resources: []protocol.ResourceDrift{}}
	err := one(ctx, s.history, `SELECT COUNT(*), COUNT(DISTINCT machine), COALESCE(SUM(repaired), 0),
		COALESCE(AVG(lasted_ms), 0), COALESCE(MAX(lasted_ms), 0) FROM drift`+f.where(), f.args,
		&summary.Records, &summary.Machines, &summary.Repaired, &summary.MeanLastedMS, &summary.WorstLastedMS)
	if err != nil {
		return summary, err
	}

	query = `SELECT ref, COUNT(*), COUNT(DISTINCT machine), SUM(fight), SUM(restarts) FROM drift` + f.where() +
		` GROUP BY ref ORDER BY 2 DESC, 1 LIMIT ` + f.param(driftResources)
	var r protocol.ResourceDrift
	err = each(ctx, s.history, query, f.args,
		[]any{&r.Ref, &r.Records, &r.Machines, &r.Fights, &r.Restarts}, func() error {
			summary.Resources = append(summary.Resources, r)
			return nil
		})
	if err != nil {
		return summary, err
	}
	summary.Timeline, err = s.driftTimeline(ctx, selected, now)
	return summary, err
}

func (s *Store) driftTimeline(ctx context.Context, selected DriftFilter, now time.Time) ([]protocol.DriftSpan, error) {
	span := max(now.Sub(selected.Since)/driftSpans, time.Microsecond)
	timeline := make([]protocol.DriftSpan, driftSpans)
	for i := range timeline {
		timeline[i].Start = selected.Since.Add(time.Duration(i) * span)
	}
	f := selected.filter()
	query := `SELECT (found_at - ` + f.param(selected.Since.UnixMicro()) + `) / ` + f.param(span.Microseconds()) +
		`, COUNT(*) FROM drift` + f.where() + ` GROUP BY 1`
	var index, records int
	err := each(ctx, s.history, query, f.args, []any{&index, &records}, func() error {
		timeline[min(index, driftSpans-1)].Records += records
		return nil
	})
	return timeline, err
}
