package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func environmentSlug(e protocol.Environment) string { return e.Slug }

func ringSlug(r protocol.Ring) string { return r.Slug }

func environmentOption(help string) option {
	return option{flag: "env", field: "environment_slug", help: help, names: namesAt(protocol.PathEnvironments, environmentSlug)}
}

func ringOption(help string) option {
	return option{flag: "ring", field: "ring_slug", help: help, names: namesAt(protocol.PathRings, ringSlug)}
}

func nameOption() option { return option{flag: "name", field: "name", help: "its `NAME` for people"} }

func pauseOf(p protocol.Pause) terminal.Cell {
	return caution(when(p.ConfigPaused, because("paused", p.ConfigPauseReason)))
}

func environmentVerb() verb {
	type env = protocol.Environment
	n := noun[env]{
		word: "env", kind: "environment", path: protocol.PathEnvironments, key: "SLUG", sample: "prod", name: environmentSlug,
		columns: []column[env]{
			col("Slug", environmentSlug),
			col("Name", func(e env) string { return when(e.Name != e.Slug, e.Name) }),
			col("Order", func(e env) string { return strconv.Itoa(e.PromotionOrder) }),
			col("Approval", func(e env) string { return when(e.RequiresApproval, "required") }),
			col("Soak", func(e env) string { return setting(e.SoakSeconds, span(e.SoakSeconds)) }),
			col("Tolerates", func(e env) string {
				return setting(e.OfflineTolerancePct, fmt.Sprintf("%d%% offline", e.OfflineTolerancePct))
			}),
			col("Windows", func(e env) string { return spellWindows(e.MaintenanceWindows) }),
			styled("State", func(e env) terminal.Cell { return pauseOf(e.Pause) }),
			detail("Values", func(e env) string { return spellLayer(e.ConfigValues) }),
		},
	}
	settings := withValues(
		nameOption(),
		option{flag: "order", field: "promotion_order", help: "releases go to the lowest `N` first (default: after every other)", read: readNumber},
		option{flag: "requires-approval", field: "requires_approval", help: "rollouts wait for kedge rollout approve before they enter; =false ends that", toggle: true},
		option{flag: "soak", field: "soak_seconds", help: "it must stay healthy for this `DURATION` before a release goes on", read: readSeconds},
		option{flag: "offline-tolerance", field: "offline_tolerance_pct", help: "this `PERCENT` of its machines may be silent and left behind", read: readPercent},
		option{flag: "window", field: "maintenance_windows", help: "releases start only in this `WINDOW`: '[tue,sat] 22:00-02:00 [ZONE]', or none (repeatable)", read: readWindow},
	)
	return n.group("Manage environments: the tiers that a release goes through in turn", []string{"envs", "environment", "environments"},
		append([]verb{
			n.list("", searchOption("the slug")), n.create("--requires-approval", settings...),
			n.set("--soak 1h --window 'tue,sat 22:00-02:00 Europe/London' --set nginx.workers=8", settings...),
			n.show(), n.remove("Its values and gates go with it.").staged(),
		}, breakerVerbs(n, "", "environment_slug")...)...)
}

func ringVerb() verb {
	type ring = protocol.Ring
	n := noun[ring]{
		word: "ring", kind: "ring", path: protocol.PathRings, key: "SLUG", sample: "web", name: ringSlug,
		columns: []column[ring]{
			col("Slug", ringSlug),
			col("Name", func(r ring) string { return when(r.Name != r.Slug, r.Name) }),
			col("Ladder", func(r ring) string { return cmp.Or(when(r.Waves, waves), spellLadder(r.WaveLadder)) }),
			col("After", func(r ring) string { return commas(r.After...) }),
			col("Halts at", haltsAt),
			col("In flight", func(r ring) string { return setting(r.MaxInFlight, strconv.Itoa(r.MaxInFlight)) }),
			col("Settle", func(r ring) string { return setting(r.MinSettleSeconds, span(r.MinSettleSeconds)) }),
			col("Stall", func(r ring) string { return setting(r.StallTimeoutSeconds, span(r.StallTimeoutSeconds)) }),
			col("On failure", func(r ring) string { return string(r.OnFailure) }),
			styled("State", func(r ring) terminal.Cell { return pauseOf(r.Pause) }),
			detail("Values", func(r ring) string { return spellLayer(r.ConfigValues) }),
		},
	}
	settings := withValues(
		nameOption(),
		option{flag: "ladder", field: "wave_ladder", help: "waves, which open on results, or timed `STEPS` of AFTER:PERCENT (default 0s:1,5m:10,30m:50,2h:100)", read: readLadder},
		option{
			flag: "after", field: "after", help: "releases and changes enter it once these `RINGS` have applied them; '' for none",
			read: readWords, names: namesAt(protocol.PathRings, ringSlug),
		},
		option{flag: "halt-count", field: "failure_count_threshold", help: "it halts when `N` machines fail; 0 never halts (default 10)", read: readNumber},
		option{flag: "halt-percent", field: "failure_pct_threshold", help: "it also halts when this `PERCENT` fail (default 50, or off with --halt-count)", read: readPercent},
		option{flag: "max-in-flight", field: "max_in_flight", help: "only `N` machines change at once; 0 for no cap", read: readNumber},
		option{flag: "min-settle", field: "min_settle_seconds", help: "a machine keeps its slot for this `DURATION` after it succeeds", read: readSeconds},
		option{flag: "stall-timeout", field: "stall_timeout_seconds", help: "it halts when a slot's holder has no success for this `DURATION`", read: readSeconds},
		option{
			flag: "on-failure", field: "on_failure", help: "the `ACTION` of a machine whose new release fails: revert (the default) or hold",
			names: oneOf(protocol.OnFailureRevert, protocol.OnFailureHold),
		},
	)
	return n.group("Manage rings: groups of machines that open and halt on their own", []string{"rings"},
		append([]verb{
			n.list("", searchOption("the slug")), n.create("--ladder waves --after db", settings...),
			n.set("--max-in-flight 1 --min-settle 30s --on-failure hold", settings...), n.show(), n.remove("Its values and ladder go with it.").staged(),
		}, breakerVerbs(n, "", "ring_slug")...)...)
}

func haltsAt(r protocol.Ring) string {
	if r.FailureCountThreshold == 0 {
		return "never"
	}
	return fmt.Sprintf("%d failed", r.FailureCountThreshold) + setting(r.FailurePctThreshold, fmt.Sprintf(" or %d%%", r.FailurePctThreshold))
}

// waves is the ladder that follows results.
const waves = "waves"

func readLadder(_ *call, before any, text string) (any, error) {
	if text == waves {
		return elsewhere{field: "waves", value: true}, nil
	}
	ladder, _ := before.([]protocol.WaveStep)
	for _, step := range splitWords(text) {
		after, pct, found := strings.Cut(step, ":")
		if !found {
			return nil, fmt.Errorf("%q is not a step such as 5m:10, which opens 10%% after 5 minutes; or give just the word waves", step)
		}
		seconds, secondsErr := parseSeconds(after)
		percent, percentErr := parsePercent(pct)
		if err := cmp.Or(secondsErr, percentErr); err != nil {
			return nil, err
		}
		ladder = append(ladder, protocol.WaveStep{AfterSeconds: seconds, Pct: percent})
	}
	return append([]protocol.WaveStep{}, ladder...), nil
}

func spellLadder(ladder []protocol.WaveStep) string {
	steps := make([]string, len(ladder))
	for i, step := range ladder {
		steps[i] = fmt.Sprintf("%s:%d%%", span(step.AfterSeconds), step.Pct)
	}
	return strings.Join(steps, ",")
}

// readWindow leaves it to the server to judge the days, the times and the zone.
func readWindow(_ *call, before any, text string) (any, error) {
	if text == "none" {
		return []protocol.Window{}, nil
	}
	windows, _ := before.([]protocol.Window)
	words := splitWords(text)
	for i, word := range words {
		if start, end, found := strings.Cut(word, "-"); found && strings.Contains(start, ":") && len(words) <= i+2 {
			return append(windows, protocol.Window{Days: expandDays(words[:i]), Start: start, End: end, Timezone: strings.Join(words[i+1:], "")}), nil
		}
	}
	return nil, fmt.Errorf("%q is not a window such as 22:00-02:00 or 'tue,sat 22:00-02:00 Europe/London'", text)
}

// expandDays spells out each range, such as mon-fri or fri-mon.
func expandDays(words []string) []string {
	week := []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
	find := func(name string) int {
		return slices.IndexFunc(week, func(day string) bool { return name == day || name == day[:3] })
	}
	days := []string{}
	for _, word := range words {
		from, to, _ := strings.Cut(strings.ToLower(word), "-")
		first, last := find(from), find(to)
		if first < 0 || last < 0 {
			days = append(days, word)
			continue
		}
		for i := range (last-first+len(week))%len(week) + 1 {
			days = append(days, week[(first+i)%len(week)][:3])
		}
	}
	return days
}

func spellWindows(windows []protocol.Window) string {
	texts := make([]string, len(windows))
	for i, w := range windows {
		texts[i] = strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", strings.Join(w.Days, ","), w.Start, w.End, cmp.Or(w.Timezone, "UTC")))
	}
	return strings.Join(texts, "; ")
}
