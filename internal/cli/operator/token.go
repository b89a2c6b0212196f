package operator

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"kedge/internal/client"
	"kedge/internal/cloudinit"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func tokenVerb() verb {
	type token = protocol.Token
	name := func(t token) string { return t.Name }
	n := noun[token]{
		word: "token", kind: "API token", path: protocol.PathTokens, key: "NAME", sample: "ci", name: name,
		columns: []column[token]{
			col("Name", name),
			col("Scope", func(t token) string { return string(t.Scope) }),
			col("Created", func(t token) string { return clock(t.CreatedAt) }),
		},
	}
	create := n.create("--scope write > ci.token",
		option{flag: "scope", field: "scope", help: "its `SCOPE`: read (the default) or write", names: oneOf(protocol.ScopeRead, protocol.ScopeWrite)})
	create.short, create.run = "Create an API token and print it, once", func(c *call) error {
		return ask(c, http.MethodPost, n.path, protocol.TokenRequest{Name: c.args[0], Scope: protocol.Scope(c.text("scope"))}, func(t token) {
			c.note(terminal.Dim, "Created the %s token %s. It is shown only this once.", t.Scope, t.Name)
			c.tell("%s", t.Token)
		})
	}
	return n.group("Manage API tokens, and the tokens that enrol machines", []string{"tokens"},
		enrollmentVerb(), create, n.list("", searchOption("the name")), n.show(),
		n.remove("Whatever uses it is locked out at once.").or("rm", "remove", "revoke"))
}

func enrollmentVerb() verb {
	type token = protocol.EnrollmentToken
	id := func(t token) string { return shortID(t.UUID) }
	n := noun[token]{
		word: "token enroll", kind: "enrolment token", path: protocol.PathEnrollmentTokens, key: "ID", sample: "3f2a9c1e", name: id,
		locate: locateBy(protocol.PathEnrollmentTokens, "enrolment token", false, func(t token) (string, []string) { return t.UUID, []string{t.Hostname} }),
		columns: []column[token]{
			col("ID", id),
			col("Env", func(t token) string { return t.EnvironmentSlug }),
			col("Ring", func(t token) string { return t.RingSlug }),
			col("For", func(t token) string { return commas(t.Hostname, when(t.Ephemeral, "ephemeral machines")) }),
			col("Used", func(t token) string { return fmt.Sprint(t.Uses) + setting(t.MaxUses, fmt.Sprint(" of ", t.MaxUses)) }),
			col("Expires", func(t token) string { return when(time.Now().After(t.ExpiresAt), "expired ") + relative(t.ExpiresAt) }),
			detail("Roles", func(t token) string { return commas(t.RoleNames...) }),
			detail("Labels", func(t token) string { return labels(t.Labels) }),
		},
	}
	create := verb{
		use: "create", aliases: []string{"add", "new"}, short: "Create an enrolment token, and print how a machine uses it", run: createEnrollment,
		example: "token enroll create --env staging --ring web\n" +
			"token enroll create --env prod --ring web --ephemeral --uses 0 --ttl 90d --cloud-init > user-data.yaml",
		options: []option{
			environmentOption("place its machines in this `ENVIRONMENT`"), ringOption("place its machines in this `RING`"), rolesOption(), labelOption(),
			{flag: "hostname", field: "hostname", help: "only this `HOST` may use it, and may take over the machine of that name"},
			{flag: "uses", field: "max_uses", help: "`N` machines may use it; 0 for no limit (default 1)", read: readNumber},
			{flag: "ttl", field: "ttl_seconds", help: "it expires after this `DURATION` (default 1h)", read: readSeconds},
			{flag: "ephemeral", field: "ephemeral", help: "for autoscaling: its machines are retired after 10 silent minutes", toggle: true},
			{flag: "cloud-init", help: "print cloud-init user data that enrols a machine and starts its agent", toggle: true},
		},
	}
	return n.group("Manage the tokens with which machines join", []string{"enrol", "enrollment", "enrolment"},
		create, n.list("", searchOption("the hostname, environment or ring")), n.show(),
		n.remove("Machines that have used it stay.").or("rm", "remove", "revoke"))
}

func createEnrollment(c *call) error {
	body, err := c.body(nil)
	if err != nil {
		return err
	}
	t, err := client.Post[protocol.EnrollmentToken](c.ctx, c.api, protocol.PathEnrollmentTokens, body)
	if err != nil {
		return err
	}
	if t.EnvironmentSlug == "" || t.RingSlug == "" {
		c.warn("without both --env and --ring, its machines get nothing until kedge machine set or sync places them")
	}
	created := struct {
		protocol.EnrollmentToken
		Command   string `json:"command"`
		CloudInit string `json:"cloud_init"`
	}{t, cloudinit.Command(t), cloudinit.Snippet(t)}
	return c.result(created, func() {
		c.note(terminal.Dim, "Created the enrolment token %s, for %s. It expires %s, and is shown only this once.",
			shortID(t.UUID), cmp.Or(setting(t.MaxUses, machines(t.MaxUses)), "any number of machines"), relative(t.ExpiresAt))
		if c.is("cloud-init") {
			c.block("", created.CloudInit)
			return
		}
		c.note(terminal.Dim, "Run this on the machine, then start the service kedge-agent:")
		c.block("", created.Command)
	})
}
