package protocol

import "time"

// Account is one fleet and its policy.
type Account struct {
	UUID            string `json:"uuid"`
	Name            string `json:"name"`
	AutoDeploy      bool   `json:"auto_deploy"`
	TrackConfigTags bool   `json:"track_config_tags"`
	ConfigValues    Values `json:"config_values"`
	ConfigListMerge string `json:"config_list_merge"`

	// Only whoever runs the server sets the rest.
	RepoURL           string   `json:"repo_url"`
	TagPattern        string   `json:"tag_pattern"`
	TagOrder          TagOrder `json:"tag_order"`
	PinnedReleaseUUID string   `json:"pinned_release_uuid"`
	RequiresSignature bool     `json:"requires_signature"`
	// TagTrackingError is why the repository's tags could not be read the last time.
	TagTrackingError string `json:"tag_tracking_error"`
}

// TagOrder is the order in which tracked tags are rolled out.
type TagOrder string

// The tag orders.
const (
	TagOrderVersion TagOrder = "version"
	TagOrderDate    TagOrder = "date"
)

// AccountChange edits the account. In every Change type, a nil field stays as it is.
type AccountChange struct {
	AutoDeploy      *bool   `json:"auto_deploy,omitempty"`
	TrackConfigTags *bool   `json:"track_config_tags,omitempty"`
	ConfigValues    *Values `json:"config_values,omitempty"`
	ExpectedValues  *Values `json:"expected_config_values,omitempty" doc:"Refuses the change unless config_values are still these"`
	ConfigListMerge *string `json:"config_list_merge,omitempty" doc:"replace or concat"`
}

// Scope is what an API token may do.
type Scope string

// The scopes.
const (
	ScopeRead  Scope = "read"
	ScopeWrite Scope = "write"
)

// Token is an API token.
type Token struct {
	UUID      string    `json:"uuid"`
	Name      string    `json:"name"`
	Scope     Scope     `json:"scope"`
	CreatedAt time.Time `json:"created_at"`
	Token     string    `json:"token,omitempty" doc:"Returned once, when it is created"`
}

// TokenRequest makes an API token.
type TokenRequest struct {
	Name  string `json:"name"`
	Scope Scope  `json:"scope,omitempty" doc:"read (the default) or write"`
}

// Event is one entry of the account's log.
type Event struct {
	ID        int64     `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	Type      string    `json:"type" example:"rollout.halted"`
	Actor     string    `json:"actor" doc:"A token's name, a machine, the server's operator, or kedge itself"`
	Subject   string    `json:"subject" doc:"The UUID of what it happened to"`
	Text      string    `json:"text"`
	// Changes maps each edited field to its old and new value.
	Changes Values `json:"changes,omitempty"`
}

// Webhook is an address that is told of events.
type Webhook struct {
	UUID      string    `json:"uuid"`
	URL       string    `json:"url" doc:"Only its scheme and host come back, since chat tools put a credential in the path"`
	Events    []string  `json:"events" doc:"Event types; none means builds, promotions, halts, approvals due and completions"`
	Signed    bool      `json:"signed"`
	LastError string    `json:"last_error" doc:"Why the latest delivery failed, if it did"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at" doc:"When its address or secret was last set"`
}

// WebhookChange creates or edits a webhook.
type WebhookChange struct {
	URL    *string   `json:"url,omitempty"`
	Secret *string   `json:"secret,omitempty" doc:"Signs each delivery; never returned"`
	Events *[]string `json:"events,omitempty"`
}

// Notice is the body of a webhook delivery.
type Notice struct {
	Event
	Account string `json:"account"`
}
