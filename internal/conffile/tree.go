package conffile

import (
	"slices"
	"strings"
)

// object is a mapping of JSON or YAML, or an inline table of TOML.
type object struct {
	members []*member
	// inside is what lies between the braces, if it has them.
	inside span
	braced bool
}

// member is a name and its value. Its span is from the start of the one to the end of the other.
type member struct {
	span
	name string
	// value starts right after the colon in YAML, where the blanks and newlines that follow are part of it.
	value  span
	object *object
	null   bool
}

// addMember writes one more member between the braces, laid out like the last one.
func (o *object) addMember(text, written, comma string) string {
	if len(o.members) == 0 {
		return replace(text, span{o.inside.start, o.inside.start}, written)
	}
	last := o.members[len(o.members)-1]
	if o.isTall(text) {
		comma = "," + newline(text) + indentAt(text, last.start)
	}
	return replace(text, span{last.end, last.end}, comma+written)
}

// isTall reports whether the last member starts a line.
func (o *object) isTall(text string) bool {
	last := o.members[len(o.members)-1]
	return isBlank(text[lineStart(text, last.start):last.start])
}

// dropMember takes a member and one comma from between the braces.
func (o *object) dropMember(text string, m *member) (string, error) {
	cut := o.inside
	if i := slices.Index(o.members, m); i > 0 {
		cut = span{o.members[i-1].end, m.end}
	} else if len(o.members) > 1 {
		cut = span{m.start, o.members[1].start}
	}
	if strings.Contains(text[cut.start:m.start]+text[m.end:cut.end], "#") {
		return "", errorAt(text, m.start, "%s cannot be taken from between its braces without a comment; remove it by hand", m.name)
	}
	return replace(text, cut, ""), nil
}

// tree is a document whose objects each lie in one piece, as in JSON and YAML.
type tree struct {
	data
	text string
	// root has no name, and its value is the whole document.
	root   *member
	writer treeWriter
}

// treeWriter is what differs between the formats. A trail leads from the root to a member.
type treeWriter interface {
	// obstacle says why a key cannot be managed, or with changing, why it cannot be changed.
	obstacle(trail []*member, e Entry, changing bool) error
	replace(trail []*member, value any) string
	// add puts a value, below these names, into the last member of the trail: an object, or null.
	add(trail []*member, names Key, value any) string
	remove(trail []*member) (string, error)
}

// follow goes as far towards a key as the file does. The trail is longer than the key if that is there.
func (t *tree) follow(e Entry, changing bool) ([]*member, error) {
	trail := []*member{t.root}
	for depth, name := range e.Key {
		if trail[depth].object == nil {
			break
		}
		for _, m := range trail[depth].object.members {
			if m.name != name {
				continue
			}
			if len(trail) > depth+1 {
				return nil, errorAt(t.text, m.start, "%s stands twice, here and on line %d", e.Key[:depth+1], lineNumber(t.text, trail[depth+1].start))
			}
			trail = append(trail, m)
		}
		if len(trail) == depth+1 {
			break
		}
	}
	if err := t.writer.obstacle(trail, e, changing); err != nil {
		return nil, err
	}
	if last := trail[len(trail)-1]; len(trail) <= len(e.Key) && last.object == nil && !last.null && !e.Unset {
		return nil, errorAt(t.text, last.start, "%s holds no keys, so %s cannot lie in it", e.Key[:len(trail)-1], e.Key)
	}
	return trail, nil
}

func (t *tree) holds(e Entry) (bool, error) {
	_, err := t.follow(e, false)
	return err == nil && t.has(e), err
}

func (t *tree) write(e Entry) (string, error) {
	trail, err := t.follow(e, true)
	switch {
	case err != nil:
		return "", err
	case e.Unset:
		return t.writer.remove(trail)
	case len(trail) > len(e.Key):
		return t.writer.replace(trail, e.Value), nil
	}
	return t.writer.add(trail, e.Key[len(trail)-1:], e.Value), nil
}

func (t *tree) origin(key Key) (Origin, error) {
	trail, err := t.follow(Entry{Key: key}, false)
	if err != nil {
		return Origin{}, err
	}
	last := trail[len(trail)-1]
	written := []byte(last.value.of(t.text))
	switch {
	case len(trail) > len(key):
		return Origin{Places: []Place{{Text: written}}}, nil
	case last.null || len(last.object.members) == 0:
		return Origin{Hollow: &Hollow{Depth: len(trail) - 1, Text: written}}, nil
	}
	return Origin{}, nil
}

func (t *tree) restore(key Key, origin Origin) (string, error) {
	trail, err := t.follow(Entry{Key: key}, false)
	if err != nil {
		return "", err
	}
	there := len(trail) > len(key)
	if len(origin.Places) > 0 {
		if was := string(origin.Places[0].Text); !there || trail[len(key)].value.of(t.text) != was {
			return t.write(Entry{Key: key, Value: verbatim(was)})
		}
		return t.text, nil
	}
	if !there {
		return t.text, nil
	}
	if _, err := t.follow(Entry{Key: key}, true); err != nil {
		return "", err
	}
	for ; ; trail = trail[:len(trail)-1] {
		depth := len(trail) - 2
		parent, m := trail[depth], trail[depth+1]
		alone := len(parent.object.members) == 1 && !strings.Contains(t.text[parent.value.start:m.start]+t.text[m.end:parent.end], "#")
		if hollow := origin.Hollow; alone && hollow != nil && hollow.Depth == depth && (depth > 0 || parent.object.braced) {
			if depth == 0 && isBlank(string(hollow.Text)) {
				return string(hollow.Text), nil
			}
			return replace(t.text, parent.value, string(hollow.Text)), nil
		}
		if !alone || depth == 0 {
			return t.writer.remove(trail)
		}
	}
}
