//go:build system

package drill

import (
	"time"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

const (
	// quiet outlasts the agent's longest wait before it tries failed work again.
	quiet = 13 * time.Second
	// patience is how long a drill waits for what should take a few seconds.
	patience = time.Minute
)

// stateScript prints all that a bad change may spoil, as other programs than Kedge see it.
const stateScript = `exec 2>&1; set +e
echo "page: $(curl -sS --max-time 2 http://127.0.0.1:8080/)"
echo "a new connection to the server: $(curl -sSk --max-time 2 -o /dev/null -w '%{http_code}' https://127.0.0.1:8443/healthz)"
systemctl show --property=Id,ActiveState,SubState,DropInPaths,NeedDaemonReload nginx nftables kedge-agent
nft list ruleset
find /srv/shop /etc/nginx/conf.d /etc/nftables.conf /etc/systemd/system -printf '%p %y %m %u:%g\n' -type f -exec cat {} \; | sort`

// pageWritten is when a machine's page was last replaced. An undo cannot set that time back.
func (f *Fleet) pageWritten(m *testbed.Machine) time.Time {
	f.t.Helper()
	written, err := time.Parse("2006-01-02 15:04:05 -0700", m.Run(`stat -c %z /srv/shop`))
	if err != nil {
		f.t.Fatalf("cannot read the time of the page: %v", err)
	}
	return written
}

// Outcome is what a bad change did.
type Outcome struct {
	ReachedStaging, ReachedProduction bool
	// Reported means that the server knew of the failure in the end.
	Reported bool
	// Spells is how often staging was seen to leave the old release, and Longest how long it took to be back.
	Spells  int
	Longest time.Duration
	// Hidden is the part of a spell that must pass before Kedge can detect the failure.
	Hidden time.Duration
	// Damage is a diff of staging against the old release. It is empty if staging recovered.
	Damage string
	Requests
}

// AfterDetection is at least the longest time that staging took to recover once the failure was detected.
func (o Outcome) AfterDetection() time.Duration { return max(o.Longest-o.Hidden, 0) }

// Run makes a bad change, helps nobody, and watches until the fleet has come to rest.
func (f *Fleet) Run(change BadChange) (o Outcome) {
	f.t.Helper()
	if change.hidden != nil {
		o.Hidden = change.hidden(f.settings)
	}
	healthy := f.staging.Run(stateScript)
	started := time.Now()
	staging, production := f.sendTraffic(f.staging), f.sendTraffic(f.production)

	change.commit(f)
	var leftAt time.Time // zero while staging is on the old release
	for movedAt := time.Now(); time.Since(movedAt) < o.Hidden+patience; time.Sleep(200 * time.Millisecond) {
		odd := staging.takeOdd()
		switch {
		case leftAt.IsZero() && !odd.IsZero():
			leftAt, movedAt = odd, odd
			o.Spells++
		case !leftAt.IsZero() && odd.IsZero() && f.staging.Run(stateScript) == healthy:
			o.Longest = max(o.Longest, time.Since(leftAt))
			leftAt, movedAt = time.Time{}, time.Now()
		}
		// A try can come and go between two requests.
		if leftAt.IsZero() && time.Since(movedAt) > quiet && time.Since(f.pageWritten(f.staging)) > quiet && f.stagingFailed() {
			break
		}
	}

	o.Requests, o.Reported = finish(staging, production), f.stagingFailed()
	o.ReachedStaging, o.ReachedProduction = f.pageWritten(f.staging).After(started), f.pageWritten(f.production).After(started)
	o.Damage = udiff.Unified("before", "after", healthy+"\n", f.staging.Run(stateScript)+"\n")
	return o
}

func (f *Fleet) stagingFailed() bool {
	return ask[protocol.Machine](f, "machine show staging").HostState == protocol.HostFailed
}
