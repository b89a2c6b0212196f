package manifest

import (
	"slices"
	"strings"

	"kedge/internal/schema"
)

// The fields that several types share.
var (
	stateField         = &schema.Field{Name: "state", Kind: schema.Choice("present", "absent"), About: "absent removes it, whatever other fields say.", Flags: schema.Identity}
	dropStateField     = &schema.Field{Name: "state", Kind: stateField.Kind, About: "absent takes it out of the manifest. What the use of a module declared is then pruned.", Flags: schema.Identity}
	filePathField      = &schema.Field{Name: "path", Kind: schema.PathOf(schema.FilePath), About: "An absolute path.", Flags: schema.Required | schema.Identity}
	directoryPathField = &schema.Field{Name: "path", Kind: schema.PathOf(schema.ManagedPath), About: "An absolute path.", Flags: schema.Required | schema.Identity}
	ownerField         = &schema.Field{Name: "owner", Kind: schema.Account, About: "A user's name or number."}
	groupField         = &schema.Field{Name: "group", Kind: schema.Account, About: "A group's name or number."}
	modeField          = &schema.Field{Name: "mode", Kind: &schema.Kind{One: readMode}, About: "Octal permissions, such as 0644."}
	privilegedField    = &schema.Field{Name: "allowPrivileged", Kind: schema.Boolean, About: "Permits setuid, setgid, and world-writable without the sticky bit."}
	systemField        = &schema.Field{Name: "system", Kind: schema.Boolean, About: "Takes the number from the system range."}
)

// forRemoval marks a field that an absent resource still needs, and that does not say what is managed.
const forRemoval = schema.Identity | schema.MaySecret

var references = schema.ListOf(reference, ",\n")

// outerFields stand beside desired in every type.
var outerFields = []*schema.Field{
	{Name: "requires", Kind: references, About: "Resources to apply first.", Flags: schema.Outer | schema.United},
	{Name: "rebootRequired", Kind: schema.Boolean, About: "A change leaves the host awaiting a reboot.", Flags: schema.Outer},
	{Name: "drift", Kind: schema.Choice("repair", "report"), About: "report applies it when its desired state changes, and otherwise only reports.", Flags: schema.Outer},
	{Name: "prune", Kind: schema.Boolean, About: "Whether it is taken away when it is no longer declared.", Flags: schema.Outer},
	{Name: "forEach", Kind: &schema.Kind{One: readForEach}, About: "A list or map in values, or in a module's params or locals. Makes one resource for each entry, with item.key and item.value.", Flags: schema.Outer},
	{Name: "when", Kind: schema.Boolean, About: "Leaves it out, and the references to it, unless this is true.", Flags: schema.Outer},
}

func nameField(check schema.Rule) *schema.Field {
	return &schema.Field{
		Name: "name", Kind: schema.TextOf(check), About: "What it is called on the machine, if not the resource's name.", Flags: schema.Named | schema.Identity,
	}
}

func reference(text string) (Ref, error) {
	ref, err := ParseRef(text)
	if err != nil {
		return ref, schema.MustBe("a reference such as Package[nginx]", text)
	}
	ref.Name = ref.Type.spelt(ref.Name)
	return ref, nil
}

func readForEach(text string) (any, error) {
	place := strings.Trim(text, "{} ")
	root, _, hasKey := strings.Cut(place, ".")
	if !hasKey || root != "values" && root != "params" && root != "locals" || !schema.IsWord(place) || slices.Contains(strings.Split(place, "."), "") {
		return nil, schema.MustBe("a place in values, such as values.vhosts", text)
	}
	return place, nil
}
