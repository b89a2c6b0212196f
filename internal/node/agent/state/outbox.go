package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"kedge/internal/protocol"
)

// Results and drift each have their own bounds, so that a storm of drift cannot push out the result
// that a rollout waits for. Past them the oldest go.
const (
	maxQueuedReports = 500
	maxQueuedBytes   = 32 << 20
)

// Outbox is the queue of reports that the control plane has yet to acknowledge. It is safe for concurrent use.
type Outbox struct {
	store Store

	mu      sync.Mutex
	entries []entry // oldest first
	serial  uint64
}

type entry struct {
	serial  uint64
	results bool // or else drift
	size    int64
	// unsaved is the report when the disk would not take it.
	unsaved *protocol.Report
}

func (e entry) name() string {
	if e.results {
		return fmt.Sprintf("%s/%016d-result.json", outboxDir, e.serial)
	}
	return fmt.Sprintf("%s/%016d-drift.json", outboxDir, e.serial)
}

// Outbox opens the queue.
func (s Store) Outbox() (*Outbox, error) {
	o := &Outbox{store: s}
	files, err := os.ReadDir(s.dir.Path(outboxDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the queue of reports: %w", err)
	}
	for _, file := range files {
		var serial uint64
		var kind string
		_, nameErr := fmt.Sscanf(file.Name(), "%d-%s", &serial, &kind)
		if info, err := file.Info(); err == nil && nameErr == nil {
			o.entries = append(o.entries, entry{serial: serial, results: kind == "result.json", size: info.Size()})
			o.serial = serial
		}
	}
	return o, nil
}

// Len counts the queued reports.
func (o *Outbox) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.entries)
}

// Add queues a report of either results or drift, within the protocol's limits.
// After an error it is still queued, in memory.
func (o *Outbox) Add(report protocol.Report) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.serial++
	added := entry{serial: o.serial, results: len(report.Results) > 0, size: int64(len(text))}
	if err = o.store.dir.WriteFile(added.name(), text); err != nil {
		added.unsaved = &report
	}
	o.entries = append(o.entries, added)

	count, size, excess := 0, int64(0), map[uint64]bool{}
	for _, queued := range slices.Backward(o.entries) {
		if queued.results == added.results {
			count, size = count+1, size+queued.size
			excess[queued.serial] = count > maxQueuedReports || size > maxQueuedBytes
		}
	}
	o.drop(func(e entry) bool { return excess[e.serial] })
	return err
}

// Next joins as many of the oldest reports as one request may carry. Calling done removes them.
// The error names those that it left out because they cannot be read.
func (o *Outbox) Next() (batch protocol.Report, done func(), err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var last uint64
	size, units := int64(0), 0
	for i, queued := range o.entries {
		report, readErr := o.load(queued)
		err = errors.Join(err, readErr)
		size += queued.size
		for _, result := range report.Results {
			units += len(result.Pass.Resources)
		}
		if i > 0 && (size > protocol.MaxReportBytes || units > protocol.MaxReportUnits ||
			max(len(batch.Results)+len(report.Results), len(batch.Drift)+len(report.Drift)) > protocol.MaxReportRecords) {
			break
		}
		batch.Results = append(batch.Results, report.Results...)
		batch.Drift = append(batch.Drift, report.Drift...)
		last = queued.serial
	}
	return batch, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.drop(func(e entry) bool { return e.serial <= last })
	}, err
}

func (o *Outbox) load(e entry) (protocol.Report, error) {
	if e.unsaved != nil {
		return *e.unsaved, nil
	}
	return read[protocol.Report](o.store, e.name())
}

func (o *Outbox) drop(unwanted func(entry) bool) {
	o.entries = slices.DeleteFunc(o.entries, func(e entry) bool {
		if !unwanted(e) {
			return false
		}
		os.Remove(o.store.dir.Path(e.name())) // if it stays, it is sent again after a restart and ignored
		return true
	})
}
