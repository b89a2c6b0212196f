package protocol

// The roots of the operators' API. One object of a list is at its path, a slash and its UUID or name.
const (
	PathAccount          = "/api/config/account"
	PathTokens           = "/api/config/tokens"
	PathWebhooks         = "/api/config/webhooks"
	PathEnvironments     = "/api/config/environments"
	PathRings            = "/api/config/rings"
	PathRoles            = "/api/config/roles"
	PathSecrets          = "/api/config/secrets"
	PathVariables        = "/api/config/variables"
	PathReleases         = "/api/config/releases"
	PathBuilds           = "/api/config/builds"
	PathPreviews         = "/api/config/previews"
	PathRollouts         = "/api/config/rollouts"
	PathChanges          = "/api/config/changes"
	PathFleet            = "/api/config/fleet"
	PathDrift            = "/api/config/drift"
	PathEvents           = "/api/config/events"
	PathMachines         = "/api/provisioning/machines"
	PathMachineRows      = "/api/provisioning/machine-rows"
	PathEnrollmentTokens = "/api/provisioning/enrollment-tokens"
)

// LatestRollout stands for the rollout that was started last.
const LatestRollout = "latest"
