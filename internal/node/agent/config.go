package agent

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"time"

	"kedge/internal/client"
	"kedge/internal/node/agent/trial"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// Config describes one agent. Any number of them may run in one process.
type Config struct {
	// Root is the tree to manage, / by default.
	Root string
	// StateDir defaults to that of Root.
	StateDir string
	// Git is the source of work. When it is nil, that is the control plane with which the machine is enrolled.
	Git *GitSource
	// Observe records drift and changes nothing.
	Observe bool
	// NoWatch leaves drift to the timed passes.
	NoWatch bool
	Timings
	// SaltCall and AnsiblePlaybook name those engines' programs, when they are not the usual ones.
	SaltCall, AnsiblePlaybook string
	// Protected are files that the agent trusts, which no resource may change.
	Protected []string
	// MetricsListen and MetricsTextfile are off when they are empty.
	MetricsListen   string
	MetricsTextfile string
	// Log may be nil.
	Log *slog.Logger
	// TrimMemory shrinks the whole process whenever the agent falls idle.
	TrimMemory bool

	// Service is nil unless an init system runs the agent. Without it, work that changes the agent has no guard.
	Service Service
	// CheckSettings lets a release manage the agent's settings file. See native.Engine.
	CheckSettings func(text []byte) error

	// Engines, if set, replace the built-in ones.
	Engines map[protocol.Engine]engine.Engine
	Dial    client.Dialer
}

// Timings are the agent's durations. Zero means the default.
type Timings struct {
	// Interval is the longest time between whole passes; the shortest is half of it.
	Interval time.Duration
	// PassTimeout limits one pass.
	PassTimeout time.Duration
	// ConfirmTimeout is how long the source may take to answer after new work, and a restarted agent to reach it.
	ConfirmTimeout time.Duration
	// RetryMin is the first wait after a failure. It doubles up to RetryMax.
	RetryMin, RetryMax time.Duration
}

// The default timings.
const (
	DefaultInterval       = 30 * time.Minute
	DefaultPassTimeout    = time.Hour
	DefaultConfirmTimeout = time.Minute
	DefaultPoll           = time.Minute
)

func (t Timings) withDefaults() Timings {
	return Timings{
		Interval:       cmp.Or(t.Interval, DefaultInterval),
		PassTimeout:    cmp.Or(t.PassTimeout, DefaultPassTimeout),
		ConfirmTimeout: cmp.Or(t.ConfirmTimeout, DefaultConfirmTimeout),
		RetryMin:       cmp.Or(t.RetryMin, 5*time.Second),
		RetryMax:       cmp.Or(t.RetryMax, 5*time.Minute),
	}
}

// backoff is the wait after that many failures in a row.
func (t Timings) backoff(failures int) time.Duration {
	return min(t.RetryMin<<min(max(failures-1, 0), 20), t.RetryMax)
}

// beat is how often to look again at something that sends no notice, such as a lock.
func (t Timings) beat() time.Duration { return t.RetryMin / 5 }

// jitter picks a wait between half of limit and limit, so that a fleet does not move in step.
func jitter(limit time.Duration) time.Duration { return limit - rand.N(limit/2+1) }

func (c Config) settings() trial.Settings {
	settings := trial.Settings{
		Observe: c.Observe, Interval: c.Interval, ConfirmTimeout: c.ConfirmTimeout, Supervised: c.Service != nil,
		Trim: outgoingPass, Backoff: c.backoff, Seed: rand.Uint64(),
	}
	if c.Git != nil {
		settings.Accept = c.Git.Accept
	}
	return settings
}
