package control

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/store"
	"kedge/internal/values"
)

// The history of one machine. It is pruned a few rows at a time, so it can briefly be pruneEvery longer.
const (
	keptResults = 50
	keptDrift   = 200
	pruneEvery  = 10
)

// What a machine's row keeps of a failed result, for grouping failures without reading any result.
const (
	keptFailures       = 5
	keptFailureBytes   = 500
	maxDriftRefBytes   = 1024
	maxDriftTextsBytes = 64 << 10
)

type failure struct {
	Ref    string `json:"ref"`
	Reason string `json:"reason"`
}

var recordIDForm = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Report stores a machine's results and drift, and returns once they and their consequences are durable.
func (a Agent) Report(ctx context.Context, report protocol.Report) error {
	if err := checkReport(report); err != nil {
		return err
	}
	var redactor *values.Redactor
	var applied protocol.WorkID
	err := a.account.ReadCached(func(s *model) error {
		if m := s.machines.Rows[a.uuid]; m != nil {
			applied = m.Applied
		}
		redactor = s.redactor()
		return nil
	})
	if err != nil {
		return orLockedOut(err)
	}

	packed := make([]store.PackedResult, len(report.Results))
	for i, result := range report.Results {
		if result.WorkID == applied && result.Pass.Outcome == protocol.OutcomeConverged && result.Pass.HostState == protocol.HostConverged {
			result.Pass.Resources = nil
		}
		redactor.Pass(&result.Pass)
		if packed[i], err = store.PackResult(result); err != nil {
			return err
		}
	}
	for i := range report.Drift {
		redactDrift(&report.Drift[i], redactor)
	}
	var held store.Held
	lookUp := func(tx *store.Tx) (err error) {
		held, err = tx.LookUp(a.uuid, report)
		return err
	}
	return a.writeAfter(ctx, lookUp, func(c *txn, m *machine) error {
		for i, result := range report.Results {
			// Results come oldest first, so those before a stored one were stored too, and perhaps pruned.
			if slices.Contains(held.Results[i:], true) {
				continue
			}
			if err := c.addResult(m, result, packed[i]); err != nil {
				return err
			}
		}
		for i, record := range report.Drift {
			if err := c.addDrift(m, record, held.Drift[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func checkReport(report protocol.Report) error {
	if max(len(report.Results), len(report.Drift)) > protocol.MaxReportRecords {
		return refuse(http.StatusRequestEntityTooLarge, "a report can hold at most %d results and as many drift records", protocol.MaxReportRecords)
	}
	var ids []string
	var units, leftovers, remnants int
	for _, result := range report.Results {
		ids = append(ids, result.ID)
		units += len(result.Pass.Resources)
		leftovers += len(result.Pass.Leftovers)
		remnants += len(result.Pass.NotUndone)
	}
	for _, record := range report.Drift {
		ids = append(ids, record.ID)
	}
	for _, id := range ids {
		if !recordIDForm.MatchString(id) {
			return invalid("id: %.80q must be 1 to 64 letters, digits, dashes or underscores", id)
		}
	}
	return checkUnits(max(units, leftovers, remnants))
}

func checkUnits(units int) error {
	if units > protocol.MaxReportUnits {
		return refuse(http.StatusRequestEntityTooLarge, "%d units is over the limit of %d", units, protocol.MaxReportUnits)
	}
	return nil
}

func redactDrift(record *protocol.DriftRecord, redactor *values.Redactor) {
	unit := []protocol.Unit{{Ref: record.Ref, Reason: record.Reason, Diff: record.Diff, Triggers: record.Restarted, Kept: record.Kept}}
	redactor.Units(unit)
	record.Ref = phrase.Clip(unit[0].Ref, maxDriftRefBytes)
	record.Reason, record.Diff = phrase.Clip(unit[0].Reason, maxDriftTextsBytes), phrase.Clip(unit[0].Diff, maxDriftTextsBytes)
	record.Restarted, record.Kept = unit[0].Triggers, redactor.String(record.Kept)
}

// recordKey names a result or a drift record.
type recordKey struct {
	machine       *machine
	result, drift string
}

// first reports whether this transaction meets a record for the first time.
func (c *txn) first(key recordKey) bool {
	met := c.stored[key]
	c.stored[key] = true
	return !met
}

func (c *txn) addResult(m *machine, result protocol.Result, packed store.PackedResult) error {
	// Results are listed by release, so one that names another account's must not be stored.
	if c.releases.Rows[result.ReleaseUUID] == nil || !c.first(recordKey{machine: m, result: result.ID}) {
		return nil
	}
	if err := c.tx.AddResult(m.UUID, m.Results+1, packed, c.now); err != nil {
		return err
	}
	m.Results++
	c.machines.Save(c, m)
	failedBefore := c.rules.FailedChanges(&m.Machine)
	if previous := m.Result; c.rules.Record(m.UUID, result, c.now) {
		// A retry does not repeat, and so does not report, a change that the try before it left behind.
		if !m.Result.Failed || previous.ReleaseUUID != result.ReleaseUUID {
			m.NotUndone = nil
		}
		m.Failures, m.NotUndone = failuresOf(result.Pass), addRemnants(m.NotUndone, result.Pass.NotUndone)
	}
	for _, change := range c.rules.FailedChanges(&m.Machine) {
		if !slices.Contains(failedBefore, change) {
			c.blame(change, m, result.Pass)
		}
	}
	if m.Results <= keptResults || m.Results%pruneEvery != 0 {
		return nil
	}
	return c.tx.PruneResults(m.UUID, m.Results-keptResults, m.Result.ID)
}

func failuresOf(pass protocol.Pass) (failures []failure) {
	for _, unit := range pass.Resources {
		if unit.State == protocol.UnitFailed && len(failures) < keptFailures {
			failures = append(failures, failure{Ref: phrase.Clip(unit.Ref, keptFailureBytes), Reason: phrase.Clip(unit.Reason, keptFailureBytes)})
		}
	}
	return failures
}

// addRemnants keeps the first few by reference, in order and each once. It changes neither of its arguments.
func addRemnants(first, more []protocol.Remnant) []protocol.Remnant {
	for _, remnant := range more {
		remnant.Ref, remnant.Reason = phrase.Clip(remnant.Ref, keptFailureBytes), phrase.Clip(remnant.Reason, keptFailureBytes)
		at, known := slices.BinarySearchFunc(first, remnant.Ref, func(r protocol.Remnant, ref string) int { return strings.Compare(r.Ref, ref) })
		if !known && at < keptFailures {
			first = slices.Insert(slices.Clip(first), at, remnant)
			first = first[:min(len(first), keptFailures)]
		}
	}
	return first
}

func (c *txn) addDrift(m *machine, record protocol.DriftRecord, held bool) error {
	// The machine's clock may be wrong.
	if record.FoundAt.After(c.now) || record.FoundAt.Before(m.CreatedAt) {
		record.FoundAt = c.now
	}
	if err := c.tx.AddDrift(m.UUID, m.DriftRecords+1, record); err != nil || held || !c.first(recordKey{machine: m, drift: record.ID}) {
		return err
	}
	m.DriftRecords++
	c.machines.Save(c, m)
	if m.DriftRecords <= keptDrift || m.DriftRecords%pruneEvery != 0 {
		return nil
	}
	return c.tx.PruneDrift(m.UUID, m.DriftRecords-keptDrift)
}
