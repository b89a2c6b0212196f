//go:build system

package drill

import "time"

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
// The rollout must then complete. The layout is Pair.
func (f *Fleet) RunOutage(down time.Duration) (o Outage) {
	f.t.Helper()
	const serves = `test "$(curl -sS --max-time 2 http://127.0.0.1:8080/)" = "$1"`
	staging, streams := f.webs[0], f.sendTraffic()
	f.deploy(newVersion, shop(newVersion).with("File[nginx-tuning]", dropIn("nginx", "LimitNOFILE=4096")))
	staging.Await(serves, newVersion)
	f.server.Run(`systemctl kill --signal=KILL kedge-server`)

	time.Sleep(down)
	o.Undone = staging.Try(serves, oldVersion).Code == 0
	f.startServer()
	back := time.Now()
	f.awaitCompletion(3 * time.Minute)
	o.Completion, o.Requests = time.Since(back), finish(streams)

	for _, m := range f.webs {
		if m.Try(serves, newVersion).Code == 0 {
			o.Serving++
		}
	}
	o.Failures = f.failedPasses()
	return o
}
