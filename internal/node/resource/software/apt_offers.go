package software

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// offer is what apt's lists have under one name. A virtual package has no candidate.
type offer struct {
	candidate string
	versions  []string
}

// versionColumn is where a version starts in apt's table. Its priority follows, and perhaps "(phased 10%)".
const versionColumn = len(" *** ")

// offers looks names up, and returns them as apt prints them.
func (a *apt) offers(ctx context.Context, names []string) (map[string]offer, error) {
	offers := map[string]offer{}
	if len(names) == 0 {
		return offers, nil
	}
	policy, err := a.ask(ctx, append([]string{"apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "policy"}, names...)...)
	var name string
	for line := range strings.Lines(policy) {
		words := strings.Fields(strings.Replace(line, "***", "", 1))
		current := offers[name]
		switch {
		case len(words) == 1 && line[0] != ' ':
			name = strings.TrimSuffix(words[0], ":")
			offers[name] = offer{}
			continue
		case len(words) < 2:
		case words[0] == "Candidate:" && words[1] != "(none)":
			current.candidate = words[1]
		case strings.Index(line, words[0]) == versionColumn:
			current.versions = append(current.versions, words[0])
		}
		offers[name] = current
	}
	return offers, err
}

// choose returns the suffix that selects a job's version, or says why apt has nothing for it.
func (a *apt) choose(ctx context.Context, j *job, offered offer) (string, error) {
	name := j.want.Name
	if j.want.Version == "" && offered.candidate != "" {
		return "", nil
	}
	if j.want.Version != "" && offered.versions != nil {
		if i := slices.IndexFunc(offered.versions, func(v string) bool { return a.matches(v, j.want.Version) }); i >= 0 {
			return "=" + offered.versions[i], nil
		}
		return "", a.withWarnings(fmt.Errorf("cannot install %s %s: apt has only %s", name, j.want.Version, strings.Join(offered.versions, ", ")))
	}
	details, _ := a.ask(ctx, "apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "showpkg", name) // it only improves the message
	_, providers, _ := strings.Cut(details, "Reverse Provides:")
	var names []string
	for line := range strings.Lines(strings.TrimSpace(providers)) {
		provider, _, _ := strings.Cut(line, " ")
		names = append(names, provider)
	}
	if names != nil {
		slices.Sort(names)
		return "", fmt.Errorf("cannot install %s: it is a virtual package; name one of %s", name, strings.Join(slices.Compact(names), ", "))
	}
	return "", a.withWarnings(fmt.Errorf("cannot install %s: no repository offers a package of that name", name))
}

func (a *apt) withWarnings(err error) error {
	if a.warnings == nil {
		return err
	}
	return errors.Join(err, errors.New("apt-get update said: "+strings.Join(a.warnings, "\n")))
}
