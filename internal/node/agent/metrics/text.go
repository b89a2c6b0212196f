package metrics

import (
	"cmp"
	"fmt"
	"time"

	"kedge/internal/protocol"
)

// Text is the metrics in Prometheus's text format.
func (r *Registry) Text() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, total := r.values, 0
	for _, n := range v.Resources {
		total += n
	}
	mode := "enforce"
	if v.Observing {
		mode = "observe"
	}
	var p page
	labelled(&p, "datum_host_state", "gauge", "1 for the state that the host is in.", "state",
		protocol.HostStates, map[protocol.HostState]int{cmp.Or(v.HostState, protocol.HostUnknown): 1})
	labelled(&p, "datum_resources", "gauge", "Resources in each state.", "state", []protocol.UnitState{
		protocol.UnitConverged, protocol.UnitDrifted, protocol.UnitFailed, protocol.UnitBlocked, protocol.UnitSkipped,
	}, v.Resources)
	p.gauge("datum_resources_total", "Resources that the host manages.", total)
	labelled(&p, "datum_mode", "gauge", "1 for the agent's mode.", "mode", []string{"enforce", "observe"}, map[string]int{mode: 1})
	p.flag("datum_reboot_required", "1 when the host awaits a reboot.", v.RebootRequired)
	labelled(&p, "datum_passes_total", "counter", "Whole passes by outcome.", "outcome", []protocol.Outcome{
		protocol.OutcomeConverged, protocol.OutcomeChanged, protocol.OutcomeDrifted, protocol.OutcomeFailed,
	}, r.passes)
	p.gauge("datum_pass_duration_seconds", "How long the last whole pass took.", r.duration.Seconds())
	p.gauge("datum_pass_consecutive_failures", "Passes that failed in a row; a revert does not end the run.", v.Failures)
	p.instant("datum_pass_last_attempt_timestamp_seconds", "When the last whole pass ended.", r.lastAttempt)
	p.instant("datum_pass_last_success_timestamp_seconds", "When the last whole pass that did not fail ended.", r.lastSuccess)

	attempted := cmp.Or(v.Attempted, v.Applied)
	p.instant("datum_revision_attempted_timestamp_seconds", "Commit time of the newest revision tried.", attempted.CommittedAt)
	p.instant("datum_revision_applied_timestamp_seconds", "Commit time of the revision enforced.", v.Applied.CommittedAt)
	if attempted.GitSHA != "" {
		p.header("datum_revision_attempted_info", "gauge", "The newest revision tried.")
		p = fmt.Appendf(p, "datum_revision_attempted_info{revision=%q} 1\n", attempted.GitSHA)
	}
	if v.Applied.GitSHA != "" {
		p.header("datum_revision_applied_info", "gauge", "The revision enforced, and its manifest's digest.")
		p = fmt.Appendf(p, "datum_revision_applied_info{revision=%q,manifest=%q} 1\n", v.Applied.GitSHA, v.Manifest)
	}
	labelled(&p, "datum_revisions_refused_total", "counter", "Revisions that were not taken.", "reason",
		[]Refusal{RefusedUntrusted, RefusedNotDescendant, RefusedInvalid}, r.refusals)

	p.flag("kedge_paused", "1 while a pause stops all passes.", v.Paused)
	p.flag("kedge_latched", "1 when the agent has stopped retrying the work on offer.", v.Latched)
	p.flag("kedge_restoring", "1 from a revert until a pass of the good work has succeeded.", v.Restoring)
	p.flag("kedge_source_up", "1 while new work can reach the host.", v.SourceUp)
	p.gauge("kedge_fights", "Resources that something keeps changing back.", v.Fights)
	p.header("kedge_drift_repairs_total", "counter", "Drift that was repaired.")
	return fmt.Appendln(p, "kedge_drift_repairs_total", v.Repairs)
}

type page []byte

func (p *page) header(name, kind, help string) {
	*p = fmt.Appendf(*p, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func (p *page) gauge(name, help string, number any) {
	p.header(name, "gauge", help)
	*p = fmt.Appendln(*p, name, number)
}

func (p *page) flag(name, help string, set bool) {
	p.gauge(name, help, map[bool]int{true: 1}[set])
}

// instant exports the zero time as 0.
func (p *page) instant(name, help string, at time.Time) { p.gauge(name, help, max(at.Unix(), 0)) }

// labelled exports every key, also those at 0, so that no series comes and goes.
func labelled[K ~string](p *page, name, kind, help, label string, keys []K, counts map[K]int) {
	p.header(name, kind, help)
	for _, key := range keys {
		*p = fmt.Appendf(*p, "%s{%s=%q} %d\n", name, label, key, counts[key])
	}
}
