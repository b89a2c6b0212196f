package ansible

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/node/engine/external"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

const reportPrefix = "kedge-report "

// event is a line from kedge_report.py.
type event struct {
	Task     string
	Module   string
	Status   string // ok, failed, ignored, unwanted or skipped; done ends the report
	Changed  bool
	Messages []json.RawMessage
	Changes  protocol.Values
	MS       float64
}

// readReport turns a playbook's run into units. Success needs status 0, a whole report and at least one task.
func readReport(run *external.Run, output host.Output, runErr error) ([]protocol.Unit, error) {
	var units []protocol.Unit
	done := false
	for line := range bytes.Lines(output.Stdout) {
		data, ok := bytes.CutPrefix(line, []byte(reportPrefix))
		if !ok {
			continue
		}
		var task event
		if err := json.Unmarshal(data, &task); err != nil {
			return units, cmp.Or(runErr, fmt.Errorf("cannot read the report of ansible-playbook: %w", err))
		}
		if done = task.Status == "done"; !done {
			units = append(units, task.unit(run, runErr == nil))
		}
	}
	failed := slices.ContainsFunc(units, func(unit protocol.Unit) bool { return unit.State == protocol.UnitFailed })
	switch exit, exited := errors.AsType[*host.ExitError](runErr); {
	case done && failed:
		return units, nil
	case exited:
		// The cause comes first, and an excerpt of the playbook follows it.
		return units, fmt.Errorf("ansible-playbook exited with status %d: %s", exit.Code, cmp.Or(string(bytes.TrimSpace(exit.Stderr)), "it gave no reason"))
	case runErr != nil:
		return units, runErr
	case !done:
		return units, fmt.Errorf("ansible-playbook ended without a report: %s", output.Tail())
	case len(units) == 0:
		return nil, errors.New("no play in site.yml has a task for this machine")
	}
	return units, nil
}

func (e event) unit(run *external.Run, playbookSucceeded bool) protocol.Unit {
	unit := protocol.Unit{
		Ref: e.Module + "[" + e.Task + "]", Action: protocol.ActionNone, State: protocol.UnitConverged,
		Reason: e.reason(), Diff: run.Changes(e.Changes), DurationMS: e.MS,
	}
	switch {
	case e.Status == "ignored":
		unit.Reason = "failed, which the playbook ignores: " + unit.Reason
	case e.Status == "failed" && playbookSucceeded:
		unit.Reason = "failed, which the playbook rescued: " + unit.Reason
	case e.Status == "failed":
		unit.State = protocol.UnitFailed
	case e.Status == "skipped" && run.Plan: // check mode cannot judge it
		unit.Action, unit.State = protocol.ActionSkip, protocol.UnitSkipped
		return unit
	}
	if e.Changed {
		run.Changed(&unit)
	}
	return unit
}

func (e event) reason() string {
	var lines []string
	for _, message := range e.Messages {
		var line string
		if json.Unmarshal(message, &line) != nil { // a message may be any value
			line = string(message)
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(slices.Compact(lines), "\n")
}
