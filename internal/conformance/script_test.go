//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestScriptConforms(t *testing.T) {
	const script = `user: daemon, env: {STORE: /srv/app/token}, input: "{{ secrets.token }}", set: 'cat >$STORE', remove: 'rm $STORE', want: same, ` +
		`get: 'test -e $STORE || exit 0; cmp -s - $STORE && echo same || echo other'`
	conform(t, suiteCase{
		name: "Script", machine: testbed.OpenRC, provider: "command",
		setup:   `install -d -o daemon /srv/app`,
		secrets: map[string]string{"token": "it's $(secret)"},
		present: []document{declare("Script[token]", script)},
		holds:   `same "$(stat -c %U /srv/app/token) $(cat /srv/app/token)" "daemon it's \$(secret)"`,
		drifts:  map[string]string{"changed": `echo other >/srv/app/token`, "removed": `rm /srv/app/token`},
		absent:  []document{declare("Script[token]", script+", state: absent")},
		gone:    `not test -e /srv/app/token`,
	})
}
