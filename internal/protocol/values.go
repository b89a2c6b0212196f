package protocol

import "time"

// Role is a layer of values that machines take on by name.
type Role struct {
	UUID          string    `json:"uuid"`
	Name          string    `json:"name"`
	MergePriority int       `json:"merge_priority"`
	ConfigValues  Values    `json:"config_values"`
	CreatedAt     time.Time `json:"created_at"`
}

// RoleChange creates or edits a role.
type RoleChange struct {
	Name           *string `json:"name,omitempty" doc:"Cannot change later"`
	MergePriority  *int    `json:"merge_priority,omitempty" doc:"100 by default; higher wins"`
	ConfigValues   *Values `json:"config_values,omitempty"`
	ExpectedValues *Values `json:"expected_config_values,omitempty" doc:"Refuses the change unless config_values are still these"`
}

// Secret is what the API shows of a secret: never its value.
type Secret struct {
	UUID         string    `json:"uuid"`
	Name         string    `json:"name"`
	CreatedAt    time.Time `json:"created_at"`
	UpdatedAt    time.Time `json:"updated_at"`
	Environments []string  `json:"environments" doc:"The slugs of those that have a value of their own"`
	NoDefault    bool      `json:"no_default" doc:"It has no value in the other environments"`
	Warning      string    `json:"warning,omitempty" doc:"Set when the value is too short to be redacted well"`
}

// Variable is a named text that values can refer to.
type Variable struct {
	UUID      string    `json:"uuid"`
	Name      string    `json:"name"`
	Value     string    `json:"value"`
	CreatedAt time.Time `json:"created_at"`
}

// ValueChange creates or edits a variable, or the value that a secret has wherever no environment has its own.
type ValueChange struct {
	Name  *string `json:"name,omitempty" doc:"Cannot change later"`
	Value *string `json:"value,omitempty"`
}

// SecretChange creates or edits a secret. DELETE PathSecrets/{name}/environments/{slug} takes an environment's own
// value away again.
type SecretChange struct {
	ValueChange
	EnvironmentSlug string `json:"environment_slug,omitempty" doc:"Makes the value that environment's own"`
}

// MergedValues are the values that a machine is given now, with secrets masked.
type MergedValues struct {
	Values Values `json:"values"`
	// Sources has one entry for each leaf of Values, sorted by path.
	Sources []ValueSource `json:"sources"`
	// Error is why the values do not render.
	Error string `json:"error"`
	// Waiting lists the unfinished changes that would alter the machine and have not reached it, oldest first.
	Waiting []WaitingChange `json:"waiting"`
}

// ValueSource says which layer set a value.
type ValueSource struct {
	Path  string `json:"path" example:"nginx.workers"`
	Value any    `json:"value"`
	Layer string `json:"layer" example:"environment staging"`
}

// UnmarshalJSON keeps the digits of a number, whichever decoder calls it.
func (s *ValueSource) UnmarshalJSON(data []byte) error {
	var source Values
	err := source.UnmarshalJSON(data)
	s.Path, _ = source["path"].(string)
	s.Layer, _ = source["layer"].(string)
	s.Value = source["value"]
	return err
}
