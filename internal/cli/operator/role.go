package operator

import (
	"strconv"

	"kedge/internal/protocol"
)

func roleName(r protocol.Role) string { return r.Name }

func roleVerb() verb {
	n := noun[protocol.Role]{
		word: "role", kind: "role", path: protocol.PathRoles, key: "NAME", sample: "cache", name: roleName,
		columns: []column[protocol.Role]{
			col("Name", roleName),
			col("Priority", func(r protocol.Role) string { return strconv.Itoa(r.MergePriority) }),
			detail("Values", func(r protocol.Role) string { return spellLayer(r.ConfigValues) }),
		},
	}
	settings := withValues(option{flag: "priority", field: "merge_priority", help: "of a machine's roles, the highest `N` wins (default 100)", read: readNumber})
	return n.group("Manage roles: layers of values that machines take on by name", []string{"roles"},
		n.list("", searchOption("the name")), n.create("--values cache.yaml", settings...),
		n.set("--set redis.maxmemory=2gb --unset redis.save", settings...), n.show(), n.remove("Its values go with it.").staged())
}
