package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// ranDir marks the one-off services that have run since boot. systemd forgets those that nothing refers to.
const ranDir = "/run/kedge/ran"

// systemd is the running systemd, reached over D-Bus.
type systemd struct {
	unitLinks
	bus *bus
	// declared reports whether the state of a unit is declared by itself.
	declared func(unit string) bool
}

func systemdRuns(h *host.Host) bool { return h.Live() && h.Exists("/run/systemd/system") }

func connectSystemd(ctx context.Context, h *host.Host, declared func(unit string) bool) (*systemd, error) {
	connection, err := dialLasting(ctx)
	return &systemd{unitLinks{h}, connection, declared}, err
}

func (s *systemd) close() { s.bus.close() }

func (s *systemd) unit(ctx context.Context, service string) (unit, error) {
	units, _, err := s.bus.units(ctx, manifest.UnitName(service))
	if err != nil {
		return unit{}, err
	}
	return units[0], nil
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
	// A template can be enabled, but only its instances run.
	if strings.Contains(manifest.UnitName(service), "@.") {
		return status{phase: stopped}, nil
	}
	u, err := s.unit(ctx, service)
	if err != nil {
		return status{}, err
	}
	now := status{phase: u.phase(), hollow: !u.isService() || u.SubState == "exited"}
	switch {
	case u.LoadState != "loaded" && now.phase.atRest():
		// What systemd has loaded may be older than the files.
		file := findUnit(s.host, service)
		if now.masked = file.masked; file.path == "" && !s.isScript(file) {
			return now, errNoService
		}
		return now, nil
	case now.phase == stopped && u.isService() && s.serviceText(ctx, u, "Type") != "oneshot":
		// There is no more to know, and each question makes systemd load a unit that is down anew.
	case now.phase == stopped && s.isOneOff(ctx, u):
		var exited uint64
		err = s.bus.property(ctx, u.Path, serviceInterface, "ExecMainExitTimestampMonotonic", &exited)
		if s.host.Exists(path.Join(ranDir, u.ID)) || exited != 0 && s.serviceText(ctx, u, "Result") == "success" {
			now.phase = finished
		}
	default:
		err = s.judgeParts(ctx, u, &now)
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
	triggers, _ := s.related(ctx, u, "TriggeredBy")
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
	_ = s.bus.call(ctx, "ResetFailedUnit", manifest.UnitName(service))
	_ = s.host.Remove(path.Join(ranDir, manifest.UnitName(service)))
}

func (s *systemd) queue(ctx context.Context, service string, do verb) error {
	return s.bus.call(ctx, jobMethods[do], manifest.UnitName(service), "replace").Err
}

func (s *systemd) incarnation(ctx context.Context, service string) (string, error) {
	u, err := s.unit(ctx, service)
	if err != nil {
		return "", err
	}
	parts, err := s.parts(ctx, u)
	var ids []byte
	for _, p := range append(parts, part{unit: u, needed: true}) {
		var id []byte
		if p.needed {
			err = cmp.Or(err, s.bus.property(ctx, p.Path, unitInterface, "InvocationID", &id))
		}
		ids = append(ids, id...)
	}
	return string(ids), err
}

func (s *systemd) lastWords(ctx context.Context, service string, since int64) string {
	// Without a journal there is nothing to add to the failure.
	_, _ = s.host.Run(ctx, host.Command{Args: []string{"journalctl", "--sync"}})
	args := []string{"journalctl", "--quiet", "--output=cat", "--lines=20", fmt.Sprintf("--since=@%d", since), "--unit=" + manifest.UnitName(service)}
	if u, err := s.unit(ctx, service); err == nil {
		parts, _ := s.parts(ctx, u)
		for _, p := range parts {
			args = append(args, "--unit="+p.ID)
		}
	}
	output, _ := s.host.Run(ctx, host.Command{Args: args})
	return strings.TrimSpace(string(output.Stdout))
}
