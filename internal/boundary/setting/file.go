package setting

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// The files that cloud-init generates.
const (
	EtcHosts   = "/etc/hosts"
	ResolvConf = "/etc/resolv.conf"
)

// Directory is the content of a path that is a directory.
const Directory = "a directory"

func fileItem(file, field string) string { return "file." + path.Join("/", file) + "." + field }

// Content names the item for what is at a path. Two files are no more than a setting.
func Content(file string) string {
	switch path.Clean(file) {
	case "/etc/timezone", "/etc/localtime":
		return Timezone
	case "/etc/hostname":
		return Hostname
	}
	return fileItem(file, "content")
}

// Digest spells a file's content, which is never printed.
func Digest(sum [sha256.Size]byte) string { return "sha256:" + hex.EncodeToString(sum[:]) }

// Write defines the content of a file, and the settings in it. lineAt locates its lines.
func (l *List) Write(file, body string, at boundary.Position, lineAt source.Locator) {
	item := Content(file)
	switch {
	case source.HasHole(body):
		l.exists(item, "part of the content is not known until apply", at)
	case item == Timezone || item == Hostname:
		l.Set(item, strings.TrimSpace(body), at)
	case item == Content(ResolvConf):
		l.Set(item, resolver(body), at).Body = &body
	default:
		l.Set(item, Digest(sha256.Sum256([]byte(body))), at).Body = &body
	}
	l.Inside(file, body, lineAt)
	l.standsFor(file, body, at)
}

// standsFor defines the setting that the whole of a file is, if it is one.
func (l *List) standsFor(file, body string, at boundary.Position) {
	file = path.Clean(file)
	home, isKeys := strings.CutSuffix(file, "/.ssh/authorized_keys")
	if name, isSysctl := strings.CutPrefix(file, "/proc/sys/"); isSysctl {
		l.Sysctl(name, body, at)
	} else if isKeys && (home == "/root" || path.Dir(home) == "/home") {
		keys := slices.DeleteFunc(strings.Split(body, "\n"), isRemark)
		l.Set(userItem(path.Base(home), AuthorizedKeys), Keys(keys), at)
	}
}

func isRemark(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#' || line[0] == ';'
}

// Output defines a file whose content cannot be known, for a reason, and the setting that it stands for.
func (l *List) Output(file, why string, at boundary.Position) {
	l.Vague(Content(file), why, at)
	l.Doubtful(why, func() { l.standsFor(file, source.Hole, at) })
}

// Generated defines a file that cloud-init is sure to write, in words of its own.
func (l *List) Generated(file string, at boundary.Position) {
	l.exists(Content(file), "cloud-init generates it at boot", at)
}

// Append adds to a file.
func (l *List) Append(file, body string, at boundary.Position, lineAt source.Locator) {
	item := Content(file)
	if before := l.latest[item]; before != nil && before.Unknown == "" && before.Body != nil {
		sensitive := l.Sensitive
		l.Sensitive = sensitive || before.Sensitive
		l.Write(file, *before.Body+body, at, source.At(at))
		l.Sensitive = sensitive
		return
	}
	const why = "provisioning appends to whatever the image has there"
	l.exists(item, why, at)
	l.Doubtful(why, func() { l.standsFor(file, body, at) })
	l.Inside(file, body, lineAt)
}

// Link defines a symbolic link.
func (l *List) Link(file, target string, at boundary.Position) {
	if _, zone, found := strings.Cut(target, "/zoneinfo/"); found && Content(file) == Timezone {
		l.Set(Timezone, zone, at)
		return
	}
	l.Set(Content(file), "a link to "+target, at)
}

// Clears says that nothing may be under a directory but what is defined there.
func (l *List) Clears(dir string, at boundary.Position) {
	l.Set(strings.TrimSuffix(fileItem(dir, ""), ".")+"/", boundary.Absent, at).Clears = true
}

// Mode defines a file's permissions, spelled as manifest.Mode does. If others may not read the file, the
// content that it was given is sensitive.
func (l *List) Mode(file, mode string, at boundary.Position) {
	l.Set(fileItem(file, "mode"), mode, at)
	bits, err := strconv.ParseUint(mode, 8, 12)
	if content := l.latest[Content(file)]; content != nil && content.Body != nil && (err != nil || bits&0o004 == 0) {
		content.Sensitive = true
	}
}

// Owner defines a file's owner and group, except where they are empty.
func (l *List) Owner(file, owner, group string, at boundary.Position) {
	if owner != "" {
		l.identity(fileItem(file, "owner"), owner, at)
	}
	if group != "" {
		l.identity(fileItem(file, "group"), group, at)
	}
}

// Inside defines the settings that a file in a well-known place stands for.
func (l *List) Inside(file, body string, lineAt source.Locator) {
	file = path.Clean(file)
	dir, name := path.Split(file)
	var read func(line string, at boundary.Position)
	switch extension := path.Ext(name); {
	case file == "/etc/sysctl.conf", strings.HasSuffix(dir, "/sysctl.d/") && extension == ".conf":
		read = func(line string, at boundary.Position) { l.sysctlLine(name, line, at) }
	case dir == "/etc/apt/sources.list.d/" && extension == ".list":
		read = func(line string, at boundary.Position) { l.AptSource(strings.TrimSuffix(name, extension), line, at) }
	case dir == "/etc/apt/sources.list.d/" && extension == ".sources":
		read = func(line string, at boundary.Position) { l.deb822Line(strings.TrimSuffix(name, extension), line, at) }
	case dir == "/etc/yum.repos.d/" && extension == ".repo":
		read = l.yumLines()
	default:
		return
	}
	for i, line := range strings.Split(body, "\n") {
		if !isRemark(line) {
			read(strings.TrimSpace(line), lineAt(i+1))
		}
	}
}

// sysctlLine follows the order in which the files are loaded, which is by name, and not that of their writing.
func (l *List) sysctlLine(file, line string, at boundary.Position) {
	name, value, found := strings.Cut(strings.TrimPrefix(line, "-"), "=")
	name = strings.TrimSpace(name)
	if !found || file < l.sysctlFiles[sysctlItem(name)] {
		return
	}
	if l.sysctlFiles == nil {
		l.sysctlFiles = map[string]string{}
	}
	if l.Doubt == "" {
		l.sysctlFiles[sysctlItem(name)] = file
	}
	l.Sysctl(name, value, at)
}

// AptSource defines a repository from a line such as "deb [arch=amd64] URL SUITE COMPONENT...".
func (l *List) AptSource(id, line string, at boundary.Position) {
	line, _, _ = strings.Cut(line, "#")
	if before, rest, found := strings.Cut(line, " ["); found {
		_, after, _ := strings.Cut(rest, "]")
		line = before + after
	}
	switch words := strings.Fields(line); {
	case len(words) >= 3 && words[0] == "deb":
		l.Repository(id, "url", words[1], at)
		l.Repository(id, "suite", words[2], at)
		l.Repository(id, "components", Members(words[3:]), at)
	case len(words) > 0 && words[0] != "deb-src":
		l.Vague("repository."+id+".url", "the source is not a plain deb line", at)
	}
}

func (l *List) deb822Line(id, line string, at boundary.Position) {
	key, value, _ := strings.Cut(line, ":")
	if field, known := map[string]string{"uris": "url", "suites": "suite", "components": "components"}[strings.ToLower(key)]; known {
		l.Repository(id, field, Members(strings.Fields(value)), at)
	}
}

func (l *List) yumLines() func(string, boundary.Position) {
	var id string
	return func(line string, at boundary.Position) {
		if line[0] == '[' {
			id = strings.Trim(line, "[]")
		} else if key, value, found := strings.Cut(line, "="); found {
			l.YumOption(id, strings.TrimSpace(key), strings.TrimSpace(value), at)
		}
	}
}

// YumOption defines a field of a repository from an option in dnf's notation.
func (l *List) YumOption(id, key, value string, at boundary.Position) {
	switch key {
	case "baseurl":
		l.Repository(id, "url", value, at)
	case "mirrorlist", "metalink":
		l.Vague("repository."+id+".url", "a list of mirrors supplies the address", at)
	case "priority":
		l.Repository(id, key, value, at)
	case "enabled":
		l.Repository(id, key, Boolean(value), at)
	}
}

// Boolean spells any of the ways to say yes as "true", and anything else that is known as "false".
func Boolean(text string) string {
	switch {
	case source.HasHole(text):
		return text
	case slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(text)):
		return "true"
	}
	return "false"
}

// resolver spells what a resolv.conf means. cloud-init adds comments to the file, and has its own order.
func resolver(body string) string {
	var directives [][]string
	for line := range strings.Lines(body) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.ContainsAny(words[0][:1], "#;") {
			continue
		}
		if words[0] == "options" {
			slices.Sort(words[1:])
		}
		directives = append(directives, words)
	}
	slices.SortStableFunc(directives, func(a, b []string) int { return strings.Compare(a[0], b[0]) })
	lines := make([]string, len(directives))
	for i, words := range directives {
		lines[i] = strings.Join(words, " ")
	}
	return strings.Join(lines, "; ")
}
