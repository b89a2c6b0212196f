package software

import (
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
	paths, files := s.paths(want.ID), map[string][]byte{}
	own := aptSource{uri: want.URL, suite: cmp.Or(want.Suite, t.Host.OSRelease().Codename)}
	if own.suite == "" {
		return nil, errors.New("the repository needs a suite, as os-release names no codename")
	}
	text := fmt.Sprintf("%sTypes: deb\nURIs: %s\nSuites: %s\n", managedNotice, own.uri, own.suite)
	if !strings.HasSuffix(own.suite, "/") {
		text += "Components: " + cmp.Or(strings.Join(want.Components, " "), "main") + "\n"
	} else if len(want.Components) > 0 {
		return nil, errors.New("a suite that ends in / is a flat repository, which has no components")
	}
	// apt goes by the suffix to tell an armoured key from a binary one.
	switch {
	case key == nil:
	case isArmoured(key):
		own.signedBy = paths[1]
	case slices.Contains([]byte{0x98, 0x99, 0x9a, 0xc6}, key[0]): // the tags of a public-key packet
		own.signedBy = paths[2]
	default:
		return nil, errors.New("the signing key is not an OpenPGP public key")
	}
	if key != nil {
		files[own.signedBy] = key
		text += "Signed-By: " + own.signedBy + "\n"
	} else if own.trusted = want.Unsigned; own.trusted {
		text += "Trusted: yes\n"
	}
	if !isEnabled(want) {
		files[paths[0]] = []byte(text + "Enabled: no\n")
		return files, nil
	}
	files[paths[0]] = []byte(text)
	return files, refuseConflict(t, paths[0], own)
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

// refuseConflict looks for the same suite under other trust, which makes every apt command fail.
func refuseConflict(t *tools, path string, own aptSource) error {
	files, err := t.otherFiles(aptSourceDir, path, ".list", ".sources")
	if err != nil {
		return err
	}
	if files[aptSourceList], err = t.read(aptSourceList); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		parse := parseSourceLines
		if strings.HasSuffix(name, ".sources") {
			parse = parseSourceStanzas
		}
		for _, other := range parse(files[name]) {
			same := strings.TrimRight(other.uri, "/") == strings.TrimRight(own.uri, "/") && other.suite == own.suite
			if same && (other.signedBy != own.signedBy || other.trusted != own.trusted) {
				return fmt.Errorf("%s lists the same repository with another key, which apt refuses; remove that entry", name)
			}
		}
	}
	return nil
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
