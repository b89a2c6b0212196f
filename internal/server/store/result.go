package store

import (
	"context"
	"time"

	"kedge/internal/protocol"
)

// Result is a pass that a machine reported.
type Result struct {
	protocol.Result
	Machine   string
	CreatedAt time.Time
}

// PackedResult is a result made ready to store, which is work best done before the account is locked.
type PackedResult struct {
	id, release string
	body        []byte
}

// PackResult prepares a result for AddResult.
func PackResult(result protocol.Result) (PackedResult, error) {
	body, err := pack(result)
	return PackedResult{id: result.ID, release: result.ReleaseUUID, body: body}, err
}

// AddResult stores a machine's serial'th result.
func (t *Tx) AddResult(machine string, serial int64, result PackedResult, now time.Time) error {
	return t.run(`INSERT INTO results (machine, id, serial, release, created_at, body) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT DO NOTHING`, machine, result.id, serial, result.release, now.UnixMicro(), result.body)
}

// PruneResults drops a machine's results up to a serial, except the one with the ID keep.
func (t *Tx) PruneResults(machine string, upTo int64, keep string) error {
	return t.run(`DELETE FROM results WHERE machine = $1 AND serial <= $2 AND id <> $3`, machine, upTo, keep)
}

// DeleteHistory drops a machine's results and drift.
func (t *Tx) DeleteHistory(machine string) error {
	if err := t.run(`DELETE FROM results WHERE machine = $1`, machine); err != nil {
		return err
	}
	return t.run(`DELETE FROM drift WHERE machine = $1`, machine)
}

// ResultFilter selects results. It needs a Machine or a Release, which tie it to one account.
type ResultFilter struct {
	Machine string
	Release string
	ID      string
	Page
}

// Results lists results, newest first.
func (s *Store) Results(ctx context.Context, selected ResultFilter) ([]Result, error) {
	var f filter
	order := "created_at DESC, serial DESC"
	if selected.Machine == "" {
		f.and("release = ?", selected.Release)
	} else {
		f.equal("machine", selected.Machine)
		f.equal("id", selected.ID)
		// The concatenation keeps the planner on the machine's few rows, and off the release's many.
		f.equal("release || ''", selected.Release)
		order = "serial DESC"
	}
	query, args := f.paged(`SELECT machine, created_at, body FROM results`, order, selected.Page)

	var results []Result
	var machine string
	var createdAt int64
	var body []byte
	err := each(ctx, s.history, query, args, []any{&machine, &createdAt, &body}, func() error {
		results = append(results, Result{Machine: machine, CreatedAt: time.UnixMicro(createdAt).UTC()})
		return unpack(body, &results[len(results)-1].Result)
	})
	return results, err
}
