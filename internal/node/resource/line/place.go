package line

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/manifest"
)

// placement is where one Line stands in one version of its file.
type placement struct {
	*document
	line *manifest.Line
	// hits index the lines that the resource replaces or drops, in its one section.
	hits []int
	// section takes the line if there is no hit. It is -1 if it has to be made first.
	section int
}

// place finds a Line's section. If that is ambiguous, it returns an error, and the hits in all candidates.
func (p provider) place(line *manifest.Line, path, text string) (placement, error) {
	at := placement{document: parse(path, text), line: line}
	matches, err := matcher(line)
	if err != nil {
		return at, err
	}
	_, isHeader := at.syntax.header(line.Line)
	name, named := "", line.Section != nil
	if named {
		name = *line.Section
	}
	// An indented line is meant for a block, and so may any be if the manifest builds blocks from Lines.
	topLevel := at.syntax == sshd && !named && !isHeader && !line.Absent && !isIndented(line.Line)
	unsure := topLevel && len(at.names) > 1 && p.declaresHeader(line.Path, at.syntax)
	named = named || topLevel && !unsure

	var matched, equal, outside []int
	for i := range at.lines {
		text := at.text(i)
		if named && (!at.isNamed(at.in[i], name) || at.in[i] > 0 && at.in[i] != at.before(i)) {
			if at.isOwn(i) {
				outside = append(outside, i)
			}
			continue
		}
		if matches(text) {
			matched = append(matched, i)
		} else if at.isOwn(i) {
			equal = append(equal, i)
		}
	}
	at.hits = slices.Sorted(slices.Values(slices.Concat(matched, equal)))
	switch {
	case len(at.hits) == 0 && unsure:
		return at, fmt.Errorf("cannot tell whether the line is global or belongs to a Match block of %s: give it a section", line.Path)
	case len(at.hits) == 0 && topLevel && outside != nil:
		// It may have been meant for that block, and made global it could shut everybody out, or let them in.
		return at, fmt.Errorf(`cannot tell whether the line is global: %s has it only in a Match block, at line %s; give it that section, or section: ""`,
			line.Path, numbers(outside))
	case len(at.hits) == 0 && named:
		return at, at.findSection(name)
	case len(at.hits) == 0:
		at.section = at.before(len(at.lines))
	case isHeader:
		at.section = at.in[at.hits[0]]
	default:
		err = at.keepToOneSection(matched)
	}
	return at, err
}

func isIndented(line string) bool { return strings.TrimLeft(line, " \t") != line }

func matcher(line *manifest.Line) (func(string) bool, error) {
	if line.Match == "" {
		return func(string) bool { return false }, nil
	}
	pattern, err := regexp.Compile(line.Match)
	if err != nil {
		return nil, fmt.Errorf("cannot read match: %w", err)
	}
	return pattern.MatchString, nil
}

func (p provider) declaresHeader(path string, s syntax) bool {
	return slices.ContainsFunc(p.Manifest.Resources, func(r *manifest.Resource) bool {
		other, is := r.Desired.(*manifest.Line)
		if is = is && other.Path == path && !other.Absent; is {
			_, is = s.header(other.Line)
		}
		return is
	})
}

// before is the section of the line before the one at i.
func (at *placement) before(i int) int {
	if i == 0 {
		return 0
	}
	return at.in[i-1]
}

// isOwn reports whether a line is the declared one. A resource that removes what matches names none, which
// must not mean the empty ones.
func (at *placement) isOwn(i int) bool { return at.line.Line != "" && at.text(i) == at.line.Line }

func (at *placement) findSection(name string) error {
	var starts []int
	at.section = -1
	for section := range at.names {
		if at.isNamed(section, name) {
			at.section, starts = section, append(starts, slices.Index(at.in, section))
		}
	}
	if at.line.Absent || len(starts) == 1 {
		return nil
	}
	if len(starts) > 1 {
		return fmt.Errorf("cannot tell which section of %s is meant: lines %s open one of that name", at.line.Path, numbers(starts))
	}
	if similar := slices.IndexFunc(at.names, func(has string) bool { return strings.EqualFold(has, tidy(name)) }); similar > 0 {
		return fmt.Errorf("cannot tell whether the section is the one at line %d of %s: their names differ only in case",
			slices.Index(at.in, similar)+1, at.line.Path)
	}
	if read, _ := at.syntax.header(at.title(name)); read != tidy(name) || strings.EqualFold(read, "Match all") {
		return fmt.Errorf("cannot add the section to %s: %s would not open one there", at.line.Path, at.title(name))
	}
	return nil
}

// keepToOneSection goes by what the expression matches, and only then by copies of the line.
func (at *placement) keepToOneSection(matched []int) error {
	if !at.line.Absent && !slices.ContainsFunc(matched, func(i int) bool { return !at.isOwn(i) }) {
		matched = at.hits[:1] // no section has anything to replace
	} else if len(matched) == 0 {
		matched = at.hits
	}
	at.section = at.in[matched[0]]
	elsewhere := func(i int) bool { return at.in[i] != at.section }
	if at.line.Absent {
		matched = at.hits // one that stayed would be the next pass's only hit
	}
	if slices.ContainsFunc(matched, elsewhere) {
		return fmt.Errorf("cannot tell which line of %s is meant: lines %s are in different sections; name one in section, or narrow match",
			at.line.Path, numbers(matched))
	}
	at.hits = slices.DeleteFunc(at.hits, elsewhere)
	return nil
}

// numbers names lines without quoting them, as they may be secret.
func numbers(indexes []int) string {
	const most = 10
	var words []string
	for _, i := range indexes[:min(len(indexes), most)] {
		words = append(words, strconv.Itoa(i+1))
	}
	if len(indexes) > most {
		words = append(words, "…")
	}
	return strings.Join(words, ", ")
}

// edited returns the text with the line in place of the first hit and no other hit left, or with the line at
// the end of its section. It uses the placement up.
func (at *placement) edited() string {
	line, drop := at.line, at.hits
	switch {
	case line.Absent:
	case len(at.hits) > 0 && line.Match == "":
		drop = nil
	case len(at.hits) > 0:
		first := at.hits[0]
		at.lines[first], drop = line.Line+at.lines[first][len(at.text(first)):], at.hits[1:]
	case at.section < 0:
		at.insert(len(at.lines), at.title(*line.Section), line.Line)
	case at.section == at.before(len(at.lines)) && (at.section > 0 || len(at.names) == 1 || at.opensItself()):
		at.insert(len(at.lines), line.Line)
	default:
		at.insert(at.end(at.section), line.Line)
	}
	for _, i := range drop {
		at.lines[i] = ""
	}
	return at.String()
}

func (at *placement) opensItself() bool {
	_, is := at.syntax.header(at.line.Line)
	return is
}
