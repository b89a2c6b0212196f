package api

import (
	"context"
	"net/http"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

func (r routes) account() {
	whole(r, "GET "+protocol.PathAccount, "Get the token's account", (*session).Account)
	withBody(r.edits(), "PATCH "+protocol.PathAccount, "Change the account's policy and values", http.StatusOK, (*session).UpdateAccount)
	plainList(r, protocol.PathTokens, "List API tokens", (*session).Tokens)
	withBody(r, "POST "+protocol.PathTokens, "Create an API token", http.StatusCreated, (*session).CreateToken)
	byKey(r, "GET "+protocol.PathTokens+"/{uuid}", "Get one API token", (*session).Token)
	remove(r, protocol.PathTokens+"/{uuid}", "Revoke an API token", (*session).DeleteToken)
	collection(r, protocol.PathWebhooks, "webhook", (*session).Webhooks)
}

func (r routes) placement() {
	const environment, ring = protocol.PathEnvironments + "/{uuid}/", protocol.PathRings + "/{uuid}/"
	collection(r.edits(), protocol.PathEnvironments, "environment", (*session).Environments)
	breaker(r, environment, "an environment", (*session).PauseEnvironment)
	withOptionalBody(r, environment+"reapply", "Make an environment's machines apply again", (*session).ReapplyEnvironment)
	collection(r.edits(), protocol.PathRings, "ring", (*session).Rings)
	breaker(r, ring, "a ring", (*session).PauseRing)
	withOptionalBody(r, ring+"reapply", "Make a ring's machines apply again", (*session).ReapplyRing)
}

func (r routes) values() {
	collection(r.edits(), protocol.PathRoles, "role", (*session).Roles)
	collection(r.edits(), protocol.PathSecrets, "secret", (*session).Secrets)
	type ownValue struct {
		Keyed
		Environment string `path:"slug"`
	}
	register(r.edits(), "DELETE "+protocol.PathSecrets+"/{uuid}/environments/{slug}", "Take an environment's own value of a secret away", http.StatusNoContent,
		func(ctx context.Context, s *session, in *ownValue) (*struct{}, error) {
			return &struct{}{}, s.DeleteOwnSecret(ctx, in.UUID, in.Environment)
		})
	collection(r.edits(), protocol.PathVariables, "variable", (*session).Variables)
}

func (r routes) machines() {
	const machine, token = protocol.PathMachines + "/{uuid}", protocol.PathEnrollmentTokens + "/{uuid}"
	type filters struct {
		Paging
		Hostname    string             `query:"hostname"`
		Environment string             `query:"environment_slug"`
		Ring        string             `query:"ring_slug"`
		Role        string             `query:"role"`
		HostState   protocol.HostState `query:"host_state" enum:"failed,degraded,drifted,awaiting-reboot,converged,unknown"`
		Release     string             `query:"release" doc:"The version or UUID of the release that they last applied"`
		Online      flag               `query:"is_online" enum:"true,false"`
		Paused      flag               `query:"paused" enum:"true,false"`
		Confirmed   flag               `query:"pause_confirmed" enum:"true,false"`
	}
	find := func(ctx context.Context, s *session, in *filters) (control.List[protocol.Machine], error) {
		return s.Machines(ctx, control.MachineQuery{
			Query: in.query(), Hostname: in.Hostname, Environment: in.Environment, Ring: in.Ring, Role: in.Role,
			HostState: in.HostState, Release: in.Release, Online: in.Online.value(), Paused: in.Paused.value(),
			PauseConfirmed: in.Confirmed.value(),
		})
	}
	list(r, protocol.PathMachines, "List machines", find)
	list(r, protocol.PathMachineRows, "List machines, abridged", func(ctx context.Context, s *session, in *filters) (control.List[protocol.MachineRow], error) {
		found, err := find(ctx, s, in)
		rows := make([]protocol.MachineRow, len(found.Items))
		for i := range rows {
			rows[i] = found.Items[i].Row()
		}
		return control.List[protocol.MachineRow]{Items: rows, Total: found.Total}, err
	})
	byKey(r, "GET "+machine, "Get one machine", (*session).Machine)
	patch(r.edits(), machine, "Place a machine, or change its roles, labels, values or facts", (*session).UpdateMachine)
	remove(r, machine, "Delete a machine and lock its certificate out", (*session).DeleteMachine)
	breaker(r, machine+"/config-", "a machine", (*session).PauseMachine)
	withOptionalBody(r, machine+"/config-reapply", "Make a machine apply again", (*session).ReapplyMachine)
	byKey(r, "GET "+machine+"/config-values", "Get a machine's merged values, with secrets masked", (*session).MergedValues)
	byKey(r, "GET "+machine+"/why", "Say why a machine runs what it runs", (*session).Why)

	plainList(r, protocol.PathEnrollmentTokens, "List enrolment tokens", (*session).EnrollmentTokens)
	withBody(r, "POST "+protocol.PathEnrollmentTokens, "Create an enrolment token", http.StatusCreated, (*session).CreateEnrollmentToken)
	byKey(r, "GET "+token, "Get one enrolment token", (*session).EnrollmentToken)
	remove(r, token, "Revoke an enrolment token", (*session).DeleteEnrollmentToken)
}

func (r routes) releases() {
	const release = protocol.PathReleases + "/{uuid}"
	type releaseFilters struct {
		Paging
		Version string `query:"version"`
		GitRef  string `query:"git_ref"`
		GitSHA  string `query:"git_sha" doc:"A commit, or its beginning"`
		Yanked  flag   `query:"yanked" enum:"true,false"`
	}
	list(r, protocol.PathReleases, "List releases", func(ctx context.Context, s *session, in *releaseFilters) (control.List[protocol.Release], error) {
		return s.Releases(ctx, control.ReleaseQuery{Query: in.query(), Version: in.Version, GitRef: in.GitRef, GitSHA: in.GitSHA, Yanked: in.Yanked.value()})
	})
	byKey(r, "GET "+release, "Get one release", (*session).Release)
	patch(r, release, "Change a release's marks or notes", (*session).UpdateRelease)
	withReason(r, release+"/yank", "Withdraw a release for good", (*session).Yank)

	type buildFilters struct {
		Paging
		Status protocol.BuildStatus `query:"status" enum:"queued,running,succeeded,failed"`
	}
	withBody(r, "POST "+protocol.PathReleases+"/build-from-git", "Build a release from a git ref", http.StatusAccepted, (*session).Build)
	list(r, protocol.PathBuilds, "List builds", func(ctx context.Context, s *session, in *buildFilters) (control.List[protocol.Build], error) {
		return s.Builds(ctx, control.BuildQuery{Query: in.query(), Status: in.Status})
	})
	byKey(r, "GET "+protocol.PathBuilds+"/{uuid}", "Get one build", (*session).BuildStatus)

	answering(r, "POST "+release+"/preview", "Have the machines plan a release", http.StatusAccepted,
		func(ctx context.Context, s *session, in *optional[protocol.PreviewRequest]) (protocol.Preview, error) {
			return s.StartPreview(ctx, in.UUID, in.body())
		})
	plainList(r, protocol.PathPreviews, "List previews", (*session).Previews)
	byKey(r, "GET "+protocol.PathPreviews+"/{uuid}", "Get one preview, with its answers grouped", (*session).Preview)
}

func (r routes) rollouts() {
	const rollout = protocol.PathRollouts + "/{uuid}"
	type filters struct {
		Paging
		Status protocol.RolloutState `query:"status" enum:"running,halted,completed,cancelled,superseded"`
	}
	list(r, protocol.PathRollouts, "List rollouts", func(ctx context.Context, s *session, in *filters) (control.List[protocol.Rollout], error) {
		return s.Rollouts(ctx, control.RolloutQuery{Query: in.query(), Status: in.Status})
	})
	withBody(r, "POST "+protocol.PathRollouts, "Roll a release out", http.StatusCreated, (*session).StartRollout)
	byKey(r, "GET "+rollout, "Get one rollout; `latest` is the last one started", (*session).Rollout)
	withReason(r, rollout+"/halt", "Stop a running rollout", (*session).HaltRollout)
	withReason(r, rollout+"/cancel", "Give up a running or halted rollout", (*session).CancelRollout)
	withOptionalBody(r, rollout+"/approve", "Let a rollout into the environment at which it waits", (*session).ApproveRollout)
	byKey(r, "GET "+rollout+"/failures", "Group a rollout's failing machines by cause", (*session).RolloutFailures)

	type statusFilters struct {
		Keyed
		Search      string                `query:"search" maxLength:"255" doc:"Part of the hostname"`
		Limit       int                   `query:"limit" default:"1000" minimum:"0" maximum:"1000000000" doc:"0 gives only the summary"`
		Offset      int                   `query:"offset" minimum:"0" maximum:"1000000000"`
		Environment string                `query:"environment_slug"`
		Ring        string                `query:"ring_slug"`
		State       protocol.MachineState `query:"state" enum:"applied,pending,queued,waiting,failed,errored,paused"`
	}
	route(r, "GET "+rollout+"/status", "Get the live status of a rollout", func(ctx context.Context, s *session, in *statusFilters) (protocol.RolloutStatus, error) {
		return s.RolloutStatus(ctx, in.UUID, control.StatusQuery{
			Environment: in.Environment, Ring: in.Ring, State: in.State, Search: in.Search, Limit: in.Limit, Offset: in.Offset,
		})
	})
}

func (r routes) history() {
	whole(r, "GET "+protocol.PathFleet, "Sum up the fleet's health", (*session).Fleet)

	type ofMachine struct {
		Keyed
		Paging
	}
	route(r, "GET "+protocol.PathMachines+"/{uuid}/apply-results", "List a machine's apply results",
		func(ctx context.Context, s *session, in *ofMachine) ([]protocol.ApplyResult, error) {
			return s.Results(ctx, control.ResultQuery{Query: in.query(), Machine: in.UUID})
		})
	type ofRollout struct {
		Keyed
		Paging
		Machine string `query:"machine_uuid"`
	}
	route(r, "GET "+protocol.PathRollouts+"/{uuid}/apply-results", "List the apply results for a rollout's release",
		func(ctx context.Context, s *session, in *ofRollout) ([]protocol.ApplyResult, error) {
			return s.Results(ctx, control.ResultQuery{Query: in.query(), Rollout: in.UUID, Machine: in.Machine})
		})

	type driftFilters struct {
		Paging
		Machine string    `query:"machine_uuid"`
		Since   time.Time `query:"since"`
	}
	route(r, "GET "+protocol.PathDrift, "List drift records", func(ctx context.Context, s *session, in *driftFilters) ([]protocol.Drift, error) {
		return s.Drift(ctx, control.DriftQuery{Query: in.query(), Machine: in.Machine, Since: in.Since})
	})
	route(r, "GET "+protocol.PathDrift+"/summary", "Sum up the drift of a period, by default the last day",
		func(ctx context.Context, s *session, in *driftFilters) (protocol.DriftSummary, error) {
			return s.DriftSummary(ctx, control.DriftQuery{Query: in.query(), Machine: in.Machine, Since: in.Since})
		})

	type eventFilters struct {
		Paging
		Type    string `query:"type" doc:"A whole type, or its part before the dot"`
		Subject string `query:"subject" doc:"A UUID"`
	}
	route(r, "GET "+protocol.PathEvents, "List the event log", func(ctx context.Context, s *session, in *eventFilters) ([]protocol.Event, error) {
		return s.Events(ctx, control.EventQuery{Query: in.query(), Type: in.Type, Subject: in.Subject})
	})
}
