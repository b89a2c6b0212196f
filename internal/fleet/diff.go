package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// diffOf shows how a resource's fields and content differ. Content that is sensitive on either side is not shown.
func diffOf(ref manifest.Ref, older, newer *evaluation) string {
	sensitive := false
	for _, e := range []*evaluation{older, newer} {
		if i, found := e.find(ref); found && e.graph.instances[i].isSensitive() {
			sensitive = true
		}
	}
	before, after := older.parts(ref, sensitive), newer.parts(ref, sensitive)
	var diff strings.Builder
	for _, name := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))) {
		diff.WriteString(udiff.Unified("a/"+name, "b/"+name, before[name], after[name]))
	}
	if sensitive {
		diff.WriteString("(sensitive, so the content is not shown)\n")
	}
	return diff.String()
}

// parts writes a resource as named texts: its fields, and each file that it holds.
func (e *evaluation) parts(ref manifest.Ref, sensitive bool) map[string]string {
	i, found := e.find(ref)
	if !found {
		return nil
	}
	in, name := e.graph.instances[i], ref.String()
	if in.isUse() {
		return map[string]string{name: e.summary(i) + "\n"}
	}
	parts := map[string]string{}
	var lines []string
	v, _ := e.host.files.hashed(in, in.values)
	for _, field := range in.from.fields.Fields {
		switch value := v[field.Name].(type) {
		case nil, []manifest.Ref:
		case *manifest.Content:
			parts[name+"/"+field.Name] = shown(value)
		case []manifest.TreeEntry:
			for _, entry := range value {
				lines = append(lines, treeLine(entry))
				if entry.Content != nil {
					parts[name+"/"+entry.Path] = shown(entry.Content)
				}
			}
		case schema.Pending:
			if field.Is(schema.Content) {
				parts[name+"/content"] = fmt.Sprint(value.Written)
			} else {
				lines = append(lines, fmt.Sprintf("%s: %v", field.Name, value.Written))
			}
		default:
			lines = append(lines, fmt.Sprintf("%s: %v", field.Name, value))
		}
	}
	parts[name+"/template"] = e.undecided(in)
	if sensitive {
		delete(parts, name+"/content")
		delete(parts, name+"/template")
	}
	parts[name] = strings.Join(slices.Concat(lines, e.graph.references(i), []string{""}), "\n")
	return parts
}

func treeLine(entry manifest.TreeEntry) string {
	switch {
	case entry.Target != "":
		return "holds: " + entry.Path + " -> " + entry.Target
	case entry.Executable:
		return "holds: " + entry.Path + " (executable)"
	}
	return "holds: " + entry.Path
}

func shown(content *manifest.Content) string {
	if content.Size <= manifest.MaxShown {
		if data, err := content.Bytes(); err == nil && manifest.IsText(data) {
			return string(data)
		}
	}
	return fmt.Sprintf("(%d bytes, sha256:%x)\n", content.Size, content.Sum)
}
