package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Answer is the answer to one debconf question.
type Answer struct {
	Question string `json:"question"`
	// Value is not stored on machines, as it may be a secret.
	Value string `json:"-"`
	// Password means that debconf keeps it from other users, and that the package may erase it once it has read it.
	Password bool `json:"password,omitempty"`
}

// AspectAnswer starts the aspect of each question.
const AspectAnswer = "debconf "

var answers = &schema.Kind{Pairs: func(written map[string]string) (any, error) {
	read := make(map[string]string, len(written))
	for _, question := range slices.Sorted(maps.Keys(written)) {
		answer := strings.TrimSpace(written[question])
		if !schema.MadeOf(question, "/.+-:") || !strings.Contains(question, "/") {
			return nil, schema.MustBe("a map from questions such as postfix/mailname", question)
		}
		// debconf reads a final backslash as a continued line, and \n as a line break.
		if !schema.IsLine(answer) || strings.HasSuffix(answer, `\`) || strings.Contains(answer, `\n`) {
			return nil, fmt.Errorf(`must answer %s in one line, with no \n and no \ at its end`, question)
		}
		read[question] = answer
	}
	return read, nil
}}

// answersOf lists the plain answers and then the passwords, each sorted.
func answersOf(v schema.Values) (all []Answer) {
	for _, slot := range []string{"debconf", "debconfPasswords"} {
		given := schema.Get[map[string]string](v, slot)
		if pending, waits := v[slot].(schema.Pending); waits {
			given, _ = pending.Written.(map[string]string)
		}
		for _, question := range slices.Sorted(maps.Keys(given)) {
			all = append(all, Answer{question, given[question], slot != "debconf"})
		}
	}
	return all
}

func checkAnswers(v schema.Values) error {
	seen := map[string]bool{}
	for _, answer := range answersOf(v) {
		if seen[answer.Question] {
			return schema.FieldError{Slot: "debconfPasswords", Message: "answers " + answer.Question + " twice"}
		}
		seen[answer.Question] = true
	}
	return nil
}
