#!/bin/sh
# Restarts @SERVICE@ if it is running, and never starts it. It does not wait: the agent may be what is
# upgrading this package, and it stops only once that transaction has finished.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart --no-block @SERVICE@.service
elif command -v rc-service >/dev/null; then
	setsid rc-service --ifstarted @SERVICE@ restart </dev/null >/dev/null 2>&1 &
fi
exit 0
