package software

import (
	"bytes"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	servicePolicy = "/usr/sbin/policy-rc.d"
	savedPolicy   = servicePolicy + ".before-kedge"
	// offlinePolicy refuses only inside Kedge's own transaction, so one that a crash leaves in an image does no harm.
	offlinePolicy = `#!/bin/sh
[ "$SYSTEMD_OFFLINE" != 1 ] || exit 101
[ ! -x ` + savedPolicy + ` ] || exec ` + savedPolicy + ` "$@"
`
)

// forbidServices keeps maintainer scripts from starting services, by the hook that Debian has for it.
func forbidServices(h *host.Host) (allow func(), err error) {
	if current, err := h.ReadFile(servicePolicy); err == nil && !bytes.Equal(current, []byte(offlinePolicy)) {
		if err := h.Rename(servicePolicy, savedPolicy); err != nil {
			return nil, err
		}
	}
	allow = func() { // the next transaction clears what this could not
		if h.Exists(savedPolicy) {
			_ = h.Rename(savedPolicy, servicePolicy)
		} else {
			_ = h.Remove(servicePolicy)
		}
	}
	if err := h.WriteFile(servicePolicy, []byte(offlinePolicy), host.Attrs{Mode: new(manifest.Mode(0o755))}); err != nil {
		allow()
		return nil, err
	}
	return allow, nil
}
