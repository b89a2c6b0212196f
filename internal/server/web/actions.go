package web

import (
	"context"
	"net/url"
	"slices"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
)

var actions = slices.Concat(
	rolloutActions, releaseActions, machineActions,
	breakerActions("/environments/{key}", "every machine of the environment", environmentSubject,
		(*control.Session).PauseEnvironment, (*control.Session).ReapplyEnvironment),
	breakerActions("/rings/{key}", "every machine of the ring, in all environments,", ringSubject,
		(*control.Session).PauseRing, (*control.Session).ReapplyRing),
	breakerActions("/machines/{key}", "the machine", machineSubject,
		(*control.Session).PauseMachine, (*control.Session).ReapplyMachine),
)

func environmentSubject(r *request) (subject, error) {
	environment, err := r.session.Environments().Get(r.ctx, r.key())
	return subject{name: "environment " + environment.Slug}, err
}

func ringSubject(r *request) (subject, error) {
	ring, err := r.session.Rings().Get(r.ctx, r.key())
	return subject{name: "ring " + ring.Slug}, err
}

func machineSubject(r *request) (subject, error) {
	m, err := r.session.Machine(r.ctx, r.key())
	return subject{m.Hostname, url.Values{"environment": {m.EnvironmentSlug}, "ring": {m.RingSlug}}}, err
}

func releaseSubject(r *request) (subject, error) {
	release, err := r.session.Release(r.ctx, r.key())
	return subject{name: release.Version}, err
}

func rolloutSubject(r *request) (subject, error) {
	rollout, err := r.session.Rollout(r.ctx, r.key())
	return subject{rollout.ReleaseVersion, url.Values{"environment": {rollout.ActiveEnvironment}}}, err
}

// breakerActions are the same for an environment, a ring and a machine. Whom says which machines they reach.
func breakerActions[T any](path, whom string, find func(*request) (subject, error),
	pause func(*control.Session, context.Context, string, protocol.Pause) (T, error),
	reapply func(*control.Session, context.Context, string, protocol.ReapplyRequest) (protocol.Reapplied, error),
) []action {
	return []action{{
		pattern: path + "/pause", subject: find, question: "Pause NAME?", button: "Pause", grave: true, fields: "reason",
		consequence: "Until you unpause it, " + whom + " gets no work and repairs no drift.",
		run: func(r *request, name string) (response, error) {
			_, err := pause(r.session, r.ctx, r.key(), control.Pause(r.field("reason")))
			return r.back("Paused " + name + "."), err
		},
	}, {
		pattern: path + "/unpause", subject: find, question: "Unpause NAME?", button: "Unpause",
		consequence: "Unless something else pauses it, " + whom + " takes work again and undoes edits made by hand.",
		run: func(r *request, name string) (response, error) {
			_, err := pause(r.session, r.ctx, r.key(), protocol.Pause{})
			return r.back("Unpaused " + name + "."), err
		},
	}, {
		pattern: path + "/reapply", subject: find, question: "Reapply on NAME?", button: "Reapply",
		consequence: sentence(whom + " applies its release again, within its ring's cap"),
		run: func(r *request, _ string) (response, error) {
			reapplied, err := reapply(r.session, r.ctx, r.key(), protocol.ReapplyRequest{})
			return r.back("Told " + count(reapplied.Machines, "machine") + " to reapply."), err
		},
	}}
}

var rolloutActions = []action{{
	pattern: "/rollouts/{key}/approve", subject: rolloutSubject, question: "Approve NAME?", button: "Approve", fields: "approval",
	consequence: "The rings of the environment start to open. Every other gate still applies.",
	run: func(r *request, name string) (response, error) {
		environment := r.field("environment")
		_, err := r.session.ApproveRollout(r.ctx, r.key(), protocol.Approval{EnvironmentSlug: environment})
		return r.back("Approved " + name + " for " + environment + "."), err
	},
}, {
	pattern: "/rollouts/{key}/halt", subject: rolloutSubject, question: "Halt the rollout of NAME?", button: "Halt", grave: true, fields: "reason",
	consequence: "No more machines are offered it where it has not passed, and automatic rollouts wait. No machine goes back.",
	run: func(r *request, name string) (response, error) {
		_, err := r.session.HaltRollout(r.ctx, r.key(), r.field("reason"))
		return r.back("Halted the rollout of " + name + "."), err
	},
}, {
	pattern: "/rollouts/{key}/cancel", subject: rolloutSubject, question: "Cancel the rollout of NAME?", button: "Cancel the rollout", grave: true, fields: "reason",
	consequence: "No more machines are offered it where it has not passed, and automatic rollouts go on. No machine goes back.",
	run: func(r *request, name string) (response, error) {
		_, err := r.session.CancelRollout(r.ctx, r.key(), r.field("reason"))
		return r.back("Cancelled the rollout of " + name + "."), err
	},
}}

var releaseActions = []action{{
	pattern: "/builds/new", question: "Build a release", button: "Build", fields: "build",
	consequence: "The server packs one commit of the repository. If the account deploys automatically, a rollout may follow.",
	run: func(r *request, _ string) (response, error) {
		_, err := r.session.Build(r.ctx, protocol.BuildRequest{
			GitRef: r.field("ref"), FixesVersion: r.field("fixes"), Notes: r.field("notes"), Engine: protocol.Engine(r.field("engine")),
			MarkLatest: r.ticked("latest"), MarkCanary: r.ticked("canary"),
		})
		return redirect{to: "/builds"}, err
	},
}, {
	pattern: "/releases/{key}/roll-out", subject: releaseSubject, question: "Roll out NAME?", button: "Roll out", fields: "rollout",
	consequence: "It starts at the first environment, and takes the place of any running rollout.",
	run: func(r *request, _ string) (response, error) {
		rollout, err := r.session.StartRollout(r.ctx, protocol.RolloutRequest{ReleaseUUID: r.key(), Protected: r.ticked("protected"), Force: r.ticked("force")})
		return redirect{to: "/rollouts/" + rollout.UUID}, err
	},
}, {
	pattern: "/releases/{key}/preview", subject: releaseSubject, question: "Preview NAME", button: "Preview", fields: "preview",
	consequence: "The machines plan it against their real state, and say what would change. Paused machines are left alone.",
	run: func(r *request, _ string) (response, error) {
		preview, err := r.session.StartPreview(r.ctx, r.key(), protocol.PreviewRequest{EnvironmentSlug: r.field("environment"), AllowExecution: r.ticked("execute")})
		return redirect{to: "/previews/" + preview.UUID}, err
	},
}, {
	pattern: "/releases/{key}/yank", subject: releaseSubject, question: "Yank NAME?", button: "Yank for good", grave: true, fields: "reason",
	consequence: "Its rollout halts, and no machine can pull it again. Machines that have it keep it until a fix arrives. This cannot be undone.",
	run: func(r *request, name string) (response, error) {
		_, err := r.session.Yank(r.ctx, r.key(), r.field("reason"))
		return r.back("Yanked " + name + "."), err
	},
}}

var machineActions = []action{{
	pattern: "/enrollments/new", question: "Add a machine", button: "Make the token", fields: "enrollment",
	consequence: "An enrolment token lets a machine join, and places it.",
	run:         addMachine,
}, {
	pattern: "/enrollments/{key}/revoke", question: "Revoke this enrolment token?", button: "Revoke", grave: true,
	consequence: "No more machines can join with it. Those that have joined stay.",
	run: func(r *request, _ string) (response, error) {
		return r.back("Revoked the token."), r.session.DeleteEnrollmentToken(r.ctx, r.key())
	},
}, {
	pattern: "/machines/{key}/move", subject: machineSubject, question: "Move NAME", button: "Move", fields: "placement",
	consequence: "It takes the release and the values of its new place. Without both an environment and a ring it gets no releases.",
	run: func(r *request, name string) (response, error) {
		_, err := r.session.UpdateMachine(r.ctx, r.key(), protocol.MachineChange{EnvironmentSlug: new(r.field("environment")), RingSlug: new(r.field("ring"))})
		return r.back("Moved " + name + "."), err
	},
}}
