//go:build system

package drill

import (
	"slices"
	"time"
)

// BadChange is a mistake that an operator can make.
type BadChange struct {
	Name, Description string
	// Layout is the fleet that it needs, and Canaries the places of the machines that it is meant to reach there.
	Layout, Canaries Layout
	// commit makes the mistake. It must change the page or nginx's settings, by which a drill sees where it has been.
	commit func(*Fleet)
	// hidden is how long the harm lasts, at the least, before Kedge can know of it. Nil means no time at all.
	hidden func(Settings) time.Duration
	// remedy is the one command that must end the matter, and key the shop's key from then on. A release has neither.
	remedy, key string
}

// BadChanges lists the drills.
var BadChanges = slices.Concat(badReleases(), badEdits)

var badEdits = []BadChange{{
	Name: "value", Description: "a value of the account has a word for a number",
	Layout: wide, Canaries: Layout{stagingAPI, stagingWeb},
	commit: editing(`kedge account set --set shop.requests=many`),
	remedy: `kedge change undo`, key: oldKey,
}, {
	Name: "secret", Description: "a secret that one ring uses is pasted with its quotes",
	Layout: wide, Canaries: Layout{stagingWeb},
	commit: editing(`echo '"` + newKey + `"' | kedge secret set shop_key`),
	remedy: `echo ` + newKey + ` | kedge secret set shop_key`, key: newKey,
}}

func badReleases() []BadChange {
	changes := []BadChange{{
		Name: "edit", Description: "an edit moves the site to a wrong port",
		commit: releasing("File[nginx-site]", site(8008)),
		hidden: func(Settings) time.Duration { return 5 * time.Second }, // the Check's timeout
	}, {
		Name: "drop-in", Description: "a new drop-in keeps the service from starting",
		commit: releasing("File[nginx-tuning]", dropIn("nginx", "User=nobody")),
	}, {
		Name: "crash-loop", Description: "the service dies 4 s after each start",
		commit: releasing("File[nginx-tuning]", dropIn("nginx", "Restart=always\nExecStartPost=/bin/sh -c '(sleep 4; kill -KILL ${MAINPID}) &'")),
		hidden: func(Settings) time.Duration { return 4 * time.Second },
	}, {
		Name: "exec", Description: "an Exec makes its `creates` path and then fails",
		commit: releasing("Exec[migrate]", "desired: {command: 'mkdir /var/lib/shop && exit 1', creates: /var/lib/shop}"),
	}, {
		Name: "firewall", Description: "nftables drops new connections to the server",
		commit: releasing("File[firewall]", firewall("tcp dport 8443 ct state new drop")),
		hidden: Settings.wholeTrial,
	}, {
		Name: "agent", Description: "a drop-in makes the agent crash",
		commit: releasing("File[agent-tuning]", dropIn("kedge-agent", "ExecStart=\nExecStart=/usr/bin/kedge agent --intreval 5m")),
		hidden: Settings.wholeTrial,
	}}
	for i := range changes {
		changes[i].Layout, changes[i].Canaries = Pair, Layout{stagingWeb}
	}
	return changes
}

func editing(command string) func(*Fleet) { return func(f *Fleet) { f.server.Run(command) } }

// releasing rolls out a new release that differs in its page and in one more resource.
func releasing(ref, document string) func(*Fleet) {
	return func(f *Fleet) { f.deploy(newVersion, shop(newVersion).with(ref, document)) }
}
