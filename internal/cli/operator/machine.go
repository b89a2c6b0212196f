package operator

import (
	"errors"
	"net/http"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func hostname(m protocol.Machine) string { return m.Hostname }

func machineOption() option {
	return option{flag: "machine", field: "machine_uuid", help: "only those of this `HOST`", names: namesAt(protocol.PathMachineRows, hostname)}
}

func rolesOption() option {
	return option{flag: "roles", field: "role_names", help: "all its roles, as `a,b`", read: readWords, names: namesAt(protocol.PathRoles, roleName)}
}

func labelOption() option {
	return option{flag: "label", field: "labels", help: "give it the label `KEY=VALUE` (repeatable)", read: setLabel, edits: true}
}

func machineVerb() verb {
	type machine = protocol.Machine
	n := noun[machine]{
		word: "machine", kind: "machine", path: protocol.PathMachines, rows: protocol.PathMachineRows,
		key: "HOST", sample: "web-1", name: hostname,
		columns: []column[machine]{
			col("Hostname", hostname),
			col("Env", func(m machine) string { return m.EnvironmentSlug }),
			col("Ring", func(m machine) string { return m.RingSlug }),
			col("Release", func(m machine) string { return m.AppliedVersion }),
			styled("State", func(m machine) terminal.Cell { return state(m.HostState) }),
			col("Seen", lastSeen),
			styled("Notes", machineNotes),
			detail("Paused because", func(m machine) string { return commas(m.ConfigPauseReason, m.LocalPauseReason) }),
			detail("Paused resources", func(m machine) string { return commas(m.PausedResources...) }),
			detail("Roles", func(m machine) string { return commas(m.RoleNames...) }),
			detail("Labels", func(m machine) string { return labels(m.Labels) }),
			detail("Region", func(m machine) string { return m.Region }),
			detail("Datacenter", func(m machine) string { return m.Datacenter }),
			detail("Mesh", func(m machine) string { return commas(m.MeshNetwork, m.WgIP, when(m.IsGateway, "gateway")) }),
			detail("Agent", func(m machine) string { return m.AgentVersion }),
			detail("Enrolled", func(m machine) string { return commas(clock(m.CreatedAt), when(m.Ephemeral, "ephemeral")) }),
			detail("Own values", func(m machine) string { return spellLayer(m.ConfigValues) }),
		},
	}
	part := func(c *call, name string) string { return client.Item(n.path, c.args[0]) + "/" + name }
	list := n.list("--env prod --state failed",
		searchOption("the hostname"), environmentOption("only those in this `ENVIRONMENT`"), ringOption("only those in this `RING`"),
		option{flag: "role", field: "role", help: "only those with this `ROLE`", names: namesAt(protocol.PathRoles, roleName)},
		option{flag: "state", field: "host_state", help: "only those in this `STATE`, such as failed or drifted", names: oneOf(protocol.HostStates...)},
		option{flag: "release", field: "release", help: "only those that last applied this `VERSION`", names: versions()},
		option{flag: "online", field: "is_online", help: "only those that are online; =false for the others", toggle: true},
		option{flag: "paused", field: "paused", help: "only those that are paused; =false for the others", toggle: true},
	)
	set := n.set("--env prod --ring web --roles cache --label rack=a4", withValues(
		environmentOption("place it in this `ENVIRONMENT`; '' for none"), ringOption("place it in this `RING`; '' for none"), rolesOption(),
		option{flag: "unlabel", field: "labels", help: "remove the label `KEY` (repeatable)", read: unsetLabel, edits: true}, labelOption(),
		option{flag: "region", field: "region", help: "its `REGION`, a fact"},
		option{flag: "datacenter", field: "datacenter", help: "its `DATACENTER`, a fact"},
		option{flag: "mesh-network", field: "mesh_network", help: "the `NAME` of its mesh network, a fact"},
		option{flag: "wg-ip", field: "wg_ip", help: "its WireGuard `ADDRESS`, a fact"},
		option{flag: "gateway", field: "is_gateway", help: "it is a gateway, a fact; =false undoes it", toggle: true},
	)...)
	edit := set.run
	set.run = func(c *call) error {
		if c.is("preview") && (c.has("env") || c.has("ring")) {
			// An empty review would pass for a harmless move.
			return errors.New("a move takes effect at once and has no preview: give --env and --ring without --preview")
		}
		return edit(c)
	}
	verbs := append([]verb{
		list,
		n.on("why", "Say why a machine runs what it runs, and when that will change", "", func(c *call) error {
			return ask(c, http.MethodGet, part(c, "why"), nil, func(why protocol.Explanation) { c.block("", why.Text) })
		}),
		set, n.show(), syncVerb(),
		n.on("values", "Show a machine's merged values, the layer of each and the changes that wait for it, with secrets masked", "", func(c *call) error {
			return ask(c, http.MethodGet, part(c, "config-values"), nil, func(merged protocol.MergedValues) { printMergedValues(c, merged) })
		}),
		n.on("results", "Show a machine's latest passes", "--diff", func(c *call) error {
			return printResults(c, part(c, "apply-results"))
		}, resultOptions()...).or("history"),
		n.remove("Its history goes too, and it must enrol again to come back."),
	}, breakerVerbs(n, "config-", "hostname")...)
	return n.group("Place, inspect and pause enrolled machines", []string{"machines", "host", "hosts"}, verbs...)
}

func lastSeen(m protocol.Machine) string {
	if m.IsOnline {
		return "online"
	}
	return relative(m.LastSeenAt)
}

func machineNotes(m protocol.Machine) terminal.Cell {
	return caution(
		when(m.EnvironmentSlug == "" || m.RingSlug == "", "unassigned"),
		when(m.LocalPause, "paused locally"),
		when(m.Paused && !m.LocalPause, "paused"+when(!m.PauseConfirmed, " (not confirmed)")),
		when(m.Observing, "only observing"), when(m.Cloned, "cloned"), when(m.Retired, "retired"),
	)
}
