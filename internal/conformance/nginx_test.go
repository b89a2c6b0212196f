//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

const nginxTemplate = `pid /run/nginx.pid;
events {}
http {
{{- range values.sites }}
  server { listen {{ .port }}; {{ .directive }} 200 "{{ .greeting }} from {{ host }}"; }
{{- end }}
}
`

func TestNginxFromABareMachine(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	n.Write(fleetDir+"/nginx.conf.tmpl", nginxTemplate)
	release := func(directive, greeting string, more ...document) {
		n.values = "{sites: [{port: 8080, directive: " + directive + ", greeting: " + greeting + "}]}"
		n.declare(append(more,
			declare("Package[nginx-light]", ""),
			declare("File[nginx.conf]", "path: /etc/nginx/nginx.conf, template: nginx.conf.tmpl, validate: nginx", `requires: ["Package[nginx-light]"]`),
			declare("Service[nginx]", "state: running, enabled: true", `restartOn: ["File[nginx.conf]"]`),
			declare("Check[site]", `http: "http://127.0.0.1:8080/", contains: `+greeting, `requires: ["Service[nginx]"]`),
		)...)
	}
	serves := func(greeting string) {
		t.Helper()
		n.sh(`same "$(curl -fsS http://127.0.0.1:8080/)" '` + greeting + ` from testbed'`)
	}

	n.sh(`not command -v nginx`)
	release("return", "hello")
	if plan := n.plan(); plan.code != 2 {
		t.Fatalf("want a plan with differences and no failure:\n%s", plan)
	}
	n.apply().succeeded().has("Check[site]", "none converged")
	serves("hello")
	n.unchangedBy("the second apply", func() { n.apply().isSilent() })

	release("retrun", "broken")
	n.unchangedBy("a config that nginx rejects", func() {
		n.apply().has("File[nginx.conf]", "update failed", "retrun").has("Service[nginx]", "skip blocked")
	})
	serves("hello")
	release("return", "hello")
	n.apply().isSilent()

	// An Exec comes after the File and before the Service, and its parent is kedge.
	release("return", "again", declare("Exec[kill]", `command: kill -KILL $PPID, runOn: ["File[nginx.conf]"]`))
	if killed := n.Try("kedge apply --repo " + fleetDir); killed.Code == 0 || !strings.Contains(n.Read("/etc/nginx/nginx.conf"), "again") {
		t.Fatalf("want an apply that is killed after it wrote the config: %s", killed)
	}
	serves("hello")
	release("return", "again")
	n.apply().succeeded().has("File[nginx.conf]", "none converged").has("Service[nginx]", "update converged", "restart")
	serves("again")
	n.apply().isSilent()
}
