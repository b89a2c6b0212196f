package salt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/external"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

const (
	separator = "_|-"
	// noStates is the key of the state that Salt makes up when there is nothing to run.
	noStates = "no_|-states_|-states_|-None"
)

// state is one entry of a highstate's result. Custom states put all sorts in its fields.
type state struct {
	Result   *bool   `json:"result"` // nil means "would change"
	Comment  any     `json:"comment"`
	Changes  any     `json:"changes"`
	Duration any     `json:"duration"`
	Order    float64 `json:"__run_num__"`
}

// readResult turns a highstate into units. Neither the output nor the exit status is enough alone, so
// success needs both.
func readResult(run *external.Run, output host.Output, runErr error) ([]protocol.Unit, error) {
	local := findResult(output.Stdout)
	if local == nil {
		return nil, cmp.Or(runErr, fmt.Errorf("salt-call printed no result: %s", output.Tail()))
	}
	var states map[string]state
	if decode(local, &states) != nil {
		return nil, refusal(local)
	}
	if made, ok := states[noStates]; ok && strings.HasPrefix(text(made.Comment), "No Top file") {
		return nil, errors.New("nothing in top.sls targets this machine")
	} else if ok || len(states) == 0 {
		return nil, errors.New("what top.sls gives this machine holds no states")
	}
	var units []protocol.Unit
	for _, key := range slices.SortedFunc(maps.Keys(states), func(a, b string) int {
		return cmp.Or(cmp.Compare(states[a].Order, states[b].Order), cmp.Compare(a, b))
	}) {
		unit := states[key].unit(run, key)
		if unit.State == protocol.UnitFailed && output.Code > 0 {
			runErr = nil // this explains the status
		}
		units = append(units, unit)
	}
	return units, runErr
}

// findResult returns the value of the last {"local": …} in stdout, which modules may print into as well.
func findResult(stdout []byte) json.RawMessage {
	var found json.RawMessage
	for {
		at := bytes.Index(stdout, []byte(`"local"`))
		if at < 0 {
			return found
		}
		next := at + 1
		if before := bytes.TrimRight(stdout[:at], " \t\r\n"); bytes.HasSuffix(before, []byte("{")) {
			var document struct{ Local json.RawMessage }
			if decoder := json.NewDecoder(bytes.NewReader(stdout[len(before)-1:])); decoder.Decode(&document) == nil {
				found, next = document.Local, len(before)-1+int(decoder.InputOffset())
			}
		}
		stdout = stdout[next:]
	}
}

func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// refusal is the error in a result that holds messages in place of states.
func refusal(local json.RawMessage) error {
	var messages any
	_ = decode(local, &messages) // findResult has parsed it
	message := text(messages)
	if strings.HasPrefix(message, `The function "state.`) && strings.Contains(message, "is running as PID") {
		return fmt.Errorf("%w: %s", engine.ErrBusy, message)
	}
	return errors.New(cmp.Or(message, "salt-call returned no states and no reason"))
}

func text(value any) string {
	switch typed := value.(type) {
	case nil:
		return ""
	case []any:
		lines := make([]string, len(typed))
		for i, line := range typed {
			lines[i] = text(line)
		}
		return strings.Join(lines, "\n")
	}
	return fmt.Sprint(value)
}

func (s state) unit(run *external.Run, key string) protocol.Unit {
	changes, isObject := s.Changes.(map[string]any)
	if !isObject && text(s.Changes) != "" {
		changes = map[string]any{"changes": s.Changes}
	}
	unit := protocol.Unit{
		Ref: ref(key), Action: protocol.ActionNone, State: protocol.UnitConverged, Reason: text(s.Comment), Diff: run.Changes(changes),
	}
	if ms, err := strconv.ParseFloat(strings.TrimSuffix(text(s.Duration), " ms"), 64); err == nil {
		unit.DurationMS = ms
	}
	switch {
	case s.Result == nil && !run.Plan:
		unit.State, unit.Reason = protocol.UnitFailed, "it was only tested, not applied: "+unit.Reason
		return unit
	case s.Result != nil && !*s.Result && strings.HasPrefix(unit.Reason, "One or more requisite failed"):
		unit.State = protocol.UnitBlocked
	case s.Result != nil && !*s.Result:
		unit.State = protocol.UnitFailed
	}
	if s.Result == nil || len(changes) > 0 {
		run.Changed(&unit)
	}
	return unit
}

// ref turns file_|-motd_|-/etc/motd_|-managed into file.managed[motd].
func ref(key string) string {
	parts := strings.Split(key, separator)
	if len(parts) < 4 {
		return key
	}
	return parts[0] + "." + parts[len(parts)-1] + "[" + parts[1] + "]"
}
