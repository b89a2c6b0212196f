//go:build system

package e2e_test

import (
	"encoding/json"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

const siteFleet = `datum: v1alpha1
type: Fleet
name: shop
---
datum: v1alpha1
type: Layer
name: web
---
datum: v1alpha1
type: Package
name: nginx-light
---
datum: v1alpha1
type: File
name: site
requires: ["Package[nginx-light]"]
desired:
  path: /etc/nginx/conf.d/shop.conf
  mode: "0644"
  content: |
    server { listen 8080; return 200 "{{ values.greeting }} from {{ host }}"; }
---
datum: v1alpha1
type: Service
name: nginx
reloadOn: ["File[site]"]
desired: {state: running, enabled: true}
`

// api calls the server with curl: api PATH [CURL ARGUMENTS].
const api = `#!/bin/sh
path=$1; shift
exec curl -sS --fail-with-body --cacert /srv/data/ca.pem -H "Authorization: Bearer $(cat /srv/data/admin.token)" "https://127.0.0.1:8443/api/$path" "$@"
`

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func TestAPushedTagInstallsConfiguresAndStartsAService(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Install("./cmd/kedge-server")
	m.Write("/usr/local/bin/api", api)
	m.InstallAgentUnit()
	m.Run(`git init -q --bare /srv/fleet.git
		systemd-run -q --unit kedge-server "$(command -v kedge-server)" serve --data /srv/data --repo /srv/fleet.git --tag-poll 1s`)
	m.Await(`curl -sf --cacert /srv/data/ca.pem https://127.0.0.1:8443/healthz`)
	m.Run(`api config/environments/ -d '{"slug": "prod", "config_values": {"greeting": "hello"}}'
		api config/rings/ -d '{"slug": "web", "wave_ladder": [{"after_seconds": 0, "pct": 100}]}'
		api config/account -X PATCH -d '{"track_config_tags": true}'`)
	token := decode[protocol.EnrollmentToken](t, m.Run(`api provisioning/enrollment-tokens/ -d '{"environment_slug": "prod", "ring_slug": "web"}'`))
	m.Run(`kedge enroll --server "$1" --token "$2" --hostname web-1 && systemctl start kedge-agent`, token.ServerURL, token.Token)
	if m.Try(`command -v nginx`).Code == 0 {
		t.Fatal("nginx was there from the start")
	}

	m.Write("/root/fleet/datum.yaml", siteFleet)
	m.Run(`cd /root/fleet && git init -q && git add . && git -c user.name=Kedge -c user.email=kedge@example.com commit -qm "Serve the shop"
		git tag v1.0.0 && git push -q /srv/fleet.git v1.0.0`)
	m.Await(`api config/rollouts/v1.0.0 | grep -q '"status":"completed"'`)
	if answer := m.Run(`curl -sS http://127.0.0.1:8080/`); answer != "hello from web-1" {
		t.Errorf("the service answers %q", answer)
	}

	const evidence = `stat -c '%i %z' /etc/nginx/conf.d/shop.conf /var/lib/dpkg/status; pgrep nginx`
	before := m.Run(evidence)
	m.Run(`api provisioning/machines/web-1/config-reapply -X POST`)
	m.Await(`api provisioning/machines/web-1/apply-results | grep -q '"applied_generation":1'`)
	results := decode[[]protocol.ApplyResult](t, m.Run(`api config/rollouts/v1.0.0/apply-results`))
	if first, second := results[len(results)-1], results[0]; first.Outcome != protocol.OutcomeChanged || second.Outcome != protocol.OutcomeConverged {
		t.Errorf("the passes were %s and then %s: %+v", first.Outcome, second.Outcome, second.StateResults)
	}
	if after := m.Run(evidence); after != before {
		t.Errorf("the second pass changed the machine from\n%s\nto\n%s", before, after)
	}
}
