package host

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

const orphanPoll = 50 * time.Millisecond

// Orphan is a command that outlived the Kedge that started it.
type Orphan struct {
	// PID names it only together with the boot, and the moment of that boot at which it started.
	PID      int       `json:"pid"`
	Boot     string    `json:"boot"`
	Started  string    `json:"started"`
	Deadline time.Time `json:"deadline"`
}

// noteRunning is not synced, since no command outlives its machine. A command whose note cannot be
// written is running already, and may be the one that frees the disk.
func noteRunning(ctx context.Context, file string, pid int) {
	deadline, _ := ctx.Deadline()
	note, _ := json.Marshal(Orphan{PID: pid, Boot: BootID(), Started: startOf(pid), Deadline: deadline})
	_ = os.WriteFile(file, note, 0o600)
}

// startOf is empty for a process that has ended.
func startOf(pid int) string {
	const state, startTime = 0, 19 // among the fields that follow the program's name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fields[startTime]
}

// FindOrphan returns the command that is noted in a Command.Note, if it is still running, and else nil.
func FindOrphan(file string) *Orphan {
	var orphan Orphan
	if note, err := os.ReadFile(file); err != nil || json.Unmarshal(note, &orphan) != nil || !orphan.running() {
		return nil
	}
	return &orphan
}

func (o *Orphan) running() bool {
	return o.PID > 1 && o.Started != "" && o.Boot == BootID() && o.Started == startOf(o.PID)
}

// Await returns when the command has ended. If its time is up first, it is killed, as Run would have done.
func (o *Orphan) Await(ctx context.Context) error {
	for o.running() {
		if time.Now().After(o.Deadline) {
			_ = syscall.Kill(-o.PID, syscall.SIGKILL) // it may just have ended
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("a command of an earlier pass is still running, as process %d: %w", o.PID, context.Cause(ctx))
		case <-time.After(orphanPoll):
		}
	}
	return nil
}
