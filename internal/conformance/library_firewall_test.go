//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

// neighbour gives the machine a second network namespace, from which .2, .3 and ::2 reach it at .1 and ::1. It
// also starts an echo server on the ports that the tests probe, and on those of $also.
const neighbour = `
ip netns add peer; ip link add near type veth peer name far netns peer
ip addr add 192.0.2.1/24 dev near; ip addr add 2001:db8::1/64 dev near nodad; ip link set near up
ip -n peer addr add 192.0.2.2/24 dev far; ip -n peer addr add 192.0.2.3/24 dev far; ip -n peer addr add 2001:db8::2/64 dev far nodad
ip -n peer link set far up
cat >/tmp/echo.py <<'EOF'
import socket, sys, threading
def echo(c):
    while data := c.recv(9): c.send(data)
def serve(s):
    while True: threading.Thread(target=echo, args=s.accept()[:1]).start()
for port in 80, 5432, 8005, 9999, *map(int, sys.argv[1:]):
    threading.Thread(target=serve, args=[socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)]).start()
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("", 5353)); open("/tmp/echoing", "w")
while True: udp.sendto(*udp.recvfrom(9))
EOF
systemd-run --unit=echo python3 /tmp/echo.py $also; eventually test -e /tmp/echoing`

// probeFunctions connect from an address of the neighbour to a port. The kernel completes a handshake
// by itself, so the short wait of `dropped` is enough under any load.
const probeFunctions = eventuallyFunction + `
probe() { nsenter --net=/run/netns/peer python3 -ISc 'import _socket as s, sys
wait, source, port, *udp = sys.argv[1:]
six = ":" in source
c = s.socket(s.AF_INET6 if six else s.AF_INET, s.SOCK_DGRAM if udp else s.SOCK_STREAM); c.settimeout(float(wait)); c.bind((source, 0))
try: c.connect(("2001:db8::1" if six else "192.0.2.1", int(port)))
except TimeoutError: print("dropped")
else: c.settimeout(60); c.send(b"x"); c.recv(9); print("open")' "$@"; }
open() { same "$(probe 60 "$@")" open; }
dropped() { same "$(probe 0.1 "$@")" dropped; }
`

func TestLibraryFirewall(t *testing.T) {
	firewall := func(params string) []document { return []document{use("Firewall[main]", params)} }
	conformModules(t, moduleCase{
		name: "firewall", functions: probeFunctions,
		setup:   `also=22` + neighbour + `; apt-get -qy install nftables; nft add table inet theirs`,
		present: firewall(`allow: {http: 80, nobody: {port: 5432, from: []}}`),
		holds: `dropped 192.0.2.2 9999; dropped 192.0.2.2 5432; dropped 2001:db8::2 9999; open 192.0.2.2 22; open 192.0.2.2 80; open 2001:db8::2 80
			nft list table inet theirs`,
		drifts: map[string]string{
			"stopped": `systemctl stop kedge-firewall`,
			"edited":  `sed -i 's/policy drop/policy accept/' /etc/kedge-firewall.nft; systemctl reload kedge-firewall`,
		},
		changed: firewall(`ssh: false, allow: {db: {port: 5432, from: [192.0.2.2, "2001:db8::/64"]}, apps: 8000-8010, dns: {port: 5353, protocol: udp}}`),
		holdsChanged: `dropped 192.0.2.2 80; dropped 192.0.2.2 22; dropped 192.0.2.3 5432
			open 192.0.2.2 5432; open 2001:db8::2 5432; open 192.0.2.3 8005; open 192.0.2.3 5353 udp`,
		more: func(n *node) {
			n.sh(probeFunctions + `nft flush ruleset; not nft delete table inet kedge; dropped 192.0.2.2 9999; nft add table inet theirs`)

			// A connection outlives the rule that let it in, and two layers each open a port.
			n.sh(probeFunctions + `mkfifo /tmp/go
				nsenter --net=/run/netns/peer bash -c 'exec 3<>/dev/tcp/192.0.2.1/8005; touch /tmp/connected; read </tmp/go; echo on >&3; head -1 <&3' >/tmp/heard 2>&1 &
				eventually test -e /tmp/connected`)
			n.Write(fleetDir+"/db/layer.yaml", "type: Layer\nname: db\n---\n"+use("Firewall[main]", "allow: {db: 5432}").yaml)
			n.apply(firewall("allow: {http: 80}")...).succeeded()
			n.sh(probeFunctions + `echo >/tmp/go; eventually grep -x on /tmp/heard; dropped 192.0.2.2 8005; open 192.0.2.3 80; open 192.0.2.3 5432
				rm -r ` + fleetDir + `/db`)

			n.apply(firewall("allow: {http: 80000}")...).has("Firewall[main]/File[rules]", "update failed", "80000")
			n.sh(probeFunctions + `open 192.0.2.3 80; dropped 192.0.2.2 9999`)
		},
		gone: `not nft list table inet kedge; open 192.0.2.2 9999; nft list table inet theirs`,
	})
}

func TestLibraryFirewallFollowsSshdAndOutlivesABoot(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Library)
	n.policy = pruneAll
	n.addModules("firewall", "sshd")
	withSSH(n)
	firewall := use("Firewall[main]", "")
	const reaches = probeFunctions + `reaches() { eventually sh -c "ss -ltn | grep ':$1 '"; open 192.0.2.2 $1; }
		`
	n.sh(`echo 'Port 2200' >>/etc/ssh/sshd_config; systemctl restart ssh`)
	n.apply(firewall).succeeded()
	n.sh(reaches + neighbour + `; dropped 192.0.2.2 22; reaches 2200
		sed -i '$d' /etc/ssh/sshd_config; systemctl restart ssh; reaches 22`)
	n.apply(firewall, use("Sshd[main]", "settings: {Port: 2201}, lockoutCheck: false")).succeeded()
	n.sh(reaches + `reaches 2201`)
	n.apply(firewall).succeeded()
	n.sh(reaches + `reaches 22`)

	// The distribution's own unit flushes all rules as it starts. A soft reboot stops and starts every unit.
	n.sh(`systemctl enable nftables; ip link del near; ip netns del peer; rm /tmp/echoing`)
	n.Try(`systemctl soft-reboot`) // which may end the shell too
	n.Await(`[ "$(systemctl show -P SoftRebootsCount)" = 1 ] && systemctl is-active multi-user.target nftables ssh | grep -cx active | grep -x 3`)
	n.sh(reaches + neighbour + `; dropped 192.0.2.2 9999; reaches 22`)
}
