package repository

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

// maxBody is the size of the largest file that is read. A larger one is compared by its digest alone.
const maxBody = 1 << 20

// translator turns one resource into settings.
type translator struct {
	setting.List
	resource   *manifest.Resource
	inspection *fleet.Inspection
	dir        string
}

// at finds a field of desired, or else the document.
func (t *translator) at(field string) boundary.Position {
	at := t.inspection.Position(t.resource.Ref, field)
	return boundary.Position{File: filepath.Join(t.dir, at.File), Line: at.Line}
}

// value returns a field's value, or a hole if it is declared but needs something that only a machine has.
func (t *translator) value(field, value string) string {
	if value != "" || t.resource.Err == nil {
		return value
	}
	if ref := t.resource.Ref; t.inspection.Position(ref, field) != t.inspection.Position(ref, "") {
		return source.Hole
	}
	return ""
}

// field calls set for a field that is managed.
func (t *translator) field(field, value string, set func(value string, at boundary.Position)) {
	if value = t.value(field, value); value != "" {
		set(value, t.at(field))
	}
}

// target is what a resource acts on, which is never left undeclared.
func target(name string) string {
	if name == "" {
		return source.Hole
	}
	return name
}

func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func set(members []string, spell func([]string) string) string {
	if members == nil {
		return ""
	}
	return spell(members)
}

func (t *translator) translate() error {
	switch d := t.resource.Desired.(type) {
	case *manifest.File:
		return t.file(d)
	case *manifest.Directory:
		return t.directory(d)
	case *manifest.Symlink:
		if t.present(setting.Content(target(d.Path)), d.Absent) {
			t.Link(target(d.Path), target(d.Target), t.at("target"))
		}
	case *manifest.Archive:
		if t.present(setting.Content(target(d.Path)), d.Absent) {
			t.Vague(setting.Content(target(d.Path)), "the machine downloads it", t.at("url"))
		}
	case *manifest.Package:
		t.pkg(d)
	case *manifest.Repository:
		t.repository(d)
	case *manifest.Service:
		state := map[string]string{"true": "running", "false": "stopped"}[optional(d.Running)]
		t.field("state", state, func(v string, at boundary.Position) { t.Service(target(d.Name), setting.State, v, at) })
		t.field("enabled", optional(d.Enabled), func(v string, at boundary.Position) { t.Service(target(d.Name), "enabled", v, at) })
	case *manifest.Sysctl:
		if d.Absent {
			t.Sysctl(target(d.Name), boundary.Absent, t.at("state"))
		} else {
			t.field("value", d.Value, func(v string, at boundary.Position) { t.Sysctl(target(d.Name), v, at) })
		}
	case *manifest.User:
		t.user(d)
	case *manifest.Group:
		t.Group(target(d.Name), setting.State, state(d.Absent), t.at("state"))
		t.field("gid", optional(d.GID), func(v string, at boundary.Position) { t.Group(target(d.Name), setting.GID, v, at) })
	case *manifest.Exec:
		t.Unreadable(t.at("command"), t.resource.Ref.String()+" runs a command that is not read")
	case *manifest.Script:
		t.Unreadable(t.at("get"), t.resource.Ref.String()+" runs commands that are not read")
	default:
		// A type that has no translation is still seen to take its path.
		if f := d.Footprint(); f.Path != "" && f.Form != manifest.FormMount && t.present(setting.Content(f.Path), f.Absent && f.Form != manifest.FormEdit) {
			t.Vague(setting.Content(f.Path), t.resource.Ref.String()+" manages it", t.at("path"))
		}
	}
	return nil
}

func state(absent bool) string {
	if absent {
		return boundary.Absent
	}
	return boundary.Present
}

// present defines an item that should be absent, and reports whether there is more to say about it.
func (t *translator) present(item string, absent bool) bool {
	if absent {
		t.Set(item, boundary.Absent, t.at("state"))
	}
	return !absent
}

func (t *translator) file(d *manifest.File) error {
	file := target(d.Path)
	if !t.present(setting.Content(file), d.Absent) {
		return nil
	}
	t.Sensitive = t.resource.Sensitive || d.Mode != nil && *d.Mode&0o004 == 0
	if d.Content != nil {
		if err := t.content(file, d.Content, t.at("content")); err != nil {
			return err
		}
	} else if t.value("content", "") != "" {
		t.Vague(setting.Content(file), "the content needs a secret, a value or a fact that is not at hand", t.at("content"))
	}
	t.Sensitive = false
	t.metadata(file, d.Mode, d.Ownership)
	return nil
}

func (t *translator) content(file string, content *manifest.Content, at boundary.Position) error {
	if content.Size > maxBody {
		t.Set(setting.Content(file), setting.Digest(content.Sum), at)
		return nil
	}
	body, err := content.Bytes()
	if err != nil {
		return at.Errorf("cannot read the content of %s: %w", t.resource.Ref, err)
	}
	t.Write(file, string(body), at, source.At(at))
	return nil
}

func (t *translator) metadata(file string, mode *manifest.Mode, ownership manifest.Ownership) {
	t.field("mode", optional(mode), func(v string, at boundary.Position) { t.Mode(file, v, at) })
	t.field("owner", ownership.Owner, func(v string, at boundary.Position) { t.Owner(file, v, "", at) })
	t.field("group", ownership.Group, func(v string, at boundary.Position) { t.Owner(file, "", v, at) })
}

func (t *translator) directory(d *manifest.Directory) error {
	dir := target(d.Path)
	if !t.present(setting.Content(dir), d.Absent) {
		t.Clears(dir, t.at("state"))
		return nil
	}
	if d.Purge {
		t.Clears(dir, t.at("purge"))
	}
	t.Set(setting.Content(dir), setting.Directory, t.at("path"))
	t.metadata(dir, d.Mode, d.Ownership)
	at := t.at("source")
	for _, entry := range d.Tree {
		switch file := path.Join(dir, entry.Path); {
		case entry.Content != nil:
			if err := t.content(file, entry.Content, at); err != nil {
				return err
			}
		case entry.Target != "":
			t.Link(file, entry.Target, at)
		default:
			t.Set(setting.Content(file), setting.Directory, at)
		}
	}
	return nil
}

func (t *translator) pkg(d *manifest.Package) {
	if version := t.value("version", d.Version); version != "" && !d.Absent {
		t.Package(target(d.Name), version, t.at("version"))
	} else {
		t.Package(target(d.Name), state(d.Absent), t.at("state"))
	}
}

func (t *translator) repository(d *manifest.Repository) {
	if d.Absent {
		t.Repository(target(d.ID), "url", boundary.Absent, t.at("state"))
		return
	}
	for _, field := range [][2]string{
		{"url", d.URL}, {"suite", d.Suite}, {"components", set(d.Components, setting.Members)},
		{"enabled", optional(d.Enabled)}, {"priority", optional(d.Priority)},
	} {
		t.field(field[0], field[1], func(v string, at boundary.Position) { t.Repository(target(d.ID), field[0], v, at) })
	}
}

func (t *translator) user(d *manifest.User) {
	name := target(d.Name)
	t.User(name, setting.State, state(d.Absent), t.at("state"))
	if d.Absent {
		return
	}
	if len(d.MemberOf) > 0 {
		t.MemberOf(name, d.MemberOf, t.at("memberOf"))
	}
	if d.Comment != nil {
		t.User(name, setting.Comment, *d.Comment, t.at("comment"))
	} else if t.value("comment", "") != "" {
		t.User(name, setting.Comment, source.Hole, t.at("comment"))
	}
	groups := d.Groups
	if groups != nil {
		groups = append(slices.Clone(groups), d.MemberOf...)
	}
	for _, field := range []struct{ key, item, value string }{
		{"uid", setting.UID, optional(d.UID)},
		{"primaryGroup", setting.PrimaryGroup, d.PrimaryGroup},
		{"groups", setting.Groups, set(groups, setting.Members)},
		{"home", setting.Home, d.Home},
		{"shell", setting.Shell, d.Shell},
		{"passwordRef", setting.Password, d.PasswordHash},
		{"authorizedKeys", setting.AuthorizedKeys, set(d.AuthorizedKeys, setting.Keys)},
	} {
		t.field(field.key, field.value, func(v string, at boundary.Position) { t.User(name, field.item, v, at) })
	}
}
