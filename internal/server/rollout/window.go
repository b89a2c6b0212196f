package rollout

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A server in a bare container has no zone files.

	"kedge/internal/protocol"
)

const (
	day = 24 * time.Hour
	// horizon bounds a search through the calendar.
	horizon = 400 * day
)

// schedule is an environment's maintenance windows. It is open while the wall clock in a window's zone is
// inside that window, so a change of daylight saving can shorten one, lengthen it, or open it twice.
type schedule struct {
	always  bool
	windows []window
}

type window struct {
	days       [7]bool
	start, end time.Duration // from midnight
	zone       *time.Location
}

// parseSchedule returns a schedule that never opens along with any error.
func parseSchedule(windows []protocol.Window) (schedule, error) {
	s := schedule{always: len(windows) == 0}
	for i, spec := range windows {
		w, err := parseWindow(spec)
		if err != nil {
			return schedule{}, fmt.Errorf("maintenance_windows[%d]: %w", i, err)
		}
		s.windows = append(s.windows, w)
	}
	return s, nil
}

func parseWindow(spec protocol.Window) (w window, err error) {
	if w.start, err = parseTimeOfDay(spec.Start); err != nil {
		return w, err
	}
	if w.end, err = parseTimeOfDay(spec.End); err != nil {
		return w, err
	}
	if w.start == day {
		return w, errors.New("a window cannot start at 24:00: use 00:00 of the next day")
	}
	// "Local" would mean something else on each replica.
	if w.zone, err = time.LoadLocation(spec.Timezone); err != nil || w.zone == time.Local {
		return w, fmt.Errorf("%q is not a time zone such as Europe/London", spec.Timezone)
	}
	for weekday := range w.days {
		w.days[weekday] = len(spec.Days) == 0
	}
	for _, name := range spec.Days {
		weekday, ok := parseWeekday(name)
		if !ok {
			return w, fmt.Errorf("%q is not a day such as mon or monday", name)
		}
		w.days[weekday] = true
	}
	return w, nil
}

func parseTimeOfDay(text string) (time.Duration, error) {
	if text == "24:00" {
		return day, nil
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a time of day such as 22:30", text)
	}
	return sinceMidnight(t), nil
}

func parseWeekday(name string) (time.Weekday, bool) {
	for weekday := time.Sunday; weekday <= time.Saturday; weekday++ {
		if full := weekday.String(); strings.EqualFold(name, full) || strings.EqualFold(name, full[:3]) {
			return weekday, true
		}
	}
	return 0, false
}

// sinceMidnight reads the wall clock.
func sinceMidnight(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(t.Nanosecond())
}

// at reports whether the schedule is open, and the next moment at which that may change: zero for never.
func (s schedule) at(now time.Time) (open bool, edge time.Time) {
	open = s.always
	for _, w := range s.windows {
		local := now.In(w.zone)
		wall, today := sinceMidnight(local), local.Weekday()
		if w.start < w.end {
			open = open || w.days[today] && w.start <= wall && wall < w.end
		} else {
			open = open || w.days[today] && w.start <= wall || w.days[(today+6)%7] && wall < w.end
		}
		for _, boundary := range [...]time.Duration{w.start, w.end} {
			if boundary <= wall {
				boundary += day
			}
			edge = sooner(edge, now.Add(boundary-wall))
		}
		if _, shift := local.ZoneBounds(); shift.After(now) {
			edge = sooner(edge, shift.In(now.Location()))
		}
	}
	return open, edge
}

// openBetween is how much of a span lies inside the windows.
func (s schedule) openBetween(from, to time.Time) (total time.Duration) {
	for from.Before(to) {
		open, edge := s.at(from)
		edge = sooner(edge, to)
		if open {
			total += edge.Sub(from)
		}
		from = edge
	}
	return total
}

// afterOpen is when the windows will have been open for a further while; for a while of 0, when they are
// next open. If that is out of sight it returns the horizon, and false.
func (s schedule) afterOpen(from time.Time, while time.Duration) (time.Time, bool) {
	limit := from.Add(horizon)
	for from.Before(limit) {
		open, edge := s.at(from)
		edge = sooner(edge, limit)
		if open {
			if while <= edge.Sub(from) {
				return from.Add(max(while, 0)), true
			}
			while -= edge.Sub(from)
		}
		from = edge
	}
	return limit, false
}

// inWindow is schedule.at, without the calendar if the last Advance has the answer.
func (e *environment) inWindow(now time.Time) (open bool, edge time.Time) {
	if !now.Before(e.checked) && now.Before(e.edge) {
		return e.open, e.edge
	}
	return e.schedule.at(now)
}

// nextWindow names the next window in a sentence.
func (e *environment) nextWindow(now time.Time) string {
	if at, ok := e.schedule.afterOpen(now, 0); ok {
		return fmt.Sprintf("the next maintenance window of %s, at %s", e.Slug, clock(at))
	}
	return fmt.Sprintf("a maintenance window of %s, and none is coming", e.Slug)
}

// checkWindows notices the windows that have opened or closed.
func (f *Fleet) checkWindows(now time.Time) {
	for _, env := range f.order {
		if env.checked.IsZero() || reached(env.edge, now) {
			wasOpen := env.open
			env.checked = now
			if env.open, env.edge = env.schedule.at(now); env.open != wasOpen {
				f.touchAll()
			}
		}
	}
}
