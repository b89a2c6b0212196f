//go:build system

package drill

import (
	"time"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

// Outage is what the server's absence did to the rollout of a good release.
type Outage struct {
	// Undone means that staging served the old release again while the server was away.
	Undone bool
	// Failures counts the failed passes that the machines reported.
	Failures int
	// Completion is the time from the server's return until the rollout was complete.
	Completion time.Duration
	// Serving counts the machines that serve the new release in the end.
	Serving int
	Requests
}

// RunOutage kills the server while staging has a good release on trial, and starts it again after a while.
// The rollout must then complete.
func (f *Fleet) RunOutage(down time.Duration) (o Outage) {
	f.t.Helper()
	const serves = `test "$(curl -sS --max-time 2 http://127.0.0.1:8080/)" = "$1"`
	staging, production := f.sendTraffic(f.staging), f.sendTraffic(f.production)
	f.deploy(newVersion, shop(newVersion).with("File[nginx-tuning]", dropIn("nginx", "LimitNOFILE=4096")))
	f.staging.Await(serves, newVersion)
	f.server.Run(`systemctl kill --signal=KILL kedge-server`)

	time.Sleep(down)
	o.Undone = f.staging.Try(serves, oldVersion).Code == 0
	f.startServer()
	back := time.Now()
	f.awaitCompletion(3 * time.Minute)
	o.Completion, o.Requests = time.Since(back), finish(staging, production)

	for hostname, m := range map[string]*testbed.Machine{"staging": f.staging, "production": f.production} {
		if m.Try(serves, newVersion).Code == 0 {
			o.Serving++
		}
		for _, result := range ask[[]protocol.ApplyResult](f, "machine results --limit 100 "+hostname) {
			if !result.OverallSuccess {
				o.Failures++
			}
		}
	}
	return o
}
