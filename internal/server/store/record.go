package store

import "kedge/internal/protocol"

// Held is which of a report's records the database already has, by their positions.
type Held struct{ Results, Drift []bool }

// LookUp asks which of a report's records are already stored. The answer is there after Settle, so that
// the reports of one commit share a round trip.
func (t *Tx) LookUp(machine string, report protocol.Report) (Held, error) {
	held := Held{Results: make([]bool, len(report.Results)), Drift: make([]bool, len(report.Drift))}
	// An update that changes nothing is the question that both drivers answer with a count.
	for i, result := range report.Results {
		if err := t.send(&held.Results[i], `UPDATE results SET serial = serial WHERE machine = $1 AND id = $2`, machine, result.ID); err != nil {
			return held, err
		}
	}
	for i, record := range report.Drift {
		if err := t.send(&held.Drift[i], `UPDATE drift SET serial = serial WHERE machine = $1 AND id = $2`, machine, record.ID); err != nil {
			return held, err
		}
	}
	return held, nil
}

// Settle waits for the answers to LookUp.
func (t *Tx) Settle() error { return t.flush() }
