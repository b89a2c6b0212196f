package agent

import (
	"maps"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A resource is in a fight once its repairs have cost fightCost, with no calm spell between them.
	// That is ten plain repairs, or three that restart something.
	fightCost   = 10
	restartCost = 4
	calmSpell   = 10 * time.Minute
	// fightPasses is how many whole passes in a row may repair a resource before that is a fight too.
	fightPasses = 3
	// A resource that is touched all the time is looked at this often, after a burst.
	looksPerSecond = 5
	lookBurst      = 30
)

// drift decides when to look at a resource and when to repair it, and turns what passes find into records.
type drift struct {
	timings Timings
	hints   map[string]hint
	units   map[string]*history
}

// history is what is known of one resource that has been hinted at or has drifted.
type history struct {
	looks *rate.Limiter
	// open is the record of a drift that is not over, and since is its start if that is known.
	open  *finding
	since time.Time
	// handled means that somebody stopped or started the service, so it waits for a whole pass.
	handled bool

	cost       int
	passes     int
	damped     int // repairs that were held back
	failures   int
	heldUntil  time.Time
	lastRepair time.Time
}

func newDrift(timings Timings) *drift {
	d := &drift{timings: timings}
	d.reset()
	return d
}

// reset forgets all but the open records, so that other work does not record the same drift again.
func (d *drift) reset() {
	old := d.units
	d.hints, d.units = map[string]hint{}, map[string]*history{}
	for ref, was := range old {
		if was.open != nil {
			h := d.of(ref)
			h.open, h.since = was.open, was.since
		}
	}
}

func (d *drift) of(ref string) *history {
	if d.units[ref] == nil {
		d.units[ref] = &history{looks: rate.NewLimiter(looksPerSecond, lookBurst)}
	}
	return d.units[ref]
}

func (d *drift) hint(hints map[string]hint) {
	for ref, h := range hints {
		unit := d.of(ref)
		if h.service != serviceQuiet {
			unit.handled = h.service == serviceHandled
		}
		if unit.looks.TokensAt(h.due) < 1 {
			h.due = h.due.Add(time.Second / looksPerSecond)
		}
		d.hints[ref] = h.after(d.hints[ref])
	}
}

// recheck asks for a look with no event behind it.
func (d *drift) recheck(ref string, at time.Time) { d.hints[ref] = hint{due: at}.after(d.hints[ref]) }

// forgetQuiet drops the histories that say nothing. It makes new maps, as a map never shrinks.
func (d *drift) forgetQuiet(now time.Time) {
	units := map[string]*history{}
	for ref, h := range d.units {
		if h.open != nil || h.handled || h.passes > 0 || h.failures > 0 || !h.calm(now) || h.looks.TokensAt(now) < lookBurst-2 {
			units[ref] = h
		}
	}
	d.units, d.hints = units, maps.Collect(maps.All(d.hints))
}

func (d *drift) pending() bool { return len(d.hints) > 0 }

func (d *drift) nextDue() time.Time {
	var next time.Time
	for _, h := range d.hints {
		if next.IsZero() || h.due.Before(next) {
			next = h.due
		}
	}
	return next
}

// postpone makes every hint wait until at.
func (d *drift) postpone(at time.Time) {
	for ref, h := range d.hints {
		h.due = at
		d.hints[ref] = h
	}
}

// due returns the resources to repair now or, if there are none, those only to look at.
func (d *drift) due(now time.Time) (refs []string, onlyLook bool) {
	var repairs, looks []string
	for ref, h := range d.hints {
		switch unit := d.of(ref); {
		case h.due.After(now):
		case unit.handled || now.Before(unit.heldUntil):
			looks = append(looks, ref)
		default:
			repairs = append(repairs, ref)
		}
	}
	if len(repairs) > 0 {
		return repairs, false
	}
	return looks, true
}

// handledServices must not be started by the repair of something else.
func (d *drift) handledServices() map[string]string {
	leave := map[string]string{}
	for ref, unit := range d.units {
		if unit.handled {
			leave[ref] = "somebody stopped or started it"
		}
	}
	return leave
}

func (d *drift) fights(now time.Time) int {
	count := 0
	for _, unit := range d.units {
		if unit.fighting() && (unit.passes >= fightPasses || !unit.calm(now)) {
			count++
		}
	}
	return count
}

func (h *history) fighting() bool { return h.cost >= fightCost || h.passes >= fightPasses }

func (h *history) calm(now time.Time) bool {
	return now.Sub(h.lastRepair) > calmSpell && now.Sub(h.heldUntil) > calmSpell
}
