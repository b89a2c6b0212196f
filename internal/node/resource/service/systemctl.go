package service

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"kedge/internal/node/host"
)

// systemctl enables units, with or without a running systemd. Unlike D-Bus, it knows SysV scripts too.
type systemctl struct{ host *host.Host }

func bootsSystemd(h *host.Host) bool {
	program, _ := h.Resolve("/sbin/init")
	return path.Base(program) == "systemd"
}

// unitName completes a name as systemctl does.
func unitName(service string) string {
	switch path.Ext(service) {
	case ".service", ".socket", ".timer", ".path", ".target", ".mount", ".automount", ".swap", ".slice":
		return service
	}
	return service + ".service"
}

func (systemctl) name() string { return "systemd" }

// run works on files alone, so it never reaches a running systemd.
func (s systemctl) run(ctx context.Context, command, unit string) (host.Output, error) {
	return s.host.Run(ctx, host.Command{
		Args: []string{"systemctl", "--root=/", command, "--", unit},
		Env:  []string{"SYSTEMD_OFFLINE=1"},
	})
}

// unitFile finds the file or link that defines a unit, if it is in one of the usual places.
func (s systemctl) unitFile(name string) (string, host.Info) {
	for _, dir := range []string{"/etc/systemd/system/", "/usr/lib/systemd/system/", "/lib/systemd/system/"} {
		if info, _ := s.host.Lstat(dir + name); info.Exists() {
			return dir + name, info
		}
	}
	return "", host.Info{}
}

// ownName sees through an alias, which can be neither enabled nor disabled.
func (s systemctl) ownName(service string) string {
	name := unitName(service)
	if _, info := s.unitFile(name); path.Ext(info.Target) == path.Ext(name) && !strings.Contains(name, "@") {
		return path.Base(info.Target)
	}
	return name
}

func (s systemctl) enablement(ctx context.Context, service string) (enablement, error) {
	// The exit status is 0 for several states that are not "enabled". Only the word tells.
	output, err := s.run(ctx, "is-enabled", s.ownName(service))
	if word := strings.TrimSpace(string(output.Stdout)); word != "" {
		return s.interpret(service, word)
	}
	if _, exited := errors.AsType[*host.ExitError](err); exited && strings.Contains(output.Tail(), "No such file") {
		return "", errNoService
	}
	return "", fmt.Errorf("cannot tell whether it is enabled: %w", err)
}

func (s systemctl) interpret(service, word string) (enablement, error) {
	switch word {
	case "not-found":
		return "", errNoService
	case "enabled-runtime", "linked", "linked-runtime":
		return disabled, nil
	case "masked-runtime":
		return masked, nil
	case "indirect":
		// That is also the word for a disabled unit to which somebody has given an alias.
		file, _ := s.unitFile(s.ownName(service))
		if text, _ := s.host.ReadFile(file); strings.Contains(string(text), "\nWantedBy=") {
			return disabled, nil
		}
	}
	return enablement(word), nil
}

func (s systemctl) setEnabled(ctx context.Context, service string, on bool) error {
	command := "disable"
	if on {
		command = "enable"
	}
	if _, err := s.run(ctx, command, s.ownName(service)); err != nil {
		return fmt.Errorf("cannot %s %s: %w", command, service, err)
	}
	return nil
}
