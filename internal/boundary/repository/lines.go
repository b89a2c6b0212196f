package repository

import (
	"regexp"
	"slices"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
	"kedge/internal/manifest"
	"kedge/internal/phrase"
)

// translateLines makes one claim on each file that Line resources edit: that it has all of their lines.
func translateLines(translators []*translator) *setting.List {
	var list setting.List
	var files []string
	byFile := map[string][]*translator{}
	for _, t := range translators {
		file := target(t.line().Path)
		if byFile[file] == nil {
			files = append(files, file)
		}
		byFile[file] = append(byFile[file], t)
	}
	for _, file := range files {
		editors := byFile[file]
		value := "edited by " + editors[0].resource.Ref.String()
		if len(editors) > 1 {
			value += " and " + phrase.Count(len(editors)-1, "other")
		}
		if slices.ContainsFunc(editors, func(t *translator) bool { return t.resource.Err != nil }) {
			value = source.Hole
		}
		list.Set(setting.Content(file), value, editors[0].at("line")).Judge = func(provisioned *boundary.Definition) boundary.Verdict {
			if provisioned.Body == nil {
				return boundary.Conflict
			}
			lines := strings.Split(*provisioned.Body, "\n")
			if slices.ContainsFunc(editors, func(t *translator) bool { return !satisfied(t.line(), lines) }) {
				return boundary.Conflict
			}
			return boundary.Agree
		}
		for _, t := range editors {
			if line := t.line(); line.Line != "" && !line.Absent && t.resource.Err == nil {
				list.Sensitive = t.resource.Sensitive
				list.Inside(file, line.Line, source.At(t.at("line")))
				list.Sensitive = false
			}
		}
	}
	return &list
}

func (t *translator) line() *manifest.Line {
	line, _ := t.resource.Desired.(*manifest.Line) // only Lines are asked
	return line
}

func satisfied(line *manifest.Line, lines []string) bool {
	if line.Replace != nil {
		replacement, err := line.Replacement()
		return err == nil && !slices.ContainsFunc(lines, func(text string) bool { return replacement.Apply(text) != text })
	}
	if line.Absent && line.Match != "" {
		return !slices.ContainsFunc(lines, regexp.MustCompile(line.Match).MatchString)
	}
	return slices.Contains(lines, line.Line) != line.Absent
}
