package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"kedge/internal/fleet/suggest"
	"kedge/internal/manifest"
)

// maxID is the largest uid or gid: the next one means "unchanged" to the kernel.
const maxID = min(math.MaxUint32-1, math.MaxInt)

// ParseType finds a resource type in any letter case. It suggests the others too.
func ParseType(name string, others ...string) (manifest.Type, error) {
	if t, known := manifest.ParseType(name); known {
		return t, nil
	}
	for _, t := range manifest.Types {
		others = append(others, string(t))
	}
	return "", fmt.Errorf("unknown type %q%s", name, suggest.Hint(name, slices.Values(others)))
}

var types = sync.OnceValue(func() map[manifest.Type]*Type {
	var (
		text       = textOf(anyText)
		boolean    = &Kind{Scalar: "boolean", one: readBoolean}
		command    = &Kind{one: readShellCommand, many: readArguments}
		duration   = &Kind{one: readDuration}
		account    = textOf(accountNameOrID)
		groups     = listOf(accountName, ", ")
		references = listOf(reference, ",\n")
		inLayer    = textOf(layerPath)
		secret     = textOf(secretName)
		validator  = choice("nginx", "sshd", "sudoers", "systemd-unit", "none")
		fstabWord  = matching("one word that does not start with - or #", func(t string) bool { return isWord(t) && !strings.ContainsAny(t[:1], "-#") })

		state      = &Field{"state", choice("present", "absent"), "absent removes it, whatever other fields say.", Literal, Identity}
		dropState  = &Field{"state", state.Kind, "absent takes it out of the manifest.", Literal, Identity}
		file       = &Field{"path", pathOf(filePath), "An absolute path.", Literal, Required | Identity}
		directory  = &Field{"path", pathOf(managedPath), "An absolute path.", Literal, Required | Identity}
		owner      = &Field{"owner", account, "A user's name or number.", Literal, 0}
		group      = &Field{"group", account, "A group's name or number.", Literal, 0}
		mode       = &Field{"mode", &Kind{one: readMode}, "Octal permissions, such as 0644.", Literal, 0}
		privileged = &Field{"allowPrivileged", boolean, "Permits setuid, setgid, and world-writable without the sticky bit.", Literal, 0}
		system     = &Field{"system", boolean, "Takes the number from the system range.", Literal, 0}
	)
	validator.many = readValidateCommand
	name := func(check rule) *Field {
		return &Field{"name", textOf(check), "What it is called on the machine, if not the resource's name.", Literal, Named | Identity}
	}
	all := map[manifest.Type]*Type{
		manifest.TypeFile: {"A regular file.", []*Field{
			state, file,
			{"content", text, "The text of the file.", Literal, Content},
			{"source", inLayer, "A file to copy byte for byte, from the layer's directory.", SourceFile, Content},
			{"template", inLayer, "A template to render, from the layer's directory.", TemplateFile, Content},
			{"secretRef", secret, "The secret that is the content.", SecretName, Content},
			owner, group, mode, privileged,
			{"sensitive", boolean, "Keeps the content out of all output.", Literal, Identity},
			{"validate", validator, "A built-in check, or an argument list with %s for the staged file.", Literal, 0},
		}, checkMode, buildFile},
		manifest.TypeDirectory: {"A directory.", []*Field{
			state, directory, owner, group, mode, privileged,
			{"source", inLayer, "A tree to copy, from the layer's directory.", SourceTree, 0},
			{"purge", boolean, "Removes entries that nothing manages.", Literal, 0},
		}, checkMode, buildDirectory},
		manifest.TypeSymlink: {"A symbolic link.", []*Field{
			state, file, {"target", textOf(filledLine), "What the link points to.", Literal, Required}, owner, group,
		}, nil, buildSymlink},
		manifest.TypeLine: {"One line in a file that is otherwise left alone.", []*Field{
			state, file,
			{"line", textOf(filledLine), "The whole line.", Literal, Identity | MaySecret},
			{"match", textOf(expression), "A regular expression for the line to replace.", Literal, Identity},
		}, checkLine, buildLine},
		manifest.TypeArchive: {"A tarball, zip or single file, fetched once.", []*Field{
			state, directory,
			{"url", textOf(urlWith("https", "http", "file")), "Where to fetch it.", Literal, Required},
			{"sha256", textOf(checksum), "The hash of the download.", Literal, Required},
			{"stripComponents", integer(0, 64), "How many leading directories to drop.", Literal, 0},
			owner, group,
		}, nil, buildArchive},
		manifest.TypePackage: {"A package of apt, dnf or apk.", []*Field{
			state, name(packageName),
			{"version", textOf(matching("an exact version", isVersion)), "An exact version, in the package manager's notation.", Literal, 0},
			{"hold", boolean, "Keeps other tools from upgrading it. Declaring it lets Kedge lift a hold.", Literal, Identity},
		}, nil, buildPackage},
		manifest.TypeRepository: {"A source of packages.", []*Field{
			state,
			{"id", textOf(nameOf("a repository's id", ".-@")), "Names its files on the machine; the default is the resource's name.", Literal, Named | Identity},
			{"url", textOf(urlWith("https", "http", "file")), "The base URL.", Literal, Required},
			{"signingKey", inLayer, "The public key, from the layer's directory.", SourceFile, 0},
			{"unsigned", boolean, "Trusts it without a key.", Literal, 0},
			{"enabled", boolean, "Whether the package manager uses it.", Literal, 0},
			{"suite", textOf(matching("one word", isWord)), "apt: the suite, or a path that ends in /.", Literal, 0},
			{"components", listOf(nameOf("a component", "./+-"), ", "), "apt: the components.", Literal, 0},
			{"priority", integer(1, 999), "dnf: lower wins.", Literal, 0},
		}, checkRepository, buildRepository},
		manifest.TypeService: {"A service of systemd or OpenRC.", []*Field{
			{"state", choice("running", "stopped"), "Whether it runs now.", Literal, Identity},
			name(nameOf("a service's name", `.-@:\`)),
			{"enabled", boolean, "Whether it starts at boot.", Literal, 0},
			{"restartOn", references, "Restarts it when one of these changes.", Literal, Outer | United},
			{"reloadOn", references, "Reloads it when one of these changes.", Literal, Outer | United},
		}, nil, buildService},
		manifest.TypeSysctl: {"A kernel parameter, live and persisted.", []*Field{
			state, name(sysctlName), {"value", textOf(sysctlValue), "The value.", Literal, Required},
		}, nil, buildSysctl},
		manifest.TypeUser: {"A local account.", []*Field{
			state, name(accountName),
			{"uid", integer(0, maxID), "Set at creation. A differing one is reported, never changed.", Literal, 0},
			{"primaryGroup", account, "A group's name or number.", Literal, 0},
			{"groups", groups, "All of its supplementary groups.", Literal, 0},
			{"memberOf", groups, "Groups that it is in, besides any others.", Literal, 0},
			{"home", pathOf(accountPath), "Created, and never moved or deleted.", Literal, 0},
			{"shell", pathOf(accountPath), "The login shell.", Literal, 0},
			{"comment", textOf(matching("one line without a colon", func(t string) bool { return isLine(t) && !strings.Contains(t, ":") })), "The full name.", Literal, 0},
			system,
			{"passwordRef", secret, "A secret that holds a password hash.", SecretName, 0},
			{"authorizedKeys", listOf(authorizedKey, "\r\n"), "All of its SSH keys.", Literal, 0},
			{"locked", boolean, "Whether the account is locked.", Literal, 0},
		}, nil, buildUser},
		manifest.TypeGroup: {"A local group.", []*Field{
			state, name(accountName),
			{"gid", integer(0, maxID), "Set at creation. A differing one is reported, never changed.", Literal, 0}, system,
		}, nil, buildGroup},
		manifest.TypeMount: {"A file system, mounted and in fstab.", []*Field{
			state, directory,
			{"device", textOf(matching("a device", func(t string) bool { return t != "" && isLine(t) && !strings.ContainsAny(t[:1], "-# ") })), "A device, UUID=, LABEL= or remote path.", Literal, Required},
			{"fstype", textOf(nameOf("a file system type", ".-")), "The type of file system.", Literal, Required},
			{"options", listOf(fstabWord, ", "), "The mount options.", Literal, 0},
		}, nil, buildMount},
		manifest.TypeExec: {"A command that runs when its guards allow.", []*Field{
			dropState,
			{"command", command, "An argument list, or a string for /bin/sh.", Literal, Required},
			{"user", account, "Who runs it.", Literal, 0},
			{"cwd", pathOf(absolutePath), "Where it runs.", Literal, 0},
			{"env", &Kind{pairs: readEnvironment}, "Environment variables.", Literal, 0},
			{"timeout", duration, "How long it may take, such as 5m.", Literal, 0},
			{"creates", pathOf(absolutePath), "Runs only while this path is missing.", Literal, 0},
			{"unless", command, "Runs only if this fails.", Literal, 0},
			{"onlyIf", command, "Runs only if this succeeds.", Literal, 0},
			{"runOn", references, "Runs only when one of these changes.", Literal, 0},
		}, checkExec, buildExec},
		manifest.TypeCheck: {"A probe that must pass.", []*Field{
			dropState,
			{"http", textOf(urlWith("http", "https")), "A URL that must answer.", Literal, 0},
			{"status", integer(100, 599), "The HTTP status to expect.", Literal, 0},
			{"contains", text, "Text that the HTTP body must hold.", Literal, 0},
			{"tcp", textOf(matching("host:port", isAddress)), "A host:port that must accept a connection.", Literal, 0},
			{"command", command, "A command that must succeed.", Literal, 0},
			{"timeout", duration, "How long to keep trying, such as 30s.", Literal, 0},
		}, checkProbe, buildCheck},
	}
	outer := []*Field{
		{"requires", references, "Resources to apply first.", Literal, Outer | United},
		{"rebootRequired", boolean, "A change leaves the host awaiting a reboot.", Literal, Outer},
		{"drift", choice("repair", "report"), "report applies it when its desired state changes, and otherwise only reports.", Literal, Outer},
		{"forEach", &Kind{one: readForEach}, "A list or map in values. Makes one resource for each entry, with item.key and item.value.", Literal, Outer},
	}
	for _, t := range all {
		t.Fields = append(t.Fields, outer...)
	}
	return all
})

func readForEach(text string) (any, error) {
	place := strings.Trim(text, "{} ")
	if !strings.HasPrefix(place, "values.") || !isWord(place) || slices.Contains(strings.Split(place, "."), "") {
		return nil, mustBe("a place in values, such as values.vhosts", text)
	}
	return place, nil
}
