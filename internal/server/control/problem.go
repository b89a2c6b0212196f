package control

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// A use case refuses a request with a *protocol.Problem, having changed nothing. Any other error is a
// fault of the server, and its text is for the log.

func refuse(status int, format string, args ...any) error {
	return &protocol.Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

func conflict(format string, args ...any) error { return refuse(http.StatusConflict, format, args...) }

func isRefusal(err error) bool {
	_, ok := errors.AsType[*protocol.Problem](err)
	return ok
}

// ruled turns an error of the rollout rules into a refusal.
func ruled(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rollout.ErrNotFound):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, rollout.ErrConflict):
		return conflict("%v", err)
	default:
		return invalid("%v", err)
	}
}

// inField refuses a request for the reason err, if there is one.
func inField(field string, err error) error {
	if err == nil {
		return nil
	}
	return invalid("%s: %v", field, err)
}

// Limits on what operators type.
const (
	maxNameBytes = 255
	maxNoteBytes = 4096
)

var slugForm = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$`)

func checkSlug(slug string) error {
	if !slugForm.MatchString(slug) {
		return fmt.Errorf("%.80q must be 1 to 63 letters, digits, dots, dashes or underscores, and begin with a letter or digit", slug)
	}
	return nil
}

func checkLength(field, text string, most int) error {
	if len(text) > most {
		return invalid("%s: %d bytes is over the limit of %d", field, len(text), most)
	}
	return nil
}
