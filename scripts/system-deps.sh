#!/bin/sh
# Installs what `go test -tags system ./...` needs on Debian. It starts no service, and does nothing
# when everything is there. Run it as root.
set -eu

packages='
ansible-core
chromium
curl
debootstrap
debian-archive-keyring
git
iproute2
jq
openssh-client
postgresql
python3-configobj
python3-jinja2
python3-jsonpatch
python3-jsonschema
python3-netifaces
python3-oauthlib
python3-requests
python3-serial
python3-yaml
skopeo
systemd-container
util-linux
'

missing=
for package in $packages; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || ! command -v docker-registry >/dev/null || exit 0

# Maintainer scripts ask policy-rc.d before they start a service. The machine's own is put back afterwards.
policy=/usr/sbin/policy-rc.d
trap 'rm -f $policy; [ ! -e $policy.saved ] || mv $policy.saved $policy' EXIT
trap 'exit 1' HUP INT TERM
[ ! -e $policy ] || [ -e $policy.saved ] || mv $policy $policy.saved
printf '#!/bin/sh\nexit 101\n' >$policy
chmod 755 $policy

# An unrelated source that is down must not stop this; the install fails if one that matters is.
apt-get -q update || true
# shellcheck disable=SC2086 # one word for each package
DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 install --no-install-recommends $missing

# Installing this one would enable a service that listens on every address, so only its program is taken.
command -v docker-registry >/dev/null || (
	dir=$(mktemp -d)
	trap 'rm -rf "$dir"' EXIT
	cd "$dir"
	apt-get -q download docker-registry
	dpkg-deb --extract docker-registry_*.deb .
	install usr/bin/docker-registry /usr/local/bin/
)
