#!/bin/sh
# dpkg and rpm also run this for an upgrade. State and keys always stay.
case $1 in upgrade | failed-upgrade | 1) exit 0 ;; esac
if [ -d /run/systemd/system ]; then
	systemctl disable --now --no-block @SERVICE@.service
elif command -v rc-service >/dev/null; then
	rc-update del @SERVICE@ default 2>/dev/null
	rc-service --ifstarted @SERVICE@ stop
fi
exit 0
