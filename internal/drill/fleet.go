//go:build system

// Package drill makes bad changes to a small fleet of booted machines, and measures the harm from outside
// Kedge. The system tests and bench/drills run the same drills.
package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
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

// Fleet is a server and two web servers, one in staging and one in production, each on a machine of its own.
// A fleet is good for one drill.
type Fleet struct {
	t                           testbed.T
	settings                    Settings
	server, staging, production *testbed.Machine
}

// Start returns a fleet whose web servers both serve the old release.
func Start(t testbed.T, settings Settings) *Fleet {
	t.Helper()
	f := &Fleet{t: t, settings: settings, server: testbed.Debian(t)}
	f.server.Install("./cmd/kedge-server")
	f.server.Write("/etc/systemd/system/kedge-server.service",
		"[Service]\nExecStart=/usr/local/bin/kedge-server serve --data /srv/data --repo /srv/fleet\n")
	f.server.Run(`git init -q /srv/fleet`)
	f.startServer()
	f.server.Run(`kedge login https://127.0.0.1:8443 --ca /srv/data/ca.pem --token-file /srv/data/admin.token
		kedge env create staging; kedge env create production; kedge ring create web --ladder 0s:100`)
	f.staging, f.production = f.enroll("staging"), f.enroll("production")
	f.deploy(oldVersion, shop(oldVersion))
	f.awaitCompletion(2 * time.Minute)
	return f
}

func (f *Fleet) startServer() {
	f.server.Run(`systemctl start kedge-server`)
	f.server.Await(`curl -sf --cacert /srv/data/ca.pem https://127.0.0.1:8443/healthz`)
}

// enroll boots a machine that is named after its environment.
func (f *Fleet) enroll(environment string) *testbed.Machine {
	m := testbed.Debian(f.t)
	m.InstallAgentUnit()
	if timeout := f.settings.ConfirmTimeout; timeout != 0 {
		m.Write("/etc/systemd/system/kedge-agent.service.d/drill.conf", "[Service]\nEnvironment=KEDGE_CONFIRM_TIMEOUT="+timeout.String()+"\n")
	}
	m.Forward("8443", func() (net.Conn, error) { return f.server.DialContext(context.Background(), "tcp", "127.0.0.1:8443") })
	token := ask[protocol.EnrollmentToken](f, "token enroll create --ring web --env "+environment)
	m.Run(`kedge enroll --server https://127.0.0.1:8443 --token "$1" --hostname "$2" && systemctl enable --now kedge-agent`, token.Token, environment)
	return m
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
	return "staging:\n" + f.staging.Run(journal) + "\n\nproduction:\n" + f.production.Run(journal) +
		"\n\nserver:\n" + f.server.Try(`kedge rollout status; kedge machine why staging; kedge machine results staging`).Stdout
}
