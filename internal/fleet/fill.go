package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// set gives the instance the value of one setting, or a problem.
func (r renderer) set(s *setting) {
	value := s.value
	if value == nil {
		if barredRoots(s.field) != nil {
			r.public = s.field.Name
		}
		if value = r.read(s); value == nil {
			return
		}
	}
	r.public = ""
	if name, known := value.(string); known && s.field.Use != schema.Literal {
		if value = r.follow(s, name); value == nil {
			return
		}
	}
	if refs, is := value.([]manifest.Ref); is {
		r.addEdges(s, refs)
	}
	if !s.field.Is(schema.United) && s != r.from.forEach {
		r.values[s.field.Slot()] = value
	}
}

// read fills in a setting's placeholders and checks the result. It returns nil after a problem.
func (r renderer) read(s *setting) any {
	unknown, secrets := len(r.scope.Unknown), len(r.secrets)
	refusals, flows := len(r.refusals), r.scope.Secrets
	r.scope.Blank = 0
	written, ok := r.fill(s)
	if !ok {
		return nil
	}
	if r.waits(unknown, secrets) {
		return schema.Pending{Written: written}
	}
	value, err := s.field.Kind.Read(written)
	if text, is := written.(string); is && err == nil && s.field.Kind.IsPath && endsAt(text, r.scope.Blank) {
		err = errors.New("ends in a placeholder that is empty, so it would name the directory above")
	}
	if err != nil {
		r.problems.add(s.at, "%s %v", s.field.Name, discreet(err, r.scope.Secrets > flows))
		return nil
	}
	if len(r.refusals) > refusals {
		return schema.Pending{Written: written}
	}
	return value
}

// endsAt reports whether the last element of a path would have started at an offset.
func endsAt(name string, offset int) bool {
	return strings.HasSuffix(name[:offset], "/") && strings.Trim(name[offset:], "/") == ""
}

// waits reports whether an unknown key or a stand-in for a secret was read since there were so many.
func (r renderer) waits(unknown, secrets int) bool {
	return len(r.scope.Unknown) > unknown || len(r.secrets) > secrets && !r.revealed
}

// fill is written with the placeholders filled in. A placeholder that stands alone may bring a list or a map.
func (r renderer) fill(s *setting) (any, bool) {
	if s.nested != nil {
		return r.fillNested(s)
	}
	texts := make([]string, 0, len(s.items))
	for _, item := range s.items {
		value, err := r.evaluateItem(s, item, texts)
		list, isList := value.([]any)
		object, isMap := value.(map[string]any)
		switch {
		case err != nil:
		case isMap && s.shape == yaml.ScalarNode && s.field.Kind.TakesMap():
			pairs := make(map[string]string, len(object))
			for _, key := range slices.Sorted(maps.Keys(object)) {
				if pairs[key], err = template.Text(object[key]); err != nil {
					break
				}
			}
			if err == nil {
				return pairs, true
			}
		case isList && s.field.Kind.TakesList():
			texts, err = appendTexts(texts, list...)
		default:
			if texts, err = appendTexts(texts, value); err == nil && s.shape == yaml.ScalarNode {
				return texts[0], true
			}
		}
		if err != nil {
			r.problems.addError(item.place(err))
			return nil, false
		}
	}
	return s.shaped(texts), true
}

func appendTexts(texts []string, values ...any) ([]string, error) {
	for _, value := range values {
		text, err := template.Text(value)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func (r renderer) evaluate(t text) (any, error) {
	if t.template == nil {
		return t.raw, nil
	}
	secrets, deferred := r.scope.Secrets, r.scope.Deferred
	value, err := r.run(t, t.template.Value)
	if r.public != "" && r.within != nil && err == nil && (r.scope.Secrets > secrets || r.scope.Deferred > deferred) && r.readsHeld(t) {
		err = fmt.Errorf("%s cannot use secrets, and a parameter brings one", r.public)
	}
	return value, err
}

func (r renderer) readsHeld(t text) bool {
	return slices.ContainsFunc(t.refs(), func(ref template.Ref) bool { return r.secretsBehind(ref) != nil })
}

// run notes every secret that the text names, whether or not this host's branches reach it.
func (r renderer) run(t text, evaluate func(*template.Scope) (any, error)) (any, error) {
	before := len(r.secrets)
	for _, ref := range t.template.Refs {
		switch {
		case ref.Root == template.Secrets:
			if err := schema.CheckSecretName(ref.Keys[0]); err != nil {
				return nil, fmt.Errorf("what follows secrets. %w", err)
			}
			r.secrets = append(r.secrets, ref.Keys[0])
		case r.within != nil && r.public == "":
			r.secrets = append(r.secrets, r.secretsBehind(ref)...)
		}
	}
	r.sensitive = r.sensitive || len(r.secrets) > before
	unknown, deferred := len(r.scope.Unknown), r.scope.Deferred
	value, err := evaluate(r.scope)
	// A machine that has no address yet is no fault of the repository, and must not stop all else.
	if ref := template.Missing(err); isMachineFact(ref) {
		value, err, r.scope.Unknown = "", nil, append(r.scope.Unknown, ref.String())
	}
	if len(r.scope.Unknown) > unknown {
		r.undecided = append(r.undecided, t.template)
	}
	if r.scope.Deferred > deferred {
		r.noteDeferred(t.template)
	}
	return value, err
}

// follow returns what a path or a secret's name stands for, or nil after a problem.
func (r renderer) follow(s *setting, name string) any {
	var (
		value any
		err   error
	)
	switch s.field.Use {
	case schema.SecretName:
		value, err = r.secret(s, name)
	case schema.TemplateFile:
		return r.renderFile(s, s.pathTo(name))
	default:
		value, err = r.files.source(s, name)
	}
	if err != nil {
		r.problems.addError(s.at, fmt.Errorf("%s %w", s.field.Name, err))
		return nil
	}
	return value
}

// source finds the file or the tree that a setting names.
func (f *files) source(s *setting, relative string) (any, error) {
	if err := f.confine(s, s.pathTo(relative)); err != nil {
		return nil, err
	}
	if s.field.Use == schema.SourceFile {
		found, err := f.find(s.pathTo(relative), 0)
		return sourceFile(found), err
	}
	found, err := f.find(s.pathTo(relative), fs.ModeDir)
	if err != nil {
		return nil, err
	}
	return f.tree(found)
}

// confine refuses a path, or a link on the way, that leads a module to the fleet's other files.
func (f *files) confine(s *setting, name string) error {
	m := s.of.layer.module
	if m == nil {
		return nil
	}
	found, _, err := f.locate(name)
	if err != nil {
		found = name
	}
	if _, inside := below(m.folder, found); !inside {
		return fmt.Errorf("%s leaves the folder of the module", name)
	}
	return nil
}

func (r renderer) secret(s *setting, name string) (any, error) {
	r.secrets = append(r.secrets, name)
	secret, err := r.scope.Data.Secret(name)
	switch {
	case err != nil || !r.revealed:
		return schema.Pending{Written: secret}, err
	case s.field.Name != "passwordRef":
		return secret, nil
	}
	return manifest.PasswordHash(secret)
}

// templateText reads the template file that a setting names.
func (f *files) templateText(s *setting, name string, problems *Problems) (text, bool) {
	if err := f.confine(s, name); err != nil {
		problems.add(s.at, "template %v", err)
		return text{}, false
	}
	before := len(*problems)
	parsed, err := f.template(name)
	file := text{template: parsed, at: Position{File: name, Column: 1}, block: true}
	if _, inFile := errors.AsType[*template.Error](err); inFile {
		problems.addError(file.place(err))
	} else if err != nil {
		problems.add(s.at, "template %v", err)
	}
	s.of.layer.module.checkTexts([]text{file}, problems)
	return file, len(*problems) == before
}

func (r renderer) renderFile(s *setting, name string) any {
	file, ok := r.files.templateText(s, name, &r.problems)
	if !ok {
		return nil
	}
	unknown, secrets := len(r.scope.Unknown), len(r.secrets)
	value, err := r.evaluate(file)
	var content string
	if err == nil {
		content, err = template.Text(value)
	}
	switch {
	case err != nil:
		at, cause := file.place(err)
		at.Line = max(at.Line, 1)
		r.problems.addError(at, cause)
		return nil
	case r.waits(unknown, secrets):
		return schema.Pending{Written: content}
	}
	return content
}
