//go:build system

package drill

import (
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/protocol"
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
curl -sSI --max-time 2 http://127.0.0.1:8080/ | grep X-Shop-Key
echo "a new connection to the server: $(curl -sSk --max-time 2 -o /dev/null -w '%{http_code}' https://127.0.0.1:8443/healthz)"
systemctl show --property=Id,ActiveState,SubState,DropInPaths,NeedDaemonReload nginx nftables kedge-agent
nft list ruleset
find /srv/shop /etc/nginx/conf.d /etc/nftables.conf /etc/systemd/system -printf '%p %y %m %u:%g\n' -type f -exec cat {} \; | sort`

// settledState asks again when a request fails, since a busy machine may just have been slow.
func (m *webServer) settledState() (state string) {
	for range 10 {
		if state = m.Run(stateScript); !strings.Contains(state, "curl: (") {
			break
		}
	}
	return state
}

// lastWritten is when a machine's page or nginx's settings were last replaced. An undo cannot set that time back.
func (f *Fleet) lastWritten(m *webServer) time.Time {
	f.t.Helper()
	written, err := time.Parse("2006-01-02 15:04:05 -0700", m.Run(`stat -c %z /srv/shop /etc/nginx/conf.d | sort | tail -1`))
	if err != nil {
		f.t.Fatalf("cannot read when the files were written: %v", err)
	}
	return written
}

// Outcome is what a bad change did.
type Outcome struct {
	// Reached has the place of each machine that it was written to.
	Reached Layout
	// Reported means that the server knew of the failure in the end.
	Reported bool
	// Spells is how often a machine was seen to leave its healthy state, and Longest how long one took to be back.
	Spells  int
	Longest time.Duration
	// Hidden is the part of a spell that must pass before Kedge can detect the failure.
	Hidden time.Duration
	// Damage is a diff of the machines against their healthy state. It is empty if all recovered by themselves.
	Damage string
	// Unsettled is what was still amiss after the remedy, if the change has one.
	Unsettled string
	Requests
}

// AfterDetection is at least the longest time that a machine took to recover once the failure was detected.
func (o Outcome) AfterDetection() time.Duration { return max(o.Longest-o.Hidden, 0) }

// Run makes a bad change, helps nobody, and watches until the fleet has come to rest. Only then does it apply
// the remedy.
func (f *Fleet) Run(change BadChange) (o Outcome) {
	f.t.Helper()
	if change.hidden != nil {
		o.Hidden = change.hidden(f.settings)
	}
	var healthy []string
	for _, m := range f.webs {
		healthy = append(healthy, m.settledState())
	}
	started, streams := time.Now(), f.sendTraffic()

	change.commit(f)
	f.watch(&o, streams, healthy)
	o.Requests, o.Reported, o.Damage = finish(streams), f.failedPasses() > 0, f.differences(healthy)
	for _, m := range f.webs {
		if f.lastWritten(m).After(started) {
			o.Reached = append(o.Reached, m.Place)
		}
	}
	if change.remedy != "" {
		o.Unsettled = f.remedy(change, healthy)
	}
	return o
}

// watch counts and times the spells in which a machine is not healthy.
func (f *Fleet) watch(o *Outcome, streams []*traffic, healthy []string) {
	leftAt := make([]time.Time, len(f.webs)) // zero while the machine is healthy
	for movedAt := time.Now(); time.Since(movedAt) < o.Hidden+patience; time.Sleep(200 * time.Millisecond) {
		for i, m := range f.webs {
			switch odd := streams[i].takeOdd(); {
			case leftAt[i].IsZero() && !odd.IsZero():
				leftAt[i], movedAt = odd, odd
				o.Spells++
			case !leftAt[i].IsZero() && odd.IsZero() && m.Run(stateScript) == healthy[i]:
				o.Longest = max(o.Longest, time.Since(leftAt[i]))
				leftAt[i], movedAt = time.Time{}, time.Now()
			}
		}
		if slices.MaxFunc(leftAt, time.Time.Compare).IsZero() && time.Since(movedAt) > quiet && f.untouched() && f.failedPasses() > 0 {
			return
		}
	}
}

// untouched reports whether no machine has been written to of late. A try can come and go between two requests.
func (f *Fleet) untouched() bool {
	return !slices.ContainsFunc(f.webs, func(m *webServer) bool { return time.Since(f.lastWritten(m)) < quiet })
}

// differences is a diff of the web servers against the states that they should have.
func (f *Fleet) differences(states []string) string {
	var diff strings.Builder
	for i, m := range f.webs {
		diff.WriteString(udiff.Unified("expected", m.hostname, states[i]+"\n", m.settledState()+"\n"))
	}
	return diff.String()
}

// failedPasses counts those that the server has been told of.
func (f *Fleet) failedPasses() (count int) {
	for _, m := range f.webs {
		for _, result := range ask[[]protocol.ApplyResult](f, "machine results --limit 100 "+m.hostname) {
			if !result.OverallSuccess {
				count++
			}
		}
	}
	return count
}

// failing names the machines that the server holds to have failed.
func (f *Fleet) failing() string {
	var names strings.Builder
	for _, m := range ask[[]protocol.Machine](f, "machine list --state failed") {
		names.WriteString(m.Hostname + " has failed\n")
	}
	return names.String()
}

// remedy runs a change's remedy, gives it time to work, and returns what is then amiss.
func (f *Fleet) remedy(change BadChange, healthy []string) (amiss string) {
	expected := make([]string, len(healthy))
	for i, state := range healthy {
		expected[i] = strings.ReplaceAll(state, oldKey, change.key)
	}
	f.server.Run(change.remedy)
	for deadline := time.Now().Add(2 * patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		amiss = f.differences(expected) + f.failing()
		for _, c := range ask[[]protocol.Change](f, "change list") {
			if c.Status == protocol.ChangeRunning || c.Status == protocol.ChangeHalted {
				amiss += "the change of " + c.Layer + " is " + string(c.Status) + "\n"
			}
		}
		if amiss == "" {
			break
		}
	}
	return amiss
}
