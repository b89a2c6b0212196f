package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"kedge/internal/node/host"
)

// ranDir marks the one-off services that have run since boot. systemd forgets those that nothing refers to.
const ranDir = "/run/kedge/ran"

var jobMethods = map[verb]string{start: "StartUnit", stop: "StopUnit", restart: "RestartUnit", reload: "ReloadOrRestartUnit"}

// systemd is the running systemd, reached over D-Bus.
type systemd struct {
	systemctl
	bus *bus
}

func systemdRuns(h *host.Host) bool { return h.Live() && h.Exists("/run/systemd/system") }

func connectSystemd(ctx context.Context, h *host.Host) (*systemd, error) {
	connection, err := dial(ctx, dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	return &systemd{systemctl{h}, connection}, err
}

func (s *systemd) close() { s.bus.close() }

func (s *systemd) unit(ctx context.Context, service string) (unit, error) {
	units, _, err := s.bus.units(ctx, unitName(service))
	if err != nil {
		return unit{}, err
	}
	return units[0], nil
}

// enablement asks about the files. A unit's own property misses a link that was removed by hand.
func (s *systemd) enablement(ctx context.Context, service string) (enablement, error) {
	if s.plainlyEnabled(s.ownName(service)) {
		return enabled, nil
	}
	word, err := s.fileState(ctx, service)
	if err != nil {
		return "", err
	}
	if word == "generated" {
		return s.systemctl.enablement(ctx, service)
	}
	return s.interpret(service, word)
}

// plainlyEnabled sees the usual case without systemd, whose search of every unit directory takes a
// millisecond: the unit is a file, nothing masks it, and the default target wants it.
func (s *systemd) plainlyEnabled(name string) bool {
	_, file := s.unitFile(name)
	link, _ := s.host.Lstat("/etc/systemd/system/multi-user.target.wants/" + name)
	override, _ := s.host.Lstat("/run/systemd/system/" + name)
	return file.IsFile() && file.Size > 0 && link.IsLink() && !override.Exists()
}

func (s *systemd) fileState(ctx context.Context, service string) (word string, err error) {
	err = s.bus.call(ctx, "GetUnitFileState", s.ownName(service)).Store(&word)
	if refusal, ok := errors.AsType[dbus.Error](err); ok && (strings.HasSuffix(refusal.Name, ".FileNotFound") || strings.HasSuffix(refusal.Name, ".NoSuchUnit")) {
		return "", errNoService
	}
	return word, err
}

func (u unit) phase() phase {
	switch {
	case strings.HasPrefix(u.SubState, "auto-restart"), strings.HasSuffix(u.SubState, "before-auto-restart"):
		return respawning
	case u.ActiveState == "activating":
		return starting
	case u.ActiveState == "deactivating":
		return stopping
	case u.ActiveState == "failed":
		return crashed
	case u.ActiveState == "inactive":
		return stopped
	}
	return running
}

func (u unit) isService() bool { return path.Ext(u.ID) == ".service" }

func (s *systemd) status(ctx context.Context, service string) (status, error) {
	u, err := s.unit(ctx, service)
	if err != nil {
		return status{}, err
	}
	now := status{phase: u.phase(), hollow: !u.isService() || u.SubState == "exited"}
	switch {
	case u.LoadState != "loaded" && now.phase.atRest():
		// What systemd has loaded may be older than the files.
		word, err := s.fileState(ctx, service)
		now.masked = strings.HasPrefix(word, string(masked))
		return now, err
	case now.phase == stopped && s.isOneOff(ctx, u):
		var exited uint64
		err = s.bus.property(ctx, u.Path, serviceInterface, "ExecMainExitTimestampMonotonic", &exited)
		if s.host.Exists(path.Join(ranDir, u.ID)) || exited != 0 && s.serviceText(ctx, u, "Result") == "success" {
			now.phase = finished
		}
	}
	return now, err
}

// serviceText is a property of a service. It is empty for other units, and if systemd does not answer.
func (s *systemd) serviceText(ctx context.Context, u unit, property string) (text string) {
	if u.isService() {
		_ = s.bus.property(ctx, u.Path, serviceInterface, property, &text)
	}
	return text
}

// isOneOff reports whether a unit is inactive again after a successful start.
func (s *systemd) isOneOff(ctx context.Context, u unit) bool {
	var remains bool
	return s.serviceText(ctx, u, "Type") == "oneshot" &&
		s.bus.property(ctx, u.Path, serviceInterface, "RemainAfterExit", &remains) == nil && !remains
}

func (s *systemd) caveat(ctx context.Context, service string, now status, next verb) string {
	if next != stop && next != restart && (now.phase != running || !now.hollow) {
		return ""
	}
	u, err := s.unit(ctx, service)
	if err != nil || !u.isService() {
		return ""
	}
	if next != stop && next != restart {
		if s.serviceText(ctx, u, "Type") == "oneshot" {
			return ""
		}
		return "systemd sees no process of it, and cannot tell whether it is alive"
	}
	var names []string
	if s.bus.property(ctx, u.Path, unitInterface, "TriggeredBy", &names) != nil || len(names) == 0 {
		return ""
	}
	triggers, _, _ := s.bus.units(ctx, names...)
	for _, trigger := range triggers {
		switch {
		case trigger.phase() != running:
		case next == stop:
			return trigger.ID + " can start it again"
		case path.Ext(trigger.ID) == ".socket":
			return trigger.ID + " holds its addresses, which a restart does not change"
		}
	}
	return ""
}

func (s *systemd) refresh(ctx context.Context, services []string, suspect bool) error {
	stale := func(service string) (need bool) {
		u, err := s.unit(ctx, service)
		return err != nil || u.LoadState != "loaded" ||
			s.bus.property(ctx, u.Path, unitInterface, "NeedDaemonReload", &need) != nil || need
	}
	if !suspect && !slices.ContainsFunc(services, stale) {
		return nil
	}
	if err := s.bus.call(ctx, "Reload").Err; err != nil {
		return fmt.Errorf("cannot make systemd read its units again: %w", err)
	}
	return nil
}

func (s *systemd) perform(ctx context.Context, service string, do verb) error {
	u, err := s.unit(ctx, service)
	if err != nil {
		return err
	}
	ran := path.Join(ranDir, u.ID)
	if do != stop {
		// This lifts the limit on starts, which the crashes of a broken version may have used up.
		// It fails for a unit that is not loaded, which has no count either.
		_ = s.bus.call(ctx, "ResetFailedUnit", u.ID)
		if err := s.host.Remove(ran); err != nil {
			return err
		}
	}
	result, err := s.bus.runJob(ctx, jobMethods[do], u.ID)
	switch {
	case err != nil:
		return err
	case result != "done":
		return fmt.Errorf("its job ended with the result %q", result)
	case do != stop && s.isOneOff(ctx, u):
		return s.host.WriteFile(ran, nil, host.Attrs{})
	}
	return nil
}

func (s *systemd) holdsKedge(ctx context.Context, service string) bool {
	u, err := s.unit(ctx, service)
	var holder dbus.ObjectPath
	if cmp.Or(err, s.bus.call(ctx, "GetUnitByPID", uint32(os.Getpid())).Store(&holder)) != nil || holder != u.Path {
		return false
	}
	// sshd and cron leave running what they have started.
	var main uint32
	_ = s.bus.property(ctx, u.Path, serviceInterface, "MainPID", &main)
	return int(main) == os.Getpid() || s.serviceText(ctx, u, "KillMode") != "process"
}

func (s *systemd) own(ctx context.Context) (name string, err error) {
	var holder dbus.ObjectPath
	if err = s.bus.call(ctx, "GetUnitByPID", uint32(os.Getpid())).Store(&holder); err == nil {
		err = s.bus.property(ctx, holder, unitInterface, "Id", &name)
	}
	return name, err
}

func (s *systemd) forget(ctx context.Context, service string) {
	// Neither fails but for a unit of which nothing is on record.
	_ = s.bus.call(ctx, "ResetFailedUnit", unitName(service))
	_ = s.host.Remove(path.Join(ranDir, s.ownName(service)))
}

func (s *systemd) queue(ctx context.Context, service string, do verb) error {
	return s.bus.call(ctx, jobMethods[do], unitName(service), "replace").Err
}

func (s *systemd) incarnation(ctx context.Context, service string) (string, error) {
	u, err := s.unit(ctx, service)
	var id []byte
	if err == nil {
		err = s.bus.property(ctx, u.Path, unitInterface, "InvocationID", &id)
	}
	return string(id), err
}

func (s *systemd) lastWords(ctx context.Context, service string, since int64) string {
	// Without a journal there is nothing to add to the failure.
	_, _ = s.host.Run(ctx, host.Command{Args: []string{"journalctl", "--sync"}})
	output, _ := s.host.Run(ctx, host.Command{Args: []string{
		"journalctl", "--quiet", "--output=cat", "--lines=20", fmt.Sprintf("--since=@%d", since), "--unit=" + s.ownName(service),
	}})
	return strings.TrimSpace(string(output.Stdout))
}
