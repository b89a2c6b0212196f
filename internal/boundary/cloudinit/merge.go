package cloudinit

import (
	"cmp"
	"slices"
	"strings"

	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
)

// cloudConfig merges one #cloud-config part into those before it.
func (r *reader) cloudConfig(text, mergeType string, locate source.Locator) error {
	part, err := tree.YAML(text, locate)
	shapeless := err != nil || !part.Is(tree.Map, tree.Null) ||
		slices.ContainsFunc(part.Items(), func(key *tree.Node) bool { return source.HasHole(key.Key) })
	switch {
	case shapeless && source.HasHole(text):
		r.list.Unreadable(locate(1), "the shape of this cloud-config is not known until apply")
	case err != nil:
		return err
	case shapeless:
		return part.At.Errorf("a cloud-config must be a mapping")
	case r.config == nil:
		r.config = part
	case part != nil:
		r.config = mergerOf(part, mergeType).merge(r.config, part)
	}
	return nil
}

// merger holds the options of cloud-init's mergers, by type: dict, list and str.
type merger map[string][]string

// mergerOf reads a part's rules. Without any, each of its top-level keys replaces the earlier one whole.
func mergerOf(part *tree.Node, header string) merger {
	m := merger{}
	own := cmp.Or(part.Get("merge_how"), part.Get("merge_type"))
	for _, rules := range []string{header, own.String()} {
		for rule := range strings.SplitSeq(strings.ToLower(rules), "+") {
			if name, options, found := strings.Cut(strings.ReplaceAll(rule, " ", ""), "("); found {
				m[name] = strings.Split(strings.TrimSuffix(options, ")"), ",")
			}
		}
	}
	for _, rule := range own.Items() {
		m[rule.Get("name").String()] = words(rule.Get("settings"))
	}
	if len(m) == 0 {
		m["dict"] = []string{"replace"}
	}
	return m
}

func (m merger) has(name string, options ...string) bool {
	return slices.ContainsFunc(m[name], func(option string) bool { return slices.Contains(options, option) })
}

func (m merger) merge(old, next *tree.Node) *tree.Node {
	merged := *old
	_, mergesMaps := m["dict"]
	_, mergesLists := m["list"]
	switch {
	case old.Kind != next.Kind:
	case old.Kind == tree.Map && mergesMaps:
		merged.Children = m.keys(old.Children, next.Children)
	case old.Kind != tree.List || !mergesLists || !m.has("dict", "recurse_array", "recurse_list"):
	case m.has("list", "append"):
		merged.Children = slices.Concat(old.Children, next.Children)
	case m.has("list", "prepend"):
		merged.Children = slices.Concat(next.Children, old.Children)
	case !m.has("list", "no_replace"):
		merged.Children = slices.Clone(old.Children)
		copy(merged.Children, next.Children)
	}
	return &merged
}

func (m merger) keys(old, next []*tree.Node) []*tree.Node {
	merged := slices.Clone(old)
	index := make(map[string]int, len(old))
	for i, child := range old {
		index[child.Key] = i
	}
	for _, child := range next {
		switch i, present := index[child.Key]; {
		case !present:
			merged = append(merged, child)
		case m.has("dict", "replace"):
			merged[i] = child
		default:
			merged[i] = m.merge(merged[i], child)
		}
	}
	return merged
}
