package software

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

const (
	aptSourceList = "/etc/apt/sources.list"
	aptSourceDir  = "/etc/apt/sources.list.d"
)

type aptSources struct{}

func (aptSources) paths(id string) []string {
	return []string{aptSourceDir + "/" + id + ".sources", "/etc/apt/keyrings/" + id + ".asc", "/etc/apt/keyrings/" + id + ".gpg"}
}

func (s aptSources) render(t *tools, want *manifest.Repository, key []byte) (map[string][]byte, error) {
	if err := checkWord("repository id", want.ID, "-._"); err != nil { // apt ignores files with other names
		return nil, err
	}
	definition, files := s.paths(want.ID)[0], map[string][]byte{}
	own := declaredSource(t, want)
	if own.suite == "" {
		return nil, errors.New("the repository needs a suite, as os-release names no codename")
	}
	text := fmt.Sprintf("%sTypes: deb\nURIs: %s\nSuites: %s\n", managedNotice, own.uri, own.suite)
	if !strings.HasSuffix(own.suite, "/") {
		text += "Components: " + cmp.Or(strings.Join(want.Components, " "), "main") + "\n"
	} else if len(want.Components) > 0 {
		return nil, errors.New("a suite that ends in / is a flat repository, which has no components")
	}
	if key != nil && s.keyPath(want.ID, key) == "" {
		return nil, errors.New("the signing key is not an OpenPGP public key")
	}
	var err error
	if own.signedBy = s.keyPath(want.ID, key); key != nil {
		files[own.signedBy] = key
	}
	if isEnabled(want) {
		if own.signedBy, err = s.agree(t, want, key, files); err != nil {
			return nil, err
		}
	}
	if key != nil {
		text += "Signed-By: " + own.signedBy + "\n"
	} else if own.trusted {
		text += "Trusted: yes\n"
	}
	if !isEnabled(want) {
		text += "Enabled: no\n"
	}
	files[definition] = []byte(text)
	return files, nil
}

// keyPath is "" for what is no key. apt goes by the suffix to tell an armoured key from a binary one.
func (s aptSources) keyPath(id string, key []byte) string {
	switch {
	case isArmoured(key):
		return s.paths(id)[1]
	case len(key) > 0 && slices.Contains([]byte{0x98, 0x99, 0x9a, 0xc6}, key[0]): // the tags of a public-key packet
		return s.paths(id)[2]
	}
	return ""
}

func (aptSources) origin(t *tools, want *manifest.Repository) string {
	return declaredSource(t, want).origin()
}

func (aptSources) checkAll(ctx context.Context, t *tools) error {
	_, err := t.ask(ctx, "apt-get", "indextargets", "--no-release-info")
	return err
}

func (s aptSources) refresh(ctx context.Context, t *tools, id string) error {
	output, err := t.fetch(ctx, "apt-get", "-q", "update", "-o", "Dir::Etc::SourceList="+s.paths(id)[0], "-o", "Dir::Etc::SourceParts=/dev/null",
		"-o", "APT::Get::List-Cleanup=false", "-o", "APT::Update::Error-Mode=any")
	if skipped := field(string(output.Stderr), "W: Skipping acquire"); err == nil && skipped != "" {
		return errors.New("apt skips acquiring " + strings.TrimPrefix(skipped, "of ")) // a component that does not exist
	}
	return err
}

// aptSource is one suite of one archive, and how it is trusted.
type aptSource struct {
	uri, suite, signedBy string
	trusted              bool
}

func declaredSource(t *tools, want *manifest.Repository) aptSource {
	return aptSource{uri: want.URL, suite: cmp.Or(want.Suite, t.Host.OSRelease().Codename), trusted: want.Unsigned && want.SigningKey == nil}
}

// origin is what apt tells sources apart by, which is neither the scheme nor the credentials.
func (s aptSource) origin() string {
	_, rest, _ := strings.Cut(s.uri, ":")
	authority, path, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
	return authority[strings.LastIndexByte(authority, '@')+1:] + "/" + strings.TrimRight(path, "/") + " " + s.suite
}

// agree returns the Signed-By of a repository. Every apt command fails unless all sources of one origin name
// the same file. So it takes that of a source which Kedge does not manage, if that holds the same key, or
// else that of the first declared one, which it adds to files. It refuses a source that is trusted otherwise.
func (s aptSources) agree(t *tools, want *manifest.Repository, key []byte, files map[string][]byte) (string, error) {
	own := declaredSource(t, want)
	first, settled := s.siblings(t, want, key)
	others, err := t.otherFiles(aptSourceDir, s.paths(want.ID)[0], ".list", ".sources")
	if err != nil {
		return "", err
	}
	if others[aptSourceList], err = t.read(aptSourceList); err != nil {
		return "", err
	}
	shared, taken := s.keyPath(first, key), false
	own.signedBy = shared
	for _, name := range slices.Sorted(maps.Keys(others)) {
		parse := parseSourceLines
		if strings.HasSuffix(name, ".sources") {
			parse = parseSourceStanzas
		}
		for _, other := range parse(others[name]) {
			if settled[name] || other.origin() != own.origin() {
				continue
			}
			if theirs, _ := t.read(other.signedBy); !taken && key != nil && theirs == string(key) {
				own.signedBy = other.signedBy
			}
			if taken = true; other.signedBy != own.signedBy || other.trusted != own.trusted {
				return "", fmt.Errorf("%s lists the same repository with another key, which apt refuses; remove that entry", name)
			}
		}
	}
	if key != nil && own.signedBy == shared {
		files[shared] = key
	}
	return own.signedBy, nil
}

// siblings returns the first id among the declared repositories that share an origin and a key with want,
// and the definitions that will not contradict it once they are as declared.
func (s aptSources) siblings(t *tools, want *manifest.Repository, key []byte) (first string, settled map[string]bool) {
	first, settled = want.ID, map[string]bool{}
	for _, r := range t.Manifest.Resources {
		other, is := r.Desired.(*manifest.Repository)
		if !is || r.Err != nil || other.ID == want.ID {
			continue
		}
		if !other.Absent && isEnabled(other) && s.origin(t, other) == s.origin(t, want) {
			if otherKey, err := signingKey(other); err != nil || !bytes.Equal(otherKey, key) {
				continue
			}
			first = min(first, other.ID)
		}
		settled[s.paths(other.ID)[0]] = true
	}
	return first, settled
}

// parseSourceLines reads the form "deb [options] uri suite components".
func parseSourceLines(text string) (sources []aptSource) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 3 {
			continue
		}
		var source aptSource
		if words = words[1:]; words[0][0] == '[' {
			options, rest, _ := strings.Cut(strings.Join(words, " ")[1:], "]")
			options = strings.ReplaceAll(options, " ", "\n")
			source.signedBy, source.trusted = field(options, "signed-by="), field(options, "trusted=") == "yes"
			words = strings.Fields(rest)
		}
		if len(words) >= 2 {
			source.uri, source.suite = words[0], words[1]
			sources = append(sources, source)
		}
	}
	return sources
}

// parseSourceStanzas reads the deb822 form.
func parseSourceStanzas(text string) (sources []aptSource) {
	fields, key := map[string]string{}, ""
	for line := range strings.Lines(text + "\n\n") {
		switch {
		case line[0] == '#':
		case strings.TrimSpace(line) == "":
			sources, fields = append(sources, stanzaSources(fields)...), map[string]string{}
		case line[0] == ' ' || line[0] == '\t':
			fields[key] = strings.TrimSpace(fields[key] + line)
		default:
			name, value, _ := strings.Cut(line, ":")
			key = strings.ToLower(name)
			fields[key] = strings.TrimSpace(value)
		}
	}
	return sources
}

func stanzaSources(fields map[string]string) (sources []aptSource) {
	if enabled := strings.ToLower(fields["enabled"]); enabled == "no" || enabled == "false" {
		return nil
	}
	for uri := range strings.FieldsSeq(fields["uris"]) {
		for suite := range strings.FieldsSeq(fields["suites"]) {
			sources = append(sources, aptSource{uri: uri, suite: suite, signedBy: fields["signed-by"], trusted: fields["trusted"] == "yes"})
		}
	}
	return sources
}
