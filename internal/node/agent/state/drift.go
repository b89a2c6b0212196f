package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"kedge/internal/protocol"
)

// maxDriftBytes bounds the drift log, which has one older file of the same size behind it.
const maxDriftBytes = 4 << 20

// AppendDrift adds to the drift log. A record replaces an earlier one with its ID.
func (s Store) AppendDrift(records []protocol.DriftRecord) error {
	lines := []byte("\n") // ends any line that a crash or a full disk left torn
	for _, record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	if err := s.appendLines(lines); err != nil {
		return fmt.Errorf("cannot record drift: %w", err)
	}
	return nil
}

func (s Store) appendLines(lines []byte) error {
	if info, err := os.Stat(s.dir.Path(driftFile)); err == nil && info.Size() > maxDriftBytes {
		if err := os.Rename(s.dir.Path(driftFile), s.dir.Path(oldDriftFile)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(s.dir.Path(driftFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Sync(), file.Close())
}

// Drift returns the drift log, oldest first.
func (s Store) Drift() ([]protocol.DriftRecord, error) {
	records, index := []protocol.DriftRecord{}, map[string]int{}
	for _, name := range []string{oldDriftFile, driftFile} {
		text, err := os.ReadFile(s.dir.Path(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read the drift log: %w", err)
		}
		for line := range bytes.Lines(text) {
			var record protocol.DriftRecord
			err := json.Unmarshal(line, &record)
			i, seen := index[record.ID]
			switch {
			case err != nil: // a blank or torn line
			case seen:
				records[i] = record
			default:
				index[record.ID] = len(records)
				records = append(records, record)
			}
		}
	}
	return records, nil
}
