package plain

import (
	"strings"

	"kedge/internal/boundary"
)

// Lines reads a configuration record made of lines like this:
//
//	machine/web  package.nginx = 1.22.1
func Lines(file, data string) (boundary.Record, error) {
	s, b := newScanner(file, data), newBuilder(data)
	hosts := map[string]bool{}
	for s.more() {
		at := s.at
		kind := s.name(".")
		slash := s.accept("/")
		name := s.name(`.[]"`)
		if kind == "" || !slash || name == "" || s.atLineEnd() {
			return boundary.Record{}, at.Errorf("expected TYPE/NAME KEY = VALUE")
		}
		key, err := s.key()
		if err != nil {
			return boundary.Record{}, err
		}
		value, err := s.value("the value of "+key, spaces+"\n")
		if err != nil {
			return boundary.Record{}, err
		}
		if !s.atLineEnd() {
			return boundary.Record{}, at.Errorf("more follows the value of %s: put double quotes around a value with spaces", key)
		}
		b.define(kind+"."+name+"."+key, value, at)
		if kind == "machine" && !hosts[name] {
			hosts[name] = true
			b.Machines = append(b.Machines, boundary.Machine{Names: []string{name}, At: at})
		}
	}
	return b.finish(file), nil
}

// Inventory reads lines of an item and its natural layer. The result is never nil.
func Inventory(file, data string) ([]boundary.Item, error) {
	s := newScanner(file, data)
	items := []boundary.Item{}
	layers := map[string]boundary.Layer{}
	for s.more() {
		at := s.at
		name := s.name(itemExtra)
		s.skipSpaces()
		layer := boundary.Layer(strings.ToLower(s.name("")))
		if name == "" || layer != boundary.Resource && layer != boundary.Content || !s.atLineEnd() {
			return nil, at.Errorf("expected an item and its layer, resource or content")
		}
		switch earlier, repeated := layers[name]; {
		case !repeated:
			layers[name] = layer
			items = append(items, boundary.Item{Name: name, Layer: layer})
		case earlier != layer:
			return nil, at.Errorf("%s is already listed as %s", name, earlier)
		}
	}
	return items, nil
}

// itemExtra admits the addresses of Terraform, such as aws_instance.web["a"].
const itemExtra = keyExtra + `"`

// Changes reads one changed item on each line.
func Changes(file, data string) ([]boundary.Change, error) {
	s := newScanner(file, data)
	var changes []boundary.Change
	for s.more() {
		change := boundary.Change{At: s.at}
		change.Item = s.name(itemExtra)
		if change.Item == "" || !s.atLineEnd() {
			return nil, change.At.Errorf("expected one item on each line")
		}
		changes = append(changes, change)
	}
	return changes, nil
}
