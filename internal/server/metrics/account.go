package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

// exposition writes the series of one account.
type exposition struct {
	w       io.Writer
	account string
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// family describes a metric, and returns what writes one series of it. Labels are names and values in turn.
func (e exposition) family(name, help string) func(value float64, labels ...string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(e.w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	return func(value float64, labels ...string) {
		var pairs []string
		for pair := range slices.Chunk(append([]string{"account", e.account}, labels...), 2) {
			pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(pair[1])+`"`)
		}
		metrics.WriteGaugeFloat64(e.w, name+"{"+strings.Join(pairs, ",")+"}", value)
	}
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func writeAccount(ctx context.Context, w io.Writer, session *control.Session) error {
	e := exposition{w, session.AccountName}
	e.activity(session.Activity())
	return errors.Join(e.fleet(ctx, session), e.rollout(ctx, session), e.changes(ctx, session), e.supply(ctx, session))
}

func (e exposition) activity(a control.Activity) {
	e.family("kedge_server_connected_agents", "Agents with a long poll open on this replica.")(float64(a.OpenPolls))
	e.family("kedge_server_writes_total", "Writes that this replica has tried to commit.")(float64(a.Writes))
	e.family("kedge_server_commits_total", "Transactions that those writes shared.")(float64(a.Commits))
	e.family("kedge_server_commit_failures_total", "Transactions that failed.")(float64(a.FailedCommits))
	e.family("kedge_server_commit_seconds_total", "Time spent in transactions.")(a.CommitTime.Seconds())
}

func (e exposition) fleet(ctx context.Context, session *control.Session) error {
	fleet, err := session.Fleet(ctx)
	byState := e.family("kedge_fleet_machines", "Machines by the state in which their latest pass left them.")
	for _, state := range protocol.HostStates {
		byState(float64(fleet.HostsByState[state]), "state", string(state))
	}
	e.family("kedge_fleet_offline_machines", "Machines whose agent is not polling.")(float64(fleet.Offline))
	e.family("kedge_fleet_paused_machines", "Machines that are paused, by any means.")(float64(fleet.Paused))
	e.family("kedge_fleet_unassigned_machines", "Machines without an environment or a ring.")(float64(fleet.Unassigned))
	e.family("kedge_fleet_behind_machines", "Machines that have not applied the newest release.")(float64(fleet.HostsBehindNewest))
	e.family("kedge_fleet_revision_lag_seconds", "How far the oldest commit in use lies behind the newest release's.")(float64(fleet.WorstRevisionLagSeconds))
	byRelease := e.family("kedge_fleet_release_machines", "Machines by the release that they last applied.")
	for _, release := range fleet.Releases {
		byRelease(float64(release.Machines), "version", release.Version, "yanked", fmt.Sprint(release.Yanked))
	}
	return err
}

// rollout describes the one that was started last, which is the only one that can be running.
func (e exposition) rollout(ctx context.Context, session *control.Session) error {
	latest, err := session.Rollouts(ctx, control.RolloutQuery{Query: control.Query{Limit: 1}})
	if err != nil || latest.Total == 0 {
		return err
	}
	status, err := session.RolloutStatus(ctx, latest.Items[0].UUID, control.StatusQuery{})
	r := status.Rollout
	state := e.family("kedge_rollout_status", "1 for the status of the latest rollout.")
	for _, each := range protocol.RolloutStates {
		state(bit(r.Status == each), "version", r.ReleaseVersion, "status", string(each))
	}
	e.family("kedge_rollout_started_timestamp_seconds", "When it was last started.")(float64(r.StartedAt.Unix()))
	e.family("kedge_rollout_stalled", "1 if it is running and has a stall reason.")(bit(r.Status == protocol.RolloutRunning && status.Summary.StallReason != ""))
	e.family("kedge_rollout_halted_rings", "Rings that have halted on it.")(float64(len(r.HaltedRings)))
	gate := e.family("kedge_rollout_gate", "1 for a gate at which it waits.")
	for _, name := range protocol.GateNames {
		gate(bit(status.Summary.Gates.Find(name) != nil), "gate", string(name))
	}
	machines := e.family("kedge_rollout_machines", "Machines by their state in it.")
	for _, env := range status.Environments {
		for _, ring := range env.Rings {
			for _, each := range protocol.MachineStates {
				machines(float64(*ring.States.Of(each)), "environment", env.Slug, "ring", ring.Slug, "state", string(each))
			}
		}
	}
	return err
}

// changes sums up those that are running or halted. There can be many, so no series has a change's number.
func (e exposition) changes(ctx context.Context, session *control.Session) error {
	count := e.family("kedge_changes", "Changes that are running or halted.")
	var unfinished []protocol.Change
	for _, status := range []protocol.ChangeState{protocol.ChangeRunning, protocol.ChangeHalted} {
		changes, err := session.Changes(ctx, control.ChangeQuery{Status: status})
		if err != nil {
			return err
		}
		count(float64(changes.Total), "status", string(status))
		unfinished = append(unfinished, changes.Items...)
	}
	sum := func(of func(*protocol.Change) float64) (total float64) {
		for i := range unfinished {
			total += of(&unfinished[i])
		}
		return total
	}
	e.family("kedge_changes_blocked", "Running changes that cannot move until a machine is repaired, unpaused or back.")(
		sum(func(c *protocol.Change) float64 { return bit(c.Blocked) }))
	gate := e.family("kedge_changes_gate", "Changes that wait at a gate.")
	for _, name := range protocol.GateNames {
		if name != protocol.GateChange {
			gate(sum(func(c *protocol.Change) float64 { return bit(c.Gates.Find(name) != nil) }), "gate", string(name))
		}
	}
	machines := e.family("kedge_changes_machines", "Machines by their state in those changes, once for each change that alters them.")
	for _, state := range protocol.MachineStates {
		machines(sum(func(c *protocol.Change) float64 { return float64(*c.Machines.Of(state)) }), "state", string(state))
	}
	return nil
}

// supply covers what fails with nobody watching: builds, tag tracking and webhooks.
func (e exposition) supply(ctx context.Context, session *control.Session) error {
	account, accountErr := session.Account(ctx)
	e.family("kedge_server_tags_unreadable", "1 if the tracked repository could not be read the last time.")(bit(account.TagTrackingError != ""))
	builds, buildsErr := session.Builds(ctx, control.BuildQuery{Query: control.Query{Limit: 1}})
	e.family("kedge_server_latest_build_failed", "1 if the latest build failed.")(bit(len(builds.Items) > 0 && builds.Items[0].Status == protocol.BuildFailed))
	webhooks, webhooksErr := session.Webhooks().List(ctx, control.Query{})
	failing := slices.DeleteFunc(webhooks.Items, func(w protocol.Webhook) bool { return w.LastError == "" })
	e.family("kedge_server_failing_webhooks", "Webhooks whose latest delivery failed.")(float64(len(failing)))
	return errors.Join(accountErr, buildsErr, webhooksErr)
}
