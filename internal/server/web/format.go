package web

import (
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"kedge/internal/phrase"
)

// formats are the functions of the templates.
func formats(now func() time.Time) template.FuncMap {
	return template.FuncMap{
		"asset":    assetPath,
		"list":     func(items ...any) []any { return items },
		"join":     strings.Join,
		"minus":    func(a, b int) int { return a - b },
		"number":   number,
		"count":    count,
		"sentence": sentence,
		"words":    words,
		"json":     asJSON,
		"bytes":    func(size int64) string { return humanize.Bytes(uint64(size)) },
		"seconds":  func(n int) string { return span(time.Duration(n) * time.Second) },
		"millis":   func(n float64) string { return span(time.Duration(n * float64(time.Millisecond))) },
		"stamp":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"rfc3339":  func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"ago":      func(t time.Time) string { return ago(now().Sub(t)) },
		"future":   func(t time.Time) bool { return t.After(now()) },
		"until":    func(t time.Time) string { return span(max(t.Sub(now()).Round(time.Second), time.Second)) },
		"diff":     splitDiff,
		"percent":  percent,
		"effect":   effectOf,
		"roll":     newRoll,
	}
}

func number(n int) string { return humanize.Comma(int64(n)) }

// count gives "1 machine" or "2,500 machines".
func count(n int, noun string) string { return number(n) + " " + phrase.Agree(n, noun, noun+"s") }

// sentence makes the text of an error fit to stand alone.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// words turns the name of a state into its label.
func words(state any) string { return strings.ReplaceAll(fmt.Sprint(state), "-", " ") }

func asJSON(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the template does that
	err := encoder.Encode(value)
	return strings.TrimSpace(text.String()), err
}

// span gives a duration in its two largest units, such as "2h 5m".
func span(d time.Duration) string {
	if 0 < d && d < time.Second {
		return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
	}
	return strings.Join(phrase.Units(d, 2), " ")
}

// ago is coarse, so that a live page does not flicker with it.
func ago(d time.Duration) string {
	if d < time.Minute {
		return "just now"
	}
	return phrase.Units(d, 1)[0] + " ago"
}

// maxDiffLines keeps a page of many large diffs light.
const maxDiffLines = 300

type diffView struct {
	Runs []diffRun
	// Omitted counts the lines past the limit.
	Omitted int
}

// diffRun is neighbouring lines of one kind.
type diffRun struct{ Kind, Text string }

func splitDiff(diff string) diffView {
	var view diffView
	var lines int
	inHunk := false
	for line := range strings.Lines(diff) {
		if lines++; lines > maxDiffLines {
			view.Omitted++
			continue
		}
		kind := "context"
		switch {
		case strings.HasPrefix(line, "@@"):
			kind, inHunk = "header", true
		case !inHunk && (strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")):
			kind = "header"
		case line[0] == '+':
			kind = "added"
		case line[0] == '-':
			kind = "removed"
		}
		if last := len(view.Runs) - 1; last >= 0 && view.Runs[last].Kind == kind {
			view.Runs[last].Text += line
		} else {
			view.Runs = append(view.Runs, diffRun{kind, line})
		}
	}
	return view
}

// roll names the first few of some machines.
type roll struct {
	Hostnames []string
	Others    int
}

func newRoll(first []string, total int) roll {
	const most = 10
	first = first[:min(len(first), most)]
	return roll{first, total - len(first)}
}
