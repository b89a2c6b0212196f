package manifest

import (
	"errors"
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Validation is the check that a file's next content must pass. At most one field is set. It is not stored,
// as undo and pruning validate nothing.
type Validation struct {
	// Validator names a built-in check of the staged file: nginx, sshd, sudoers or systemd-unit.
	Validator string `json:"-"`
	// ValidateCommand checks the staged file, whose path replaces %s.
	ValidateCommand []string `json:"-"`
}

// Validates reports whether there is a check.
func (v Validation) Validates() bool { return v.Validator != "" || v.ValidateCommand != nil }

var (
	validateField = &schema.Field{Name: "validate", Kind: validatorKind(), About: "A built-in check, or an argument list with %s for the staged file."}
	// validateEditField outlasts state: absent, since taking a part away leaves a file to judge.
	validateEditField = &schema.Field{Name: "validate", Kind: validateField.Kind, About: validateField.About, Flags: forRemoval}
)

func validation(v schema.Values) Validation {
	if v.Text("validate") == "none" {
		return Validation{}
	}
	return Validation{Validator: v.Text("validate"), ValidateCommand: v.List("validate")}
}

func validatorKind() *schema.Kind {
	kind := schema.Choice("nginx", "sshd", "sudoers", "systemd-unit", "none")
	kind.Many, kind.IsCommand = readValidateCommand, true
	return kind
}

func readValidateCommand(arguments []string) (any, error) {
	if !slices.ContainsFunc(arguments, func(argument string) bool { return strings.Contains(argument, "%s") }) {
		return nil, errors.New("must have %s where the staged file goes")
	}
	return schema.ReadArguments(arguments)
}
