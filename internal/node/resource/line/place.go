package line

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/partial"
)

// placement is where one Line stands in one version of its file.
type placement struct {
	*document
	line *manifest.Line
	// hits index the lines that the resource replaces or drops, in its one section.
	hits []int
	// section takes the line if there is no hit. It is -1 if it has to be made first.
	section int
	// index is where in that section it goes, and remark what a report should say of that.
	index  int
	remark string
}

// place finds a Line's section. If that is ambiguous, it returns an error, and the hits in all candidates.
func (p provider) place(line *manifest.Line, path, text string) (placement, error) {
	at := placement{document: parse(path, text), line: line}
	matches, err := matcher(line.Match)
	if err != nil {
		return at, err
	}
	_, isHeader := at.syntax.header(line.Line)
	name, named := "", line.Section != nil
	if named {
		name = *line.Section
	}
	// An indented line is meant for a block, and so may any be if the manifest builds blocks from Lines.
	topLevel := !named && !line.Absent && at.syntax.isGlobal(line.Line)
	unsure := topLevel && len(at.names) > 1 && p.declaresHeader(line.Path, at.syntax)
	named = named || topLevel && !unsure

	var matched, equal, outside []int
	for i := range at.lines {
		text := at.text(i)
		if named && (!at.isNamed(at.in[i], name) || at.opens(i)) {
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
			line.Path, partial.Numbers(outside))
	case len(at.hits) == 0 && named:
		err = at.findSection(name)
	case len(at.hits) == 0:
		at.section = at.before(len(at.lines))
	case isHeader:
		at.section = at.in[at.hits[0]]
	default:
		err = at.keepToOneSection(matched)
	}
	if err == nil && len(at.hits) == 0 && at.section >= 0 && !line.Absent {
		err = at.findIndex(p.Env, path, named)
	}
	return at, err
}

// findIndex places a new line. Its anchor chooses the section, unless that is named.
func (at *placement) findIndex(env *resource.Env, path string, named bool) (err error) {
	anchor := at.line.Anchor
	at.index, err = at.anchored(anchor, at.line.Line, func(i int) bool {
		return !named || at.in[i] == at.section && (anchor.After != "" || !at.opens(i))
	})
	switch {
	case at.index >= 0:
	case at.section == at.before(len(at.lines)) && (at.section > 0 || len(at.names) == 1 || at.opensItself()):
		at.index, at.remark = len(at.lines), unanchored(anchor)
	default:
		at.index, at.remark = at.end(at.section), unanchored(anchor)
	}
	at.index = at.outsideBlocks(env, path, at.index, anchor)
	if named && at.before(at.index) != at.section {
		return fmt.Errorf("cannot add the line to %s: its place in its section lies within a Block", at.line.Path)
	}
	at.section = at.before(at.index)
	return err
}

func isIndented(line string) bool { return strings.TrimLeft(line, " \t") != line }

func matcher(expression string) (func(string) bool, error) {
	if expression == "" {
		return func(string) bool { return false }, nil
	}
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("cannot read a regular expression: %w", err)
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
		return fmt.Errorf("cannot tell which section of %s is meant: lines %s open one of that name", at.line.Path, partial.Numbers(starts))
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
			at.line.Path, partial.Numbers(matched))
	}
	at.hits = slices.DeleteFunc(at.hits, elsewhere)
	return nil
}

// edited returns the text with the line in place of the first hit and no other hit left, or with the line at
// its index. It uses the placement up.
func (at *placement) edited() string {
	line, drop := at.line, at.hits
	switch {
	case line.Absent:
	case len(at.hits) > 0 && line.Match == "":
		drop = nil
	case len(at.hits) > 0:
		at.set(at.hits[0], line.Line)
		drop = at.hits[1:]
	case at.section < 0:
		at.insert(len(at.lines), at.title(*line.Section), line.Line)
	default:
		at.insert(at.index, line.Line)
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
