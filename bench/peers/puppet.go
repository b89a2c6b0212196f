//go:build system

package main

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/conffile"
	"kedge/internal/manifest"
	"kedge/internal/phrase"
)

// attributes are those of a Puppet resource, as Puppet's code. An empty one is left out.
type attributes map[string]string

// declaration is one resource of Puppet's.
type declaration struct {
	kind, title string
	attributes
}

// translate writes a manifest for Puppet, resource by resource, so that the two cannot drift apart. Puppet gets
// finished text, and has neither classes nor templates to compile.
func translate(desired *manifest.Manifest) (string, error) {
	resources := slices.Clone(desired.Resources)
	slices.SortStableFunc(resources, func(a, b *manifest.Resource) int {
		return slices.Index(manifest.Types, a.Ref.Type) - slices.Index(manifest.Types, b.Ref.Type)
	})
	declared := map[manifest.Ref][]declaration{}
	for _, r := range resources {
		var err error
		if declared[r.Ref], err = declare(r); err != nil {
			return "", fmt.Errorf("%s: %w", r.Ref, err)
		}
	}
	references := func(refs []manifest.Ref) string {
		var all []string
		for _, ref := range refs {
			for _, d := range declared[ref] {
				all = append(all, fmt.Sprintf("%s%s[%s]", strings.ToUpper(d.kind[:1]), d.kind[1:], literal(d.title)))
			}
		}
		return "[" + strings.Join(all, ", ") + "]"
	}

	var code strings.Builder
	code.WriteString("Exec { path => '/usr/sbin:/usr/bin' }\n")
	for _, r := range resources {
		triggers := slices.Concat(r.RestartOn, r.ReloadOn)
		if exec, is := r.Desired.(*manifest.Exec); is {
			triggers = exec.RunOn
		}
		for _, d := range declared[r.Ref] {
			fmt.Fprintf(&code, "%s { %s:\n  require => %s,\n  subscribe => %s,\n", d.kind, literal(d.title), references(r.Requires), references(triggers))
			for _, name := range slices.Sorted(maps.Keys(d.attributes)) {
				if value := d.attributes[name]; value != "" {
					fmt.Fprintf(&code, "  %s => %s,\n", name, value)
				}
			}
			code.WriteString("}\n")
		}
	}
	return code.String(), nil
}

// declare knows the fields that the shop uses. If it misses one that matters, the machines differ and the benchmark fails.
func declare(r *manifest.Resource) ([]declaration, error) {
	if r.Err != nil {
		return nil, r.Err
	}
	one := func(kind, title string, a attributes) ([]declaration, error) {
		return []declaration{{kind, title, a}}, nil
	}
	switch d := r.Desired.(type) {
	case *manifest.Package:
		return one("package", d.Name, attributes{"ensure": ensure(d.Absent, "installed")})
	case *manifest.Group:
		return one("group", d.Name, attributes{"ensure": ensure(d.Absent, "present")})
	case *manifest.User:
		return declareUser(d), nil
	case *manifest.File:
		a := attributes{"ensure": ensure(d.Absent, "file"), "owner": optional(d.Owner), "group": optional(d.Group)}
		if d.Mode != nil {
			a["mode"] = literal(d.Mode.String())
		}
		if d.Content != nil {
			content, err := d.Content.Bytes()
			if err != nil {
				return nil, err
			}
			a["content"] = literal(string(content))
		}
		return one("file", d.Path, a)
	case *manifest.Symlink:
		return one("file", d.Path, attributes{"ensure": ensure(d.Absent, "link"), "target": optional(d.Target)})
	case *manifest.Line:
		return one("file_line", r.Ref.String(), attributes{"path": literal(d.Path), "line": literal(d.Line), "match": optional(d.Match)})
	case *manifest.Setting:
		return declareSetting(d)
	case *manifest.Exec:
		return one("exec", r.Ref.String(), attributes{
			"command": literal(shellWords(d.Command)), "creates": optional(d.Creates), "refreshonly": fmt.Sprint(len(d.RunOn) > 0),
		})
	case *manifest.Service:
		return one("service", d.Name, attributes{"ensure": "running", "enable": "true"})
	case *manifest.Check:
		probe := literal(shellWords([]string{"curl", "-fs", "--retry", "30", "--retry-all-errors", "--retry-delay", "1", d.HTTP}))
		return one("exec", r.Ref.String(), attributes{"command": probe, "unless": probe})
	}
	return nil, fmt.Errorf("no %s is translated yet", r.Ref.Type)
}

func declareUser(d *manifest.User) []declaration {
	switch {
	case d.Locked != nil && *d.Locked: // who has left never had an account on a new machine
		return []declaration{{"user", d.Name, attributes{"ensure": "absent"}}}
	case d.System:
		return []declaration{{"user", d.Name, attributes{"ensure": "present", "system": "true", "shell": literal("/usr/sbin/nologin")}}}
	}
	ssh, owner := "/home/"+d.Name+"/.ssh", literal(d.Name)
	return []declaration{
		{"user", d.Name, attributes{"ensure": "present", "managehome": "true", "shell": optional(d.Shell), "groups": literals(d.MemberOf)}},
		{"file", ssh, attributes{"ensure": "directory", "owner": owner, "group": owner, "mode": literal("0700")}},
		{"file", ssh + "/authorized_keys", attributes{
			"owner": owner, "group": owner, "mode": literal("0600"), "content": literal(strings.Join(d.AuthorizedKeys, "\n") + "\n"),
		}},
	}
}

// declareSetting uses what Puppet's users do: inifile, Augeas, and a whole file for a drop-in of sshd.
func declareSetting(d *manifest.Setting) (all []declaration, err error) {
	var lines []string
	switch d.Format {
	case "ini":
		for _, e := range d.Entries {
			all = append(all, declaration{"ini_setting", d.Path + " " + e.Key[1], attributes{
				"path": literal(d.Path), "section": literal(e.Key[0]), "setting": literal(e.Key[1]), "value": literal(fmt.Sprint(e.Value)),
			}})
		}
	case "json":
		for _, e := range d.Entries {
			lines = append(lines, jsonChanges(e)...)
		}
		all = []declaration{{"augeas", d.Path, attributes{"lens": literal("Json.lns"), "incl": literal(d.Path), "changes": literals(lines)}}}
	case "sshd":
		for _, e := range d.Entries {
			lines = append(lines, fmt.Sprintln(e.Key[0], e.Value))
		}
		all = []declaration{{"file", d.Path, attributes{"content": literal(strings.Join(lines, ""))}}}
	default:
		err = fmt.Errorf("no Setting in %s is translated yet", d.Format)
	}
	return all, err
}

// jsonChanges are the commands that make Augeas set a key.
func jsonChanges(e conffile.Entry) (changes []string) {
	var node string
	for _, key := range e.Key {
		node = path.Join(node, "dict", "entry[.='"+key+"']")
		changes = append(changes, "set "+node+" "+key)
	}
	if text, is := e.Value.(string); is {
		return append(changes, fmt.Sprintf("set %s/string %q", node, text))
	}
	return append(changes, fmt.Sprintf("set %s/const %v", node, e.Value))
}

// parents are the directories of the manifest's files, which Kedge makes unasked and Puppet does not.
func parents(desired *manifest.Manifest) (dirs []string) {
	for _, r := range desired.Resources {
		if file, is := r.Desired.(*manifest.File); is {
			dirs = append(dirs, path.Dir(file.Path))
		}
	}
	return dirs
}

func ensure(absent bool, otherwise string) string {
	if absent {
		return "absent"
	}
	return otherwise
}

func literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

func optional(text string) string {
	if text == "" {
		return ""
	}
	return literal(text)
}

func literals(texts []string) string { return "[" + joinWith(texts, literal, ", ") + "]" }

func shellWords(words []string) string { return joinWith(words, phrase.ShellWord, " ") }

func joinWith(texts []string, quote func(string) string, separator string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return strings.Join(quoted, separator)
}
