package cloudinit

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/boundary/script"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
	"kedge/internal/manifest"
)

func (r *reader) writeFiles(list *tree.Node, deferred bool) error {
	return r.each(list, func(entry *tree.Node) error {
		if yes(entry.Get("defer")) != deferred {
			return nil
		}
		return r.writeFile(entry)
	})
}

func (r *reader) writeFile(entry *tree.Node) error {
	file := entry.Get("path").String()
	if file == "" {
		return entry.At.Errorf("a file needs a path")
	}
	// cloud-init always sets the mode and the owner, so their defaults are claims too.
	field := func(key, byDefault string) *tree.Node {
		return cmp.Or(entry.Get(key), &tree.Node{Kind: tree.String, Key: key, Text: byDefault, At: entry.At})
	}
	content, permissions, owner := field("content", ""), field("permissions", "0644"), field("owner", "root:root")
	mode, private, err := modeOf(permissions)
	if err != nil {
		return err
	}
	body, err := r.decode(content, entry.Get("encoding").String())
	if err != nil {
		return err
	}
	lineAt := source.At(content.At)
	if body == content.Text {
		lineAt = linesOf(content)
	}
	// Even the digest of a short secret gives it away.
	r.list.Sensitive = r.Sensitive || private
	switch {
	case entry.Get("source") != nil:
		r.list.Output(file, "cloud-init downloads the content at boot", entry.Get("source").At)
	case yes(entry.Get("append")):
		r.list.Append(file, body, content.At, lineAt)
	default:
		r.list.Write(file, body, content.At, lineAt)
	}
	r.list.Sensitive = r.Sensitive
	if slices.Contains(scriptDirs, path.Dir(file)) {
		r.dropped = append(r.dropped, droppedScript{file: file, body: body, lineAt: lineAt, private: private, entry: entry})
	}
	r.list.Mode(file, mode, permissions.At)
	user, group, _ := strings.Cut(owner.Text, ":")
	r.list.Owner(file, strings.TrimSpace(user), strings.TrimSpace(group), owner.At)
	return nil
}

// scriptDirs are the directories whose programs cloud-init runs by itself, in the order in which it does.
var scriptDirs = []string{
	"/var/lib/cloud/scripts/per-once", "/var/lib/cloud/scripts/per-boot", "/var/lib/cloud/scripts/per-instance",
}

// droppedScript is a file that was written to one of the scriptDirs.
type droppedScript struct {
	file, body string
	lineAt     source.Locator
	private    bool
	entry      *tree.Node
}

func (r *reader) runDropped(*tree.Node) error {
	slices.SortStableFunc(r.dropped, func(a, b droppedScript) int {
		return cmp.Or(slices.Index(scriptDirs, path.Dir(a.file))-slices.Index(scriptDirs, path.Dir(b.file)), strings.Compare(a.file, b.file))
	})
	for _, s := range r.dropped {
		r.list.Sensitive = r.Sensitive || s.private
		if s.entry.Get("source") != nil {
			r.list.Unreadable(s.entry.At, "cloud-init downloads this script at boot, and runs it")
		} else {
			script.Read(r.list, s.body, s.lineAt)
		}
	}
	r.list.Sensitive = r.Sensitive
	return nil
}

// modeOf reads permissions as cloud-init does: in octal, except that YAML takes a bare 644 for a decimal number.
func modeOf(permissions *tree.Node) (mode string, private bool, err error) {
	if source.HasHole(permissions.Text) {
		return source.Hole, true, nil
	}
	base := 8
	if permissions.Is(tree.Bare) && !strings.HasPrefix(permissions.Text, "0") {
		base = 10
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(permissions.Text, "0o"), base, 12)
	if err != nil {
		return "", false, permissions.At.Errorf("permissions must be an octal number in quotes, such as '0644'")
	}
	// Whoever writes 600 means a private file, whatever it comes to.
	private = bits&0o004 == 0 || strings.HasSuffix(permissions.Text, "0")
	return manifest.Mode(bits).String(), private, nil
}

func (r *reader) decode(content *tree.Node, encoding string) (body string, err error) {
	body = content.Text
	switch {
	case !content.Is(tree.String, tree.Bare):
		return "", content.At.Errorf("content must be text")
	case source.HasHole(encoding):
		return source.Hole, nil
	case source.HasHole(body):
		return body, nil
	}
	compression, transport, both := strings.Cut(strings.ToLower(strings.TrimSpace(encoding)), "+")
	isBase64 := func(name string) bool { return name == "b64" || name == "base64" }
	compressed := compression == "gz" || compression == "gzip"
	switch {
	case isBase64(compression) && !both, compressed && isBase64(transport):
		if body, err = source.Base64(body); err != nil {
			return "", content.At.Errorf("cannot decode the content: %w", err)
		}
	case both, !compressed && compression != "" && compression != "text/plain":
		return "", content.At.Errorf("the encoding %q is not one of b64, gzip, gz+b64 and text/plain", encoding)
	}
	if compressed {
		return r.inflate(body, content.At)
	}
	return body, nil
}
