package software

import (
	"cmp"
	"slices"
	"strings"
)

const (
	debconfAnswers   = "/var/cache/debconf/config.dat"
	debconfPasswords = "/var/cache/debconf/passwords.dat"
	debconfTemplates = "/var/cache/debconf/templates.dat"
)

// debconfFile holds the paragraphs of debconf's questions or templates by name.
type debconfFile map[string]string

func (t *tools) readDebconf(paths ...string) (debconfFile, error) {
	file := debconfFile{}
	for _, path := range paths {
		text, err := t.read(path)
		if err != nil {
			return nil, err
		}
		for stanza := range strings.SplitSeq(text, "\n\n") {
			file[field(stanza, "Name:")] = stanza
		}
	}
	return file, nil
}

// value reports false for a question that has only its default.
func (f debconfFile) value(question string) (string, bool) {
	return field(f[question], "Value:"), strings.Contains(f[question], "\nValue:")
}

// seen reports whether somebody has answered a question, rather than a package's own script.
func (f debconfFile) seen(question string) bool {
	return slices.Contains(strings.Split(field(f[question], "Flags:"), ", "), "seen")
}

// questionTypes returns a function that gives a question's type, or "" if no package has brought the question yet.
func (t *tools) questionTypes() (func(question string) string, error) {
	questions, err := t.readDebconf(debconfAnswers, debconfPasswords)
	if err != nil {
		return nil, err
	}
	templates, err := t.readDebconf(debconfTemplates)
	return func(question string) string {
		template := templates[cmp.Or(field(questions[question], "Template:"), question)]
		// That is what debconf makes for an answer that comes before its question.
		if field(template, "Description:") == "Dummy template" {
			return ""
		}
		return field(template, "Type:")
	}, err
}
