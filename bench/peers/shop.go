//go:build system

package main

import (
	"fmt"
	"log"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/fleet"
	"kedge/internal/testbed"
	"kedge/internal/testbed/shop"
)

// shopSize names the one workload that is not generated.
var shopSize = size{name: "shop"}

const shopHost = "web1"

var shopImage = &testbed.Image{Name: "shop-peers", Parent: shop.Image, Systemd: true, Recipe: addPuppet + `
add puppet-module-puppetlabs-stdlib puppet-module-puppetlabs-inifile puppet-module-puppetlabs-augeas-core
`}

// shopState describes a web machine without the help of either tool. It leaves out what differs between any two machines,
// SysV's links, which systemd ignores here, the numbers of accounts, and the layout of the two files
// that each tool edits in its own way.
const shopState = `
find /etc /opt/shop /home \( -name machine-id -o -name 'rc?.d' -o -path /etc/puppet -o -regex '/etc/\(passwd\|group\|g?shadow\|sub[ug]id\)-?' \) -prune -o -printf '%p %y %#m %u %g %l\n' \
	-type f ! -name vendor.json ! -name journald.conf ! -name ld.so.cache -exec sha256sum {} + | sort
python3 -m json.tool --sort-keys /etc/vendor.json
grep '^[^#]' /etc/systemd/journald.conf | tr -d ' '
for user in $(cut -d: -f1 /etc/passwd | sort); do echo $(getent passwd $user | cut -d: -f1,7) $(id -Gn $user); done
dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n'
systemctl list-units --type=service --state=running --plain --no-legend | cut -d' ' -f1 | grep -v '^systemd-'
nft list ruleset | grep -v loaded-; sshd -T; locale -a
curl -fsS --cacert ` + shop.SecretsDir + `/shop_tls --connect-to ::127.0.0.1: https://` + shop.Domain + `/healthz`

// shopFingerprint moves with any change to a file or a service.
const shopFingerprint = `find /etc /opt/shop /home /var/lib/dpkg/status /usr/lib/locale -printf '%p %i %C@\n' | sort
systemctl show --property=InvocationID --property=ExecReload --state=running '*.service' | sort`

// compareShop has Kedge and Puppet each build the shop's web machine, and times their quiet passes once both machines are alike.
func compareShop(runs int) {
	var t testbed.Session
	defer t.Close()
	log.Print("starting the shop's web machine twice; the first run builds its image")
	s := shop.New(&t)
	desired, err := s.Repository().Resolve(fleet.Target{
		Host: shopHost, Facts: map[string]any{"os_id": "debian", "os_version": "13"},
		Secret: func(name string) (string, error) { return s.Secrets[name], nil },
	})
	if err != nil {
		t.Fatalf("cannot resolve %s: %v", shopHost, err)
	}
	policy, err := translate(desired)
	if err != nil {
		t.Fatalf("cannot write %s for Puppet: %v", shopHost, err)
	}

	tools := []tool{{name: kedge.name, command: []string{"kedge", "apply", "--repo", shop.Repo, "--state", testbed.DiskDir + "/state"}}, puppet}
	benches := map[string]bench{}
	var states []string
	for _, tool := range tools {
		b := bench{t: &t, machine: s.Boot(shopImage, shopHost)}
		b.machine.Install("./bench/peers/stopwatch")
		b.machine.Write(sourceDir+"/Puppet/"+puppet.policy, policy)
		b.machine.Run(`mkdir -p "$@"`, parents(desired)...) // which spares Puppet a resource for each
		b.machine.Write("/etc/vendor.json", `{"log": {"level": "debug"}, "telemetry": true, "theirs": 1}`+"\n")
		// Puppet enables a service after starting it, and systemd can lose a running unit's state when it gains an alias.
		b.machine.Run("systemctl enable ssh")
		first := b.time(tool)
		state := b.machine.Try(shopState)
		if state.Code != 0 {
			t.Fatalf("%s did not converge: %s\n%s", tool.name, state.Stderr, first.output)
		}
		benches[tool.name], states = b, append(states, state.Stdout)
	}
	if states[0] != states[1] {
		t.Fatalf("the machines differ:\n%s", udiff.Unified(tools[0].name, tools[1].name, states[0], states[1]))
	}

	quietPass := func(tool tool) sample { return benches[tool.name].quietPass(tool, shopFingerprint) }
	interleave(tools, 1, quietPass) // warms the caches
	label := fmt.Sprintf("quiet pass, the shop's web machine (%d resources)", len(desired.Resources))
	printTable(benches[puppet.name].machine, tools, []string{row(label, interleave(tools, runs, quietPass), milliseconds, "ms")})
}
