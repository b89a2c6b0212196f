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
	var lines []byte
	var size int64
	if info, err := os.Stat(s.dir.Path(driftFile)); err == nil {
		size = info.Size()
	}
	for _, record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return err
		}
		// One more byte ends a torn line, and one this record.
		if held := size + int64(len(lines)); held > 0 && held+int64(len(line))+2 > maxDriftBytes {
			if err := s.appendLines(lines); err != nil {
				return err
			}
			if err := os.Rename(s.dir.Path(driftFile), s.dir.Path(oldDriftFile)); err != nil {
				return fmt.Errorf("cannot record drift: %w", err)
			}
			lines, size = nil, 0
		}
		lines = append(append(lines, line...), '\n')
	}
	return s.appendLines(lines)
}

// appendLines first ends any line that a crash or a full disk left torn.
func (s Store) appendLines(lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	file, err := os.OpenFile(s.dir.Path(driftFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.Write(append([]byte("\n"), lines...))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot record drift: %w", err)
	}
	return nil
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
