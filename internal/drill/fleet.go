//go:build system

// Package drill makes bad changes to a small fleet of booted machines, and measures the harm from outside
// Kedge. The system tests and bench/drills run the same drills.
package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

// The defaults that the manual promises.
const (
	probation             = 10 * time.Second
	defaultConfirmTimeout = time.Minute
)

// Settings are where a fleet departs from Kedge's defaults.
type Settings struct {
	// ConfirmTimeout is the agents' --confirm-timeout, or 0 to leave it unset.
	ConfirmTimeout time.Duration
}

// wholeTrial is how long an agent waits before it gives up on reaching the server: probation comes first.
func (s Settings) wholeTrial() time.Duration {
	return probation + cmp.Or(s.ConfirmTimeout, defaultConfirmTimeout)
}

// Place is where a web server sits.
type Place struct{ Environment, Ring string }

// Layout has the place of each web server, sorted by environment in promotion order and then by ring.
type Layout []Place

var (
	stagingAPI, stagingWeb, productionWeb = Place{"staging", "api"}, Place{"staging", "web"}, Place{"production", "web"}

	// Pair is enough for a release, which its ring's ladder gives to all of staging.
	Pair = Layout{stagingWeb, productionWeb}
	// wide has a machine for each way in which an edit could go too far.
	wide = Layout{stagingAPI, stagingWeb, stagingWeb, productionWeb}
)

// webServer is an enrolled machine.
type webServer struct {
	*testbed.Machine
	Place
	hostname string
}

// Fleet is a server and web servers, each on a machine of its own. A fleet is good for one drill.
type Fleet struct {
	t        testbed.T
	settings Settings
	server   *testbed.Machine
	webs     []*webServer
}

// Start returns a fleet whose web servers all serve the old release.
func Start(t testbed.T, settings Settings, layout Layout) *Fleet {
	t.Helper()
	f := &Fleet{t: t, settings: settings, server: testbed.Debian(t)}
	f.server.Install("./cmd/kedge-server")
	f.server.Write("/etc/systemd/system/kedge-server.service",
		"[Service]\nExecStart=/usr/local/bin/kedge-server serve --data /srv/data --repo /srv/fleet\n")
	f.server.Run(`git init -q /srv/fleet`)
	f.startServer()
	f.server.Run(`kedge login https://127.0.0.1:8443 --ca /srv/data/ca.pem --token-file /srv/data/admin.token
		kedge env create staging; kedge env create production
		echo "$1" | kedge secret set shop_key
		kedge account set --set shop.requests=1000 --set shop.key=none
		kedge ring create api --ladder 0s:100
		kedge ring create web --ladder 0s:100 --set 'shop.key={{ secrets.shop_key }}'`, oldKey)
	for _, place := range layout {
		f.enroll(place)
	}
	f.deploy(oldVersion, shop(oldVersion))
	f.awaitCompletion(3 * time.Minute)
	return f
}

func (f *Fleet) startServer() {
	f.server.Run(`systemctl start kedge-server`)
	f.server.Await(`curl -sf --cacert /srv/data/ca.pem https://127.0.0.1:8443/healthz`)
}

func (f *Fleet) enroll(place Place) {
	m := &webServer{testbed.Debian(f.t), place, fmt.Sprintf("%s-%s-%d", place.Environment, place.Ring, len(f.webs))}
	m.InstallAgentUnit()
	if timeout := f.settings.ConfirmTimeout; timeout != 0 {
		m.Write("/etc/systemd/system/kedge-agent.service.d/drill.conf", "[Service]\nEnvironment=KEDGE_CONFIRM_TIMEOUT="+timeout.String()+"\n")
	}
	m.Forward("8443", func() (net.Conn, error) { return f.server.DialContext(context.Background(), "tcp", "127.0.0.1:8443") })
	token := ask[protocol.EnrollmentToken](f, "token enroll create --ring "+place.Ring+" --env "+place.Environment)
	m.Run(`kedge enroll --server https://127.0.0.1:8443 --token "$1" --hostname "$2" && systemctl enable --now kedge-agent`, token.Token, m.hostname)
	f.webs = append(f.webs, m)
}

// ask runs an operator's command.
func ask[T any](f *Fleet, command string) (answer T) {
	f.t.Helper()
	printed := f.server.Run("kedge " + command + " --json")
	if err := json.Unmarshal([]byte(printed), &answer); err != nil {
		f.t.Fatalf("kedge %s printed %s: %v", command, printed, err)
	}
	return answer
}

func (f *Fleet) deploy(version string, r release) {
	f.t.Helper()
	f.server.Write("/srv/fleet/datum.yaml", r.yaml())
	f.server.Run(`cd /srv/fleet; git add .; git -c user.name=Drill -c user.email=drill@example.com commit -qm "$1"; git tag "$1"
		kedge deploy "$1" --no-wait`, version)
}

func (f *Fleet) awaitCompletion(patience time.Duration) {
	f.t.Helper()
	if result := f.server.Try(`kedge rollout watch --timeout "$1"`, patience.String()); result.Code != 0 {
		f.t.Fatalf("the rollout did not complete: %s\n%s", result, f.Logs())
	}
}

// Logs is what the agents and the server have said, for finding out why a drill went as it did.
func (f *Fleet) Logs() string {
	const journal = `journalctl --no-hostname --output=short-precise --unit='kedge*' --unit=nginx`
	logs := []string{"server:", f.server.Try(`kedge rollout status; kedge change list`).Stdout}
	for _, m := range f.webs {
		logs = append(logs, m.hostname+":", m.Run(journal), f.server.Try(`kedge machine why "$1"; kedge machine results "$1"`, m.hostname).Stdout)
	}
	return strings.Join(logs, "\n")
}
