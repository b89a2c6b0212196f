package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kedge/internal/node/host"
)

// runSystemctl works on files alone, so it never reaches a running systemd. It gives no --root, which
// systemctl would hand on to a chkconfig that rejects it.
func runSystemctl(ctx context.Context, h *host.Host, command, unit string) (host.Output, error) {
	return h.Run(ctx, host.Command{Args: []string{"systemctl", "--no-reload", command, "--", unit}, Env: []string{"SYSTEMD_OFFLINE=1"}})
}

// askSystemctl goes by the word, since the exit status is 0 for several states that are not "enabled".
func askSystemctl(ctx context.Context, h *host.Host, unit string) (enablement, error) {
	output, err := runSystemctl(ctx, h, "is-enabled", unit)
	switch word := strings.TrimSpace(string(output.Stdout)); word {
	case "":
	case "not-found":
		return "", errNoService
	case "enabled-runtime", "linked", "linked-runtime":
		return disabled, nil
	default:
		return enablement(word), nil
	}
	if _, exited := errors.AsType[*host.ExitError](err); exited && strings.Contains(output.Tail(), "No such file") {
		return "", errNoService
	}
	return "", fmt.Errorf("cannot tell whether it is enabled: %w", err)
}
