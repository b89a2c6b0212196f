package service

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/godbus/dbus/v5"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

var jobMethods = map[verb]string{start: "StartUnit", stop: "StopUnit", restart: "RestartUnit", reload: "ReloadOrRestartUnit"}

// errRefused is that of a unit which only others may start or stop.
var errRefused = errors.New("it has RefuseManualStop or RefuseManualStart")

func (s *systemd) perform(ctx context.Context, service string, do verb) error {
	u, err := s.unit(ctx, service)
	if err == nil {
		err = s.act(ctx, u, do)
	}
	if err == nil {
		err = s.finishParts(ctx, u.ID, do)
	}
	return err
}

// act runs one job on one unit.
func (s *systemd) act(ctx context.Context, u unit, do verb) error {
	ran, method := path.Join(ranDir, u.ID), jobMethods[do]
	if do != stop {
		// This lifts the limit on starts, which the crashes of a broken version may have used up.
		// It fails for a unit that is not loaded, which has no count either.
		_ = s.bus.call(ctx, "ResetFailedUnit", u.ID)
		if err := s.host.Remove(ran); err != nil {
			return err
		}
	}
	// Some versions hold RefuseManualStop against whatever might have become a restart.
	var reloads bool
	if do == reload && u.phase() == running && s.bus.property(ctx, u.Path, unitInterface, "CanReload", &reloads) == nil && reloads {
		method = "ReloadUnit"
	}
	end, err := s.bus.runJob(ctx, method, u)
	refusal, _ := errors.AsType[dbus.Error](err)
	switch {
	case strings.HasSuffix(refusal.Name, ".OnlyByDependency"):
		return errRefused
	case err != nil:
		return err
	case end.result != "done":
		return fmt.Errorf("its job ended with the result %q", end.result)
	case do == stop:
	case end.announced["Result"].Value() == "exec-condition":
		return resource.Skip("its ExecCondition is not met")
	case end.announced["ConditionResult"].Value() == false && end.announced["ActiveState"].Value() == "inactive":
		return unmet(s.conditions(ctx, u))
	case s.isOneOff(ctx, u):
		return s.host.WriteFile(ran, nil, host.Attrs{})
	}
	return nil
}

func unmet(conditions []string) resource.Skip {
	return resource.Skip("its condition is not met: " + strings.Join(conditions, ", "))
}

// conditions lists those that failed, as in a unit file, or all if systemd has forgotten the unit since.
func (s *systemd) conditions(ctx context.Context, u unit) []string {
	var conditions []struct {
		Name            string
		Trigger, Negate bool
		Parameter       string
		Result          int32
	}
	_ = s.bus.property(ctx, u.Path, unitInterface, "Conditions", &conditions) // they only word a reason
	var all, failed []string
	for _, c := range conditions {
		text := c.Name + "="
		if c.Trigger {
			text += "|"
		}
		if c.Negate {
			text += "!"
		}
		if all = append(all, text+c.Parameter); c.Result < 0 {
			failed = append(failed, text+c.Parameter)
		}
	}
	if len(failed) > 0 {
		return failed
	}
	return all
}

// wasSkipped reports whether a condition kept a unit down when it was last to start.
func (s *systemd) wasSkipped(ctx context.Context, u unit) bool {
	var tested uint64
	var met bool
	_ = s.bus.property(ctx, u.Path, unitInterface, "ConditionTimestampMonotonic", &tested)
	return tested != 0 && s.bus.property(ctx, u.Path, unitInterface, "ConditionResult", &met) == nil && !met ||
		s.serviceText(ctx, u, "Result") == "exec-condition"
}

func (s *systemd) obstacle(ctx context.Context, service string) string {
	u, err := s.unit(ctx, service)
	if err != nil {
		return ""
	}
	conditions := s.conditions(ctx, u)
	if len(conditions) == 0 {
		return ""
	}
	// An old systemd-analyze does not know the verb, and fails in other words.
	output, _ := s.host.Run(ctx, host.Command{Args: append([]string{"systemd-analyze", "condition", "--"}, conditions...)})
	if !strings.Contains(string(output.Stderr), "Conditions failed") {
		return ""
	}
	return string(unmet(conditions))
}
