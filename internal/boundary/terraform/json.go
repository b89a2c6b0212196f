package terraform

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
)

// ReadJSON reads a state file, or what "show -json" prints for a state or a plan.
func ReadJSON(file, data string) (boundary.Record, error) {
	root, err := tree.JSON(file, source.Text(data))
	if err != nil {
		return boundary.Record{}, err
	}
	r := &jsonReader{secret: map[*tree.Node]bool{}}
	format, version := root.Get("format_version"), root.Get("version")
	switch {
	case root.Get("encrypted_data") != nil:
		err = root.At.Errorf(`the state is encrypted: audit the output of "tofu show -json" instead`)
	case format != nil && !strings.HasPrefix(format.Text, "1.") && !strings.HasPrefix(format.Text, "0."):
		err = format.At.Errorf("cannot read format_version %s: only 1.x is known", format.Text)
	case format != nil && root.Get("planned_values") != nil:
		r.plan(root)
	case format != nil:
		r.shownModule(root.Get("values", "root_module"), true)
	case version == nil || root.Get("terraform_version") == nil:
		err = root.At.Errorf(`this JSON is neither a Terraform state nor the output of "show -json"`)
	case version.Text != "4":
		err = version.At.Errorf("cannot read a state of version %s: only 4 is known", version.Text)
	default:
		r.state(root)
	}
	if err != nil {
		return boundary.Record{}, err
	}
	record, err := r.collect()
	if lack := r.lack(root); lack != "" {
		record.Unknown = append(record.Unknown, boundary.Note{At: root.At, Text: lack})
	}
	return record, err
}

// lack says why a record may leave out resources of its configuration, if it may.
func (r *jsonReader) lack(root *tree.Node) string {
	switch {
	case root.Get("errored").String() == "true":
		return "planning failed, so the plan may lack resources"
	case root.Get("complete").String() == "false":
		return "the plan is not complete, so it may lack resources"
	case !slices.ContainsFunc(r.resources, func(resource jsonResource) bool { return resource.provisioned }):
		return "it has no resources: was it made in the right directory and workspace?"
	}
	return ""
}

type jsonReader struct {
	resources []jsonResource
	// secret marks values that are sensitive with all that is in them.
	secret map[*tree.Node]bool
}

type jsonResource struct {
	instance
	kind string
	// provisioned is false for what is only looked at: data sources, and the state before a plan.
	provisioned     bool
	values, unknown *tree.Node
}

func describe(resource, index, values *tree.Node) jsonResource {
	r := jsonResource{
		instance: instance{address: resource.Get("address").String(), name: resource.Get("name").String(), at: resource.At},
		kind:     resource.Get("type").String(), provisioned: resource.Get("mode").String() != "data", values: values,
	}
	if index.Is(tree.String) {
		r.key = index.Text
	}
	return r
}

func (r *jsonReader) state(root *tree.Node) {
	for _, resource := range root.Get("resources").Items() {
		for _, object := range resource.Get("instances").Items() {
			if object.Get("deposed") != nil {
				continue
			}
			index := object.Get("index_key")
			described := describe(resource, index, object.Get("attributes"))
			described.at = object.At
			described.address = join(resource.Get("module").String(), described.kind+"."+described.name)
			if index.Is(tree.String) {
				described.address += "[" + strconv.Quote(index.Text) + "]"
			} else if index != nil {
				described.address += "[" + index.Text + "]"
			}
			unwrapDynamic(described.values)
			for _, path := range object.Get("sensitive_attributes").Items() {
				r.secret[follow(described.values, path)] = true
			}
			r.resources = append(r.resources, described)
		}
	}
}

// unwrapDynamic drops the type that a state stores after a value whose attribute may have any type.
// A real map would have its keys in the other order.
func unwrapDynamic(attributes *tree.Node) {
	for _, attribute := range attributes.Items() {
		if pair := attribute.Children; len(pair) == 2 && pair[0].Key == "value" && pair[1].Key == "type" {
			attribute.Kind, attribute.Text, attribute.Children = pair[0].Kind, pair[0].Text, pair[0].Children
		}
	}
}

// follow goes down a state's path as far as it can, so that a path it does not understand hides more, not less.
func follow(node, path *tree.Node) *tree.Node {
	for _, step := range path.Items() {
		key := cmp.Or(step.Get("value", "value"), step.Get("value")).String()
		next := node.Get(key)
		if i, err := strconv.Atoi(key); err == nil && node.Is(tree.List) && 0 <= i && i < len(node.Children) {
			next = node.Children[i]
		}
		if next == nil {
			if slices.ContainsFunc(node.Items(), func(child *tree.Node) bool { return child.Key == key }) {
				return nil // it is null
			}
			break
		}
		node = next
	}
	return node
}

func (r *jsonReader) shownModule(module *tree.Node, current bool) {
	for _, resource := range module.Get("resources").Items() {
		described := describe(resource, resource.Get("index"), resource.Get("values"))
		described.provisioned = described.provisioned && current && resource.Get("deposed_key") == nil
		r.mark(described.values, resource.Get("sensitive_values"))
		r.resources = append(r.resources, described)
	}
	for _, child := range module.Get("child_modules").Items() {
		r.shownModule(child, current)
	}
}

func (r *jsonReader) plan(root *tree.Node) {
	// A data source that was read while planning appears only in the prior state.
	r.shownModule(root.Get("prior_state", "values", "root_module"), false)
	for _, resource := range root.Get("resource_changes").Items() {
		change := resource.Get("change")
		if described := describe(resource, resource.Get("index"), change.Get("after")); described.values != nil {
			described.unknown = change.Get("after_unknown")
			r.mark(described.values, change.Get("after_sensitive"))
			r.resources = append(r.resources, described)
		}
	}
}

// mark follows a copy of a value's structure that has true wherever the value is sensitive.
func (r *jsonReader) mark(value, flags *tree.Node) {
	if flags.String() == "true" {
		r.secret[value] = true
	}
	if len(flags.Items()) == 0 {
		return
	}
	byStep := make(map[string]*tree.Node, len(flags.Children))
	for i, flag := range flags.Children {
		byStep[step(flags, i)] = flag
	}
	for i, child := range value.Items() {
		r.mark(child, byStep[step(value, i)])
	}
}

func step(parent *tree.Node, i int) string {
	if parent.Kind == tree.List {
		return strconv.Itoa(i)
	}
	return parent.Children[i].Key
}

func (r *jsonReader) collect() (boundary.Record, error) {
	c := newCollector(func(string) source.Locator { return nil })
	// What a provider computes from a secret loses its mark, so the mark is passed on here.
	tainted := false
	for i := range r.resources {
		resource := &r.resources[i]
		r.flatten(resource, "", resource.values, false)
		if assemblesUserData(resource.kind) && slices.ContainsFunc(resource.attributes, func(d *boundary.Definition) bool { return d.Sensitive }) {
			tainted = true
		}
		flattenUnknown(resource, "", resource.unknown)
	}
	for _, resource := range r.resources {
		assembles := assemblesUserData(resource.kind)
		for _, attribute := range resource.attributes {
			rendered := assembles && attribute.Item == "rendered"
			if tainted && (rendered || isUserData(attribute.Item)) {
				attribute.Sensitive = true
			}
			if rendered {
				in := resource.instance
				in.attributes = []*boundary.Definition{attribute}
				c.assembled = append(c.assembled, in)
			}
		}
		if resource.provisioned && !assembles {
			if err := c.add(resource.instance); err != nil {
				return boundary.Record{}, err
			}
		}
	}
	return c.finish()
}

// echoes reports whether a path is the copy that terraform_data makes of its input.
func (r *jsonResource) echoes(path string) bool {
	return r.kind == "terraform_data" && path == "output"
}

func (r *jsonReader) flatten(into *jsonResource, path string, node *tree.Node, sensitive bool) {
	if node.Is(tree.Null) || into.echoes(path) {
		return
	}
	sensitive = sensitive || r.secret[node]
	if node.Is(tree.String, tree.Bare) {
		into.attributes = append(into.attributes, &boundary.Definition{Item: path, Value: node.Text, At: node.At, Sensitive: sensitive})
	}
	for i, child := range node.Children {
		r.flatten(into, join(path, step(node, i)), child, sensitive)
	}
}

func flattenUnknown(into *jsonResource, path string, flags *tree.Node) {
	if flags.String() == "true" && !into.echoes(path) {
		into.attributes = append(into.attributes, &boundary.Definition{Item: path, Value: source.Hole, At: flags.At})
	}
	for i, child := range flags.Items() {
		flattenUnknown(into, join(path, step(flags, i)), child)
	}
}
