package cloudinit

import (
	"cmp"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
)

func (r *reader) users(users *tree.Node) error {
	entries := []*tree.Node{users}
	if users.Is(tree.List, tree.Map) {
		entries = users.Children
	}
	for _, entry := range entries {
		switch name := cmp.Or(entry.Get("name").String(), entry.Key); {
		case entry.Is(tree.Map) && name != "":
			r.user(name, entry)
		case entry.Is(tree.Map):
			r.list.Unreadable(entry.At, "this user has no name")
		case users.Is(tree.Map):
			if yes(entry) {
				r.user(name, entry)
			}
		default:
			for _, name := range words(entry) {
				r.user(name, &tree.Node{At: entry.At})
			}
		}
	}
	return nil
}

func (r *reader) user(name string, entry *tree.Node) {
	if name == "default" {
		return // the image's own user is there whatever the user-data says
	}
	r.list.User(name, setting.State, boundary.Present, entry.At)
	for _, node := range entry.Children {
		if node.Is(tree.Null) {
			continue
		}
		field, value := "", node.Text
		switch strings.ReplaceAll(node.Key, "-", "_") {
		case "uid":
			field = setting.UID
		case "shell":
			field = setting.Shell
		case "homedir":
			field = setting.Home
		case "gecos":
			field = setting.Comment
		case "primary_group":
			field = setting.PrimaryGroup
		case "groups":
			field, value = setting.Groups, setting.Members(words(node))
		case "passwd", "hashed_passwd":
			field = setting.Password
		case "plain_text_passwd": // its hash gets a salt at boot
			field, value = setting.Password, source.Hole
		case "ssh_authorized_keys":
			field, value = setting.AuthorizedKeys, setting.Keys(lines(node))
		case "ssh_import_id":
			field, value = setting.AuthorizedKeys, source.Hole
		case "sudo":
			if !strings.EqualFold(node.Text, "false") {
				r.list.Generated("/etc/sudoers.d/90-cloud-init-users", node.At)
			}
			continue
		default:
			continue
		}
		if field == setting.AuthorizedKeys && entry.Get("ssh_import_id") != nil {
			value = source.Hole
		}
		r.list.User(name, field, value, node.At)
	}
}

// lines reads a list of texts, or one text alone.
func lines(node *tree.Node) []string {
	if !node.Is(tree.List) {
		return []string{node.Text}
	}
	all := make([]string, len(node.Children))
	for i, child := range node.Children {
		all[i] = child.Text
	}
	return all
}

// groups reads names, and mappings from a name to its members, alone or in a list.
func (r *reader) groups(groups *tree.Node) error {
	entries := []*tree.Node{groups}
	if groups.Is(tree.List) {
		entries = groups.Children
	}
	for _, entry := range entries {
		if !entry.Is(tree.Map) {
			for _, name := range words(entry) {
				r.list.Group(name, setting.State, boundary.Present, entry.At)
			}
			continue
		}
		for _, group := range entry.Children {
			r.list.Group(group.Key, setting.State, boundary.Present, group.At)
			for _, member := range words(group) {
				r.list.Join(member, []string{group.Key}, group.At)
			}
		}
	}
	return nil
}
