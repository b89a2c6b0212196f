//go:build system

package conformance_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/fstest"

	"kedge/internal/testbed"
)

func TestFilesConform(t *testing.T) {
	conform(t,
		suiteCase{
			name: "File", machine: testbed.OpenRC, provider: "posix-file",
			files:   map[string]string{"app.tmpl": "host={{ host }} token={{ secrets.token }}\n"},
			secrets: map[string]string{"token": "s3cr3t-token"},
			present: []document{declare("File[app]", "path: /etc/app/app.conf, template: app.tmpl, owner: daemon, group: adm, mode: 640")},
			holds: `same "$(stat -c '%F %U:%G %a' /etc/app/app.conf)" 'regular file daemon:adm 640'
				same "$(cat /etc/app/app.conf)" 'host=testbed token=s3cr3t-token'; not grep token /etc/hostname
				reads() { setpriv --reuid=$1 --regid=$2 --clear-groups cat /etc/app/app.conf; }; reads nobody adm; not reads nobody nogroup`,
			drifts: map[string]string{
				"content":  `sed -i s/testbed/TESTBED/ /etc/app/app.conf`,
				"metadata": `chown root /etc/app/app.conf; chmod 666 /etc/app/app.conf`,
				"link":     `ln -sf /etc/hostname /etc/app/app.conf`,
			},
			absent: []document{declare("File[app]", "path: /etc/app/app.conf, state: absent")},
			gone:   `same "$(ls -A /etc/app)" ''`,
		},
		suiteCase{
			name: "Directory", machine: testbed.OpenRC, provider: "posix-file",
			files:   map[string]string{"site/index.html": "hello\n", "site/css/main.css": "body {}\n"},
			present: []document{declare("Directory[site]", "path: /srv/site, source: site, purge: true, owner: www-data, mode: 750")},
			holds:   `diff -r ` + fleetDir + `/site /srv/site; same "$(stat -c %U:%a /srv/site)" www-data:750`,
			drifts: map[string]string{
				"content": `echo defaced >/srv/site/css/main.css`,
				"mode":    `chmod 777 /srv/site`,
				"stray":   `mkdir /srv/site/stray; touch /srv/site/stray/file`,
			},
			absent: []document{declare("Directory[site]", "path: /srv/site, state: absent, purge: true")},
			gone:   `not test -e /srv/site`,
		},
		suiteCase{
			name: "Symlink", machine: testbed.OpenRC, provider: "posix-file",
			setup:   `mkdir /srv/v1 /srv/v2`,
			present: []document{declare("Symlink[current]", "path: /srv/current, target: v2, owner: daemon")},
			holds:   `same "$(readlink /srv/current) $(stat -c %U /srv/current /srv/v2 | xargs)" 'v2 daemon root'`,
			drifts:  map[string]string{"target": `ln -sfn v1 /srv/current`, "owner": `chown -h root /srv/current`},
			absent:  []document{declare("Symlink[current]", "path: /srv/current, state: absent")},
			gone:    `same "$(ls -A /srv | xargs)" 'v1 v2'`,
		},
		suiteCase{
			name: "Line", machine: testbed.OpenRC, provider: "posix-file",
			setup:   `printf 'first\nport=1\nlast\n' >/etc/app.conf`,
			present: []document{declare("Line[port]", "path: /etc/app.conf, line: port=2, match: ^port=")},
			holds:   `same "$(grep port /etc/app.conf)" port=2; same "$(grep -v port /etc/app.conf | xargs)" 'first last'`,
			drifts:  map[string]string{"changed": `sed -i s/=2/=3/ /etc/app.conf`, "removed": `printf 'first\nlast' >/etc/app.conf`},
			absent:  []document{declare("Line[port]", "path: /etc/app.conf, line: port=2, state: absent")},
			gone:    `same "$(xargs </etc/app.conf)" 'first last'`,
		},
	)
}

func TestArchiveConforms(t *testing.T) {
	var tarball bytes.Buffer
	writer := tar.NewWriter(&tarball)
	tree := fstest.MapFS{"tool-1.0/bin/tool": {Data: []byte("#!/bin/sh\necho 1.0\n"), Mode: 0o755}}
	if err := errors.Join(writer.AddFS(tree), writer.Close()); err != nil {
		t.Fatal(err)
	}
	fields := fmt.Sprintf(`path: /opt/tool, url: "{{ secrets.mirror }}/tool.tar", sha256: "%x", stripComponents: 1`, sha256.Sum256(tarball.Bytes()))
	conform(t, suiteCase{
		name: "Archive", machine: testbed.OpenRC, provider: "download",
		prepare: func(_ *testing.T, m *testbed.Machine) {
			listener := m.Listen()
			go serve(listener, tarball.Bytes())
			m.Run(`umask 077; mkdir -p /etc/kedge/secrets; printf %s "$1" >/etc/kedge/secrets/mirror`, "http://"+listener.Addr().String())
		},
		present: []document{declare("Archive[tool]", fields+", owner: daemon")},
		holds:   `same "$(/opt/tool/bin/tool) $(stat -c %U /opt/tool/bin/tool)" '1.0 daemon'`,
		drifts:  map[string]string{"removed": `rm -r /opt/tool`},
		absent:  []document{declare("Archive[tool]", "path: /opt/tool, state: absent")},
		gone:    `not test -e /opt/tool/bin/tool`,
	})
}

// serve answers every request with the body, until the listener is closed.
func serve(listener net.Listener, body []byte) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
}

func TestExecConforms(t *testing.T) {
	conform(t,
		suiteCase{
			name: "creates", machine: testbed.OpenRC, provider: "command",
			setup:   `install -d -o daemon /srv/app`,
			present: []document{declare("Exec[init]", `command: 'echo "$(id -un) $WORD" >>done', user: daemon, cwd: /srv/app, env: {WORD: once}, creates: /srv/app/done`)},
			holds:   `same "$(cat /srv/app/done)" 'daemon once'`,
			drifts:  map[string]string{"removed": `rm /srv/app/done`},
		},
		suiteCase{
			name: "unless", machine: testbed.OpenRC, provider: "command",
			present: []document{declare("Exec[init]", `command: [mkdir, /srv/two words], unless: [test, -d, /srv/two words], onlyIf: test -d /srv`)},
			holds:   `test -d '/srv/two words'`,
			drifts:  map[string]string{"removed": `rmdir '/srv/two words'`},
		},
	)
}

// A Check has nothing to repair, so its contract is to change nothing and to tell the truth.
func TestCheckConforms(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.OpenRC)
	listener := n.Listen()
	go serve(listener, []byte("ready"))
	n.sh(`touch /srv/ready`)
	checks := func(timeout string) []document {
		return []document{
			declare("Check[http]", fmt.Sprintf(`http: "http://%s/", status: 200, contains: ready, timeout: %s`, listener.Addr(), timeout)),
			declare("Check[tcp]", fmt.Sprintf(`tcp: "%s", timeout: %s`, listener.Addr(), timeout)),
			declare("Check[command]", "command: test -e /srv/ready, timeout: "+timeout),
		}
	}
	n.declare(checks("60s")...)
	n.unchangedBy("a passing Check", func() { n.plan().isSilent(); n.apply().isSilent() })

	listener.Close()
	n.sh(`rm /srv/ready`)
	n.declare(checks("100ms")...)
	n.unchangedBy("a failing Check", func() {
		failed := n.apply().has("Check[http]", "none failed").has("Check[tcp]", "none failed").has("Check[command]", "none failed")
		if failed.code != 1 {
			t.Errorf("want exit status 1:\n%s", failed)
		}
	})
}
