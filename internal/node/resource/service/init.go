package service

import (
	"context"
	"errors"
)

var errNoService = errors.New("there is no such service")

// initSystem decides what starts at boot. It need not be running.
type initSystem interface {
	name() string
	// resolve sees through an alias.
	resolve(service string) (own string, exists bool)
	enablement(ctx context.Context, service string) (enablement, error)
	// companions are the enabled ones of the services that are enabled and disabled along with this one.
	companions(service string) []string
	setEnabled(ctx context.Context, service string, on bool, spare func(companion string) bool) error
	// links lists those that make a service start at boot, and target is where they lead.
	links(service string) (links []string, target string)
}

// manager is an init system that runs this machine. It is safe for concurrent use.
type manager interface {
	status(ctx context.Context, service string) (status, error)
	// caveat says why a status or a verb means less than it seems to, if it does.
	caveat(ctx context.Context, service string, now status, next verb) string
	// obstacle says why the init system would skip a start, if that can be known without trying.
	obstacle(ctx context.Context, service string) string
	// started lists the running services of those that a timer, a path or a socket starts.
	started(ctx context.Context, service string) []string
	// tied lists the services that have a tie to this one, whether they run or not.
	tied(ctx context.Context, service string, kind tie) []string
	// running lists all services that are up, or on their way up.
	running(ctx context.Context) ([]string, error)
	// await gives the init system time to finish with services that it moves by itself.
	await(ctx context.Context, services []string)
	// refresh reads the definitions of services again if they changed, or if suspect says that they may have.
	refresh(ctx context.Context, services []string, suspect bool) error
	// perform returns when the init system is done. A service that cannot reload is restarted.
	// The error is a resource.Skip if the init system chose not to start it.
	perform(ctx context.Context, service string, do verb) error
	// holdsKedge reports whether stopping the service would end this process.
	holdsKedge(ctx context.Context, service string) bool
	// queue is perform for a caller that will not live to see the end.
	queue(ctx context.Context, service string, do verb) error
	// own names the service that this process runs in.
	own(ctx context.Context) (string, error)
	// forget drops the record of a service's failure, or of its one run, where the init system keeps that.
	forget(ctx context.Context, service string)
	// incarnation is a text that changes whenever the service is started anew.
	incarnation(ctx context.Context, service string) (string, error)
	// lastWords is the end of what the service has logged since the Unix time, if the init system keeps that.
	lastWords(ctx context.Context, service string, since int64) string
	close()
}

// enablement is whether a service starts at boot. Any other value is the init system's word for a
// service that leaves no choice, such as "static".
type enablement string

const (
	enabled  enablement = "enabled"
	disabled enablement = "disabled"
	masked   enablement = "masked"
	// partly has some links, but not all that it asks for. orphaned has links, and is not installed.
	partly   enablement = "partly enabled"
	orphaned enablement = "removed, but still enabled"
	// What a generator makes is enabled, or not, by the generator's source.
	generatedOn  enablement = "generated as enabled"
	generatedOff enablement = "generated as disabled"
)

// startsAtBoot reports whether a service exists, and anything has it started.
func (e enablement) startsAtBoot() bool { return e == enabled || e == partly || e == generatedOn }

type verb string

const (
	start   verb = "start"
	stop    verb = "stop"
	restart verb = "restart"
	reload  verb = "reload"
)

type status struct {
	phase  phase
	masked bool
	// hollow means that the service counts as running and has no process that could die.
	hollow bool
	// part says what makes it partial.
	part string
	// orphan is the process of a crashed service that has outlived its supervisor, or 0.
	orphan int
}

func (s status) String() string {
	if s.phase == partial {
		return string(partial) + " (" + s.part + ")"
	}
	if s.orphan != 0 {
		return "running without its supervisor"
	}
	return string(s.phase)
}

type phase string

const (
	running  phase = "running"
	starting phase = "starting"
	stopping phase = "stopping"
	// respawning is a service that died, and that the init system is about to start again.
	respawning phase = "crashing"
	stopped    phase = "stopped"
	crashed    phase = "crashed"
	// partial is a service that consists of others, of which some are not as it is.
	partial phase = "partly running"
	// finished is a one-off job that has succeeded since boot.
	finished phase = "finished"
)

// atRest reports whether nothing of the service runs, or is about to.
func (p phase) atRest() bool { return p == stopped || p == crashed || p == finished }
