#!/bin/sh
set -e
if id kedge >/dev/null 2>&1; then
	exit 0
elif command -v useradd >/dev/null; then
	useradd --system --user-group --home-dir /var/lib/kedge-server --no-create-home --shell /sbin/nologin kedge
else
	addgroup -S kedge
	adduser -S -D -H -G kedge -h /var/lib/kedge-server -s /sbin/nologin kedge
fi
