//go:build system

package testbed

// DebDir is the offline apt repository of every image.
const DebDir = "/opt/debs"

// RPMDir is the offline dnf repository of the RHEL image.
const RPMDir = "/opt/rpms"

const indexDebs = `(cd ` + DebDir + ` && apt-ftparchive packages . >Packages && apt-ftparchive release . >../Release && mv ../Release .) && apt-get -q update`

// baseImage has no init system. Unlike the others, its recipe runs outside, with the root as $1.
var baseImage = &Image{Name: "base", Recipe: `
mirror=${KEDGE_DEBIAN_MIRROR:-http://deb.debian.org/debian}
mkdir -p "$1/etc/dpkg/dpkg.cfg.d"
printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/doc/*' 'path-exclude=/usr/share/locale/*' >"$1/etc/dpkg/dpkg.cfg.d/testbed"
debootstrap --variant=minbase --include=apt-utils,procps trixie "$1" "$mirror"
cd "$1"
mkdir -p opt/online/lists/partial opt/online/cache/archives/partial .` + DebDir + `
mv etc/apt/sources.list opt/online/
mv var/lib/apt/lists/*_* opt/online/lists/
rm var/cache/apt/archives/*.deb
echo 'deb [trusted=yes] file:` + DebDir + ` ./' >etc/apt/sources.list.d/testbed.list
printf '%s\n' 'Acquire::Languages "none";' 'Acquire::Check-Valid-Until "false";' 'Acquire::Check-Date "false";' >etc/apt/apt.conf.d/testbed
echo testbed >etc/hostname
echo '127.0.0.1 localhost testbed' >etc/hosts
`}

// DebianImage is Debian 13 with systemd, D-Bus, git and curl.
var DebianImage = &Image{Name: "debian", Parent: baseImage, Systemd: true, Recipe: `
add systemd systemd-sysv dbus git curl
offer nginx-light cron sudo openssh-server acl attr nftables gpg gpg-agent libnss-systemd
systemctl mask console-getty.service getty-static.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer
: >/etc/machine-id
`}

// LibraryImage is DebianImage with Python and ip, and with the packages of the standard library's modules on offer.
var LibraryImage = &Image{Name: "library", Parent: DebianImage, Systemd: true, Recipe: `
add python3 iproute2
offer haproxy postgresql redis-server prometheus-node-exporter chrony logrotate locales tzdata kmod
offer systemd-timesyncd
`}

// RHELImage is DebianImage with the real dnf and rpm, under the name of a Red Hat derivative.
var RHELImage = &Image{Name: "rhel", Parent: DebianImage, Systemd: true, Recipe: `
add dnf dnf-plugins-core rpm createrepo-c gpg gpg-agent
find /usr/lib/python3*/*/dnf-plugins -maxdepth 1 -name '*.py' ! -name versionlock.py -delete
rm /etc/os-release
printf '%s\n' 'ID="rocky"' 'ID_LIKE="rhel centos fedora"' 'VERSION_ID="9.5"' >/etc/os-release
mkdir -p /etc/yum.repos.d /etc/dnf/vars /etc/rpm ` + RPMDir + `
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros.testbed
rpm --initdb
echo 9 >/etc/dnf/vars/releasever
printf '%s\n' '[testbed]' 'name=testbed' 'baseurl=file://` + RPMDir + `' 'gpgcheck=0' >/etc/yum.repos.d/testbed.repo
createrepo_c ` + RPMDir + `
`}

// OpenRCImage has OpenRC for services and only BusyBox for accounts, under the name of Alpine. It has no apk.
// Debian's build of BusyBox leaves the account tools out, so they are compiled from its source package.
var OpenRCImage = &Image{Name: "openrc", Parent: baseImage, Recipe: `
sed -n 's/^deb /deb-src /p' /opt/online/sources.list | tee -a /opt/online/sources.list
add openrc gcc make libc6-dev bzip2
mkdir /tmp/busybox && cd /tmp/busybox
online source --download-only busybox
tar -xf busybox_*.orig.tar.bz2 --strip-components=1
make -s allnoconfig
for option in BUSYBOX SHOW_USAGE LFS LONG_OPTS ADDUSER ADDGROUP DELUSER DELGROUP PASSWD CHPASSWD USE_BB_CRYPT USE_BB_CRYPT_SHA \
	FEATURE_SHADOWPASSWDS FEATURE_CHECK_NAMES FEATURE_ADDUSER_TO_GROUP FEATURE_DEL_USER_FROM_GROUP; do
	sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" .config
done
sed -i '/^CONFIG_.*_ID=0$/d' .config
yes '' | make -s oldconfig
make -s -j"$(nproc)" EXTRA_CFLAGS=-w
install busybox /usr/bin/
rm -r /tmp/busybox /etc/os-release
for tool in useradd usermod userdel groupadd groupmod groupdel gpasswd chage passwd chpasswd; do rm -f /usr/bin/$tool /usr/sbin/$tool; done
for tool in adduser addgroup deluser delgroup passwd chpasswd; do ln -s /usr/bin/busybox /usr/sbin/$tool; done
printf '%s\n' 'ID=alpine' 'VERSION_ID=3.21.0' >/etc/os-release
`}
