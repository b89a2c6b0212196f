package operator

import (
	"cmp"
	"net/http"
	"net/url"

	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func webhookVerb() verb {
	type webhook = protocol.Webhook
	id := func(w webhook) string { return shortID(w.UUID) }
	n := noun[webhook]{
		word: "webhook", kind: "webhook", path: protocol.PathWebhooks, key: "HOST|ID", sample: "chat.example.com", name: id,
		locate: locateBy(protocol.PathWebhooks, "webhook", false, func(w webhook) (string, []string) {
			address, err := url.Parse(w.URL)
			if err != nil {
				return w.UUID, nil
			}
			return w.UUID, []string{w.URL, address.Host, address.Hostname()}
		}),
		columns: []column[webhook]{
			col("ID", id),
			col("Address", func(w webhook) string { return w.URL }),
			col("Signed", func(w webhook) string { return cmp.Or(when(w.Signed, "yes"), "no") }),
			col("Events", func(w webhook) string { return cmp.Or(commas(w.Events...), "the usual ones") }),
			styled("Last error", func(w webhook) terminal.Cell { return terminal.Cell{Text: w.LastError, Style: terminal.Red} }),
		},
	}
	readURL := func(c *call, _ any, file string) (any, error) { return c.readWord("URL", file) }
	readSecret := func(c *call, _ any, file string) (any, error) { return c.readValue("signing secret", file) }
	settings := []option{
		{flag: "url-file", field: "url", help: "read its URL from this `FILE`; - is standard input or a prompt", read: readURL},
		{flag: "secret-file", field: "secret", help: "sign each notice with the secret in this `FILE`; - likewise", read: readSecret},
		{flag: "events", field: "events", help: "the event `TYPES`, as a,b; '' for builds, promotions, halts, approvals due and completions", read: readWords},
	}
	create := verb{
		use: "create", aliases: []string{"add", "new"}, short: "Create one webhook", options: settings,
		long:    "Create one webhook. Chat tools put a credential in the URL, so it comes from a prompt, standard input or a file.",
		example: "webhook create --events rollout.halted,rollout.completed < url.txt\nwebhook create --url-file url.txt --secret-file secret.txt",
		run: func(c *call) error {
			body, err := c.body(nil)
			if err == nil && body["url"] == nil {
				body["url"], err = readURL(c, nil, "")
			}
			if err != nil {
				return err
			}
			return submit(c, http.MethodPost, n.path, body, n.report(c, "Created"))
		},
	}
	return n.group("Manage the addresses that are told of builds, promotions and halts", []string{"webhooks"},
		n.list(""), create, n.set("--events rollout.halted", settings...), n.show(), n.remove("Notices that wait for it are dropped."))
}
