package self

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"kedge/internal/node/host"
)

const (
	systemdRuns = "/run/systemd/system"
	guardUnit   = "kedge-guard.service"
	// The guard's unit is enabled and not transient, so that a reboot does not end the watch.
	guardUnitPath = "/etc/systemd/system/" + guardUnit
	guardLinkPath = "/etc/systemd/system/multi-user.target.wants/" + guardUnit
	guardUnitText = `# Kedge has written this, and removes it once its restarted agent is known to work.
[Unit]
Description=Kedge's guard of a restarted agent
ConditionPathExists=%s
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=%s
Restart=on-failure
RestartSec=5
KillMode=mixed
TimeoutStopSec=30min

[Install]
WantedBy=multi-user.target
`
)

type systemd struct {
	host *host.Host
	unit string
}

// ownUnit is empty for a process that was started by hand, which is in the cgroup of sshd or the like.
func ownUnit(ctx context.Context, h *host.Host) string {
	if os.Getenv("INVOCATION_ID") == "" || !h.Exists(systemdRuns) {
		return ""
	}
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		own := systemd{host: h, unit: path.Base(strings.TrimSpace(line))}
		if path.Ext(own.unit) == ".service" && own.property(ctx, "MainPID") == strconv.Itoa(os.Getpid()) {
			return own.unit
		}
	}
	return ""
}

func (s systemd) systemctl(ctx context.Context, args ...string) error {
	_, err := run(ctx, s.host, append([]string{"systemctl"}, args...)...)
	return err
}

// property is empty if systemd does not answer.
func (s systemd) property(ctx context.Context, name string) string {
	value, _ := run(ctx, s.host, "systemctl", "show", "--value", "--property="+name, "--", s.unit)
	return value
}

func (s systemd) defines(name string) bool {
	dir := path.Dir(name)
	if !strings.Contains(dir+"/", "/systemd/system/") {
		return false
	}
	return path.Base(dir) == "system" && path.Base(name) == s.unit || path.Base(dir) == s.unit+".d"
}

func (s systemd) environmentFiles(ctx context.Context) (patterns []string) {
	for line := range strings.Lines(s.property(ctx, "EnvironmentFiles")) {
		pattern, _, _ := strings.Cut(line, " (ignore_errors=")
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (s systemd) AtRest(ctx context.Context) bool {
	return s.property(ctx, "ActiveState") == "inactive"
}

func (s systemd) LastWords(ctx context.Context) string {
	words, _ := run(ctx, s.host, "journalctl", "--quiet", "--output=cat", "--lines=8", "--unit="+s.unit) // there may be no journal
	return words
}

// Stop does not wait for as long as the unit allows: a guarded agent has no transaction to finish.
func (s systemd) Stop(ctx context.Context) error {
	err := s.systemctl(ctx, "stop", "--", s.unit)
	if err != nil {
		err = errors.Join(err, s.systemctl(ctx, "kill", "--signal=KILL", "--", s.unit))
	}
	return err
}

func (s systemd) Restart(ctx context.Context) error {
	if err := s.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	_ = s.systemctl(ctx, "reset-failed", "--", s.unit) // it fails for a unit that has no failure to forget
	return s.systemctl(ctx, "restart", "--no-block", "--", s.unit)
}

// launchGuard also has systemd read the agent's own definition again, which the coming restart needs.
func (s systemd) launchGuard(ctx context.Context, args []string) error {
	var quoted []string
	for _, arg := range args {
		quoted = append(quoted, strconv.Quote(strings.NewReplacer("%", "%%", "$", "$$").Replace(arg)))
	}
	text := fmt.Sprintf(guardUnitText, strings.ReplaceAll(args[0], "%", "%%"), strings.Join(quoted, " "))
	if err := s.host.WriteFile(guardUnitPath, []byte(text), host.Attrs{}); err != nil {
		return err
	}
	if err := s.systemctl(ctx, "enable", guardUnit); err != nil {
		return err
	}
	return s.systemctl(ctx, "restart", guardUnit)
}

func (s systemd) removeGuard(context.Context) error {
	if !s.host.Exists(guardUnitPath) {
		return nil
	}
	// After `systemctl disable` without a reload, systemd would say of every unit that it has changed on disk.
	return errors.Join(s.host.Remove(guardLinkPath), s.host.Remove(guardUnitPath))
}
