package template

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"kedge/internal/fleet/shell"
	"kedge/internal/values"
)

// traced is text whose origin matters. It is never empty, and only a template's own steps see one.
type traced struct {
	text string
	origin
}

// origin is what a text owes to secrets, and to data from outside the repository.
type origin struct {
	secret bool
	// computed means that a helper made the text, so a search for the secret may not find it.
	computed bool
	// standIn names a secret that is not known yet, and for which the text holds a StandIn.
	standIn string
	// outside lists the pieces that came from outside, but for those that mean nothing to a shell.
	outside []piece
}

type piece struct{ text, source string }

// outsideKey wraps the entry of a map whose key is such a piece.
type outsideKey struct {
	entry  any
	source string
}

// Span is the place in a template's output of text from outside the repository.
type Span struct {
	Start, End int
	// Source names the data, such as values.app.flags.
	Source string
}

// Marker marks the data from outside the repository below one root.
type Marker struct {
	Root string
	// Secret reports whether the text at some keys holds a secret. A key of a list is its index. It may be nil.
	Secret func(keys []string) bool
}

// Mark changes merged, which is given laid over own, so that templates follow the text that is given's.
func (m Marker) Mark(merged, given, own map[string]any) { m.mark(merged, given, own, nil) }

func (m Marker) mark(merged, given, own any, keys []string) any {
	switch merged := merged.(type) {
	case string:
		return m.text(merged, keys)
	case func() any:
		keys = slices.Clone(keys)
		return sync.OnceValue(func() any {
			found := values.Clone(merged())
			return m.mark(found, found, nil, keys)
		})
	case []any:
		for i, item := range merged {
			merged[i] = m.mark(item, item, nil, append(keys, strconv.Itoa(i)))
		}
	case map[string]any:
		given, _ := given.(map[string]any)
		own, _ := own.(map[string]any)
		for key := range given {
			lower, isOwn := own[key]
			if merged[key] = m.mark(merged[key], given[key], lower, append(keys, key)); !isOwn && !shell.Plain(key) {
				merged[key] = outsideKey{merged[key], "a key of " + Ref{Root: m.Root, Keys: keys}.String()}
			}
		}
	}
	return merged
}

func (m Marker) text(text string, keys []string) any {
	from := origin{secret: m.Secret != nil && m.Secret(keys)}
	if !shell.Plain(text) {
		from.outside = []piece{{text, Ref{Root: m.Root, Keys: keys}.String()}}
	}
	return from.of(text)
}

func (o origin) matters() bool { return o.secret || len(o.outside) > 0 }

// of gives text this origin.
func (o origin) of(text string) any {
	if text == "" || !o.matters() {
		return text
	}
	return &traced{text, o}
}

// add takes in the origin of all that is in a value.
func (o *origin) add(value any) {
	switch value := value.(type) {
	case *traced:
		o.secret, o.computed, o.outside = o.secret || value.secret, o.computed || value.computed, append(o.outside, value.outside...)
		o.standIn = max(o.standIn, value.standIn)
	case []any:
		for _, item := range value {
			o.add(item)
		}
	case map[string]any:
		for key := range value {
			entry := entryOf(value, key)
			o.add(entry.Key)
			o.add(entry.Value)
		}
	}
}

func entryOf(object map[string]any, key string) Entry {
	if wrapped, is := object[key].(outsideKey); is {
		return Entry{origin{outside: []piece{{key, wrapped.source}}}.of(key), wrapped.entry}
	}
	return Entry{key, object[key]}
}

// flow is what a helper does with the text of its arguments.
type flow int

const (
	// rewrites is the safe assumption: any part of the result may owe something to any argument.
	rewrites flow = iota
	// inspects rewrites, and may fail or decide by the text, so it has no answer for a StandIn.
	inspects
	// measures is inspects for the arguments themselves, and not for the entries of a list or a map.
	measures
	// selects returns one of the arguments, or an entry of one, as it is.
	selects
	// concatenates leaves each piece of text whole.
	concatenates
	// formats concatenates if its format has only plain verbs.
	formats
	// vouches lets its argument be shell code.
	vouches
)

// awaited names a secret without which a helper has no answer, or is empty.
func (f flow) awaited(args []any) string {
	var from origin
	switch {
	case f == inspects:
		from.add(args)
	// A comparison with "" only asks whether a secret is given.
	case f == measures && (len(args) != 2 || !slices.Contains(args, any(""))):
		for _, arg := range args {
			if IsMarked(arg) {
				from.add(arg)
			}
		}
	}
	return from.standIn
}

// carry gives the text that a helper has made the origin of its arguments.
func (f flow) carry(result string, args []any) any {
	if f == selects {
		return result
	}
	return f.originOf(result, args).of(result)
}

func (f flow) originOf(result string, args []any) origin {
	from := origin{computed: true}
	from.add(args)
	switch {
	case len(from.outside) == 0, f == concatenates, f == formats && onlyInserts(args[0]):
	case f == vouches:
		from.outside = nil
	default:
		return from.rewritten(result)
	}
	return from
}

// rewritten is the origin of a text in which the pieces from outside can no longer be told apart.
func (o origin) rewritten(text string) origin {
	if len(o.outside) == 0 || shell.Plain(text) {
		o.outside = nil
		return o
	}
	first := slices.MinFunc(o.outside, func(a, b piece) int { return strings.Compare(a.source, b.source) })
	o.outside = []piece{{text, first.source}}
	return o
}

func onlyInserts(format any) bool {
	text, own := format.(string)
	for _, verb := range []string{"%%", "%s", "%v", "%d"} {
		text = strings.ReplaceAll(text, verb, "")
	}
	return own && !strings.Contains(text, "%")
}

// Conceal copies a value, with what hide makes of each text that holds a secret. The copy has no marks.
func Conceal(value any, hide func(string) string) any {
	return mapScalars(value, func(scalar any) any {
		marked, is := scalar.(*traced)
		switch {
		case !is:
			return scalar
		case marked.secret && hide != nil:
			return hide(marked.text)
		}
		return marked.text
	})
}

func unmarked(value any) any { return Conceal(value, nil) }

// yield notes that a value leaves a template, at an offset of its output, and returns it without marks.
func (s *Scope) yield(value any, offset int) any {
	var from origin
	if from.add(value); from.secret {
		s.Secrets++
	}
	if single, is := value.(*traced); is {
		// Several lines are most likely a document, whose other lines must not be hidden everywhere.
		if line := strings.TrimSpace(single.text); from.secret && from.computed && !strings.Contains(line, "\n") {
			s.Computed = append(s.Computed, line)
		}
		if s.Locate {
			s.locate(single, offset)
		}
	}
	if from.matters() {
		return unmarked(value)
	}
	return value
}

// locate counts every place at which a piece could be.
func (s *Scope) locate(t *traced, offset int) {
	seen := map[string]bool{}
	for _, p := range t.outside {
		for at := 0; !seen[p.text]; at++ {
			next := strings.Index(t.text[at:], p.text)
			if seen[p.text] = next < 0; next >= 0 {
				at += next
				s.Outside = append(s.Outside, Span{offset + at, offset + at + len(p.text), p.source})
			}
		}
	}
}
