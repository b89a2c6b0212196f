//go:build system

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"kedge/internal/git/gittest"
	"kedge/internal/testbed"
)

const settings = "git: /srv/fleet\npoll: 200ms\nconfirm-timeout: 5s\n"

// container is a booted machine whose agent runs from the shipped unit file and follows /srv/fleet.
type container struct {
	*testbed.Machine
}

func (c container) commit(resources ...string) string {
	tree := fstest.MapFS{}
	files := fleetOf(resources...)
	files["datum.yaml"] = "{datum: v1alpha1, type: Fleet, name: test, probation: 0}\n"
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	c.Copy("/srv/fleet", tree)
	return c.Run(`cd /srv/fleet; git init -q; git add .; git -c user.name=Test -c user.email=test@example.com commit -qm next; git rev-parse HEAD`)
}

func (c container) converge(resources ...string) {
	c.awaitApplied(c.commit(resources...))
}

func (c container) awaitApplied(commit string) {
	c.Await(`cd /var/lib/kedge/agent; grep -q '"trial":null' work.json; grep -q "$1" work.json; kedge status | grep -q 'State *converged'`, commit)
}

func (c container) install(unit, path string) {
	c.Write(path, string(must(os.ReadFile(filepath.Join("../../../deploy", unit)))))
	c.Write("/etc/kedge/agent.yaml", settings)
	c.Run("ln -s /usr/local/bin/kedge /usr/bin/kedge")
}

var app = []string{
	fileResource("conf", "right"),
	`type: File, name: unit, desired: {path: /etc/systemd/system/app.service, content: "[Service]\nExecStart=/bin/sleep infinity\n"}`,
	"type: Service, name: app, requires: ['File[unit]'], restartOn: ['File[conf]'], desired: {state: running}",
}

func onSystemd(t *testing.T, resources ...string) container {
	t.Parallel()
	c := container{testbed.Debian(t)}
	c.AddDebs(testbed.Package{Name: "tool"}, testbed.Package{Name: "slow", PostInstall: "touch /run/installing; until [ -e /run/go ]; do sleep 0.1; done"})
	c.install("systemd/kedge-agent.service", "/etc/systemd/system/kedge-agent.service")
	commit := c.commit(resources...)
	c.Run("systemctl enable --now kedge-agent")
	c.awaitApplied(commit)
	return c
}

func TestAgentKeepsAServiceAndAPackage(t *testing.T) {
	c := onSystemd(t, append([]string{"type: Package, name: tool, desired: {state: present}"}, app...)...)
	const pid = "systemctl show -P MainPID app"
	awaitRestart := func(old string) { c.Await(`systemctl is-active -q app; [ "$(`+pid+`)" != "$1" ]`, old) }

	old := c.Run(pid)
	c.Run(`kill -KILL "$1"`, old)
	awaitRestart(old)
	c.Await(`kedge drift | grep -q 'Service\[app\].* repaired after'`)

	old = c.Run(pid)
	c.Run("rm /etc/app/conf")
	awaitRestart(old)
	c.Await(`kedge drift | grep -q 'File\[conf\].*triggering Service\[app\]'`)

	c.Run("dpkg --purge tool")
	c.Await(`kedge drift | grep -q 'Package\[tool\].* repaired after'; dpkg -s tool`)

	// Somebody who stops a service may be fencing it, so not even the repair of its file starts it.
	c.Run("systemctl stop app")
	c.Await(`kedge status | grep -q 'drifted Service\[app\]'`)
	c.Run("rm /etc/app/conf")
	c.Await(`[ "$(kedge drift --resource 'File[conf]' | grep -c 'repaired after')" = 2 ]`)
	equal(t, "the stopped service", strings.TrimSpace(c.Try("systemctl is-active app").Stdout), "inactive")
	c.Run("kedge unpause")
	c.Await("systemctl is-active -q app")

	equal(t, "the metric", c.Run(`curl -s 127.0.0.1:10056/metrics | grep -c '^datum_host_state'`), "6")
}

func TestStoppingTheAgentLetsAPackageTransactionFinish(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "right"))
	commit := c.commit("type: Package, name: slow, desired: {state: present}")
	c.Await("test -e /run/installing")
	c.Run("systemctl stop --no-block kedge-agent")
	c.Await(`[ "$(systemctl is-active kedge-agent)" = deactivating ]`)
	c.Run("touch /run/go")
	c.Await(`[ "$(systemctl is-active kedge-agent)" = inactive ]`)
	equal(t, "the package", c.Run(`dpkg-query -W -f '${db:Status-Status}' slow`), "installed")
	c.Run("systemctl start kedge-agent")
	c.awaitApplied(commit)
}

func TestAReleaseMayRestartTheAgentOnce(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	const pid = "systemctl show -P MainPID kedge-agent"
	old := c.Run(pid)
	c.converge(fileResource("conf", "two"), "type: Service, name: kedge-agent, restartOn: ['File[conf]'], desired: {state: running}")
	c.Await(`[ "$(` + pid + `)" != ` + old + ` ]; kedge status | grep -q 'Last pass *converged'`)
	equal(t, "starts", c.Run("journalctl -q -u kedge-agent | grep -c 'Started kedge-agent'"), "2")
}

func TestAgentOnARealFullDisk(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	c.Run(`systemctl stop kedge-agent; mv /var/lib/kedge /tmp/state; mkdir /var/lib/kedge
		mount -t tmpfs -o size=2m,mode=700 tmpfs /var/lib/kedge; cp -a /tmp/state/. /var/lib/kedge
		! cat /dev/zero >/var/lib/kedge/filler; rm /etc/app/conf; systemctl start kedge-agent`)
	c.Await("test -e /etc/app/conf")
	c.Run("echo mine >/etc/app/conf")
	c.Await(`journalctl -u kedge-agent | grep -q 'repair failed.*no space'`)
	equal(t, "an edit that cannot be kept", c.Read("/etc/app/conf"), "mine\n")
	commit := c.commit(fileResource("conf", "two"))
	c.Await("curl -s 127.0.0.1:10056/metrics | grep -q '^kedge_source_up 0'")
	c.Run("rm /var/lib/kedge/filler")
	c.awaitApplied(commit)
}

func TestAgentRunsUnderOpenRC(t *testing.T) {
	t.Parallel()
	c := container{testbed.OpenRC(t)}
	c.install("openrc/kedge-agent", "/etc/init.d/kedge-agent")
	c.Copy("/var/lib/kedge", os.DirFS("testdata/state-v1"))
	c.Run("rm /etc/kedge/agent.yaml /var/lib/kedge/agent/server-pause.json; rc-service --nodeps kedge-agent start >/dev/null 2>&1")
	c.Await("test -e /etc/app/motd")
	c.Run("rc-service --nodeps kedge-agent stop; kedge status | grep -q 'not running'")
}

func TestOnlySignedRevisionsAreTaken(t *testing.T) {
	f := newFollower(t)
	trusted, stranger := gittest.NewKey(t), gittest.NewKey(t)
	f.config.Git.AllowedSigners = filepath.Join(t.TempDir(), "signers")
	allow := func(text string) {
		check(t, os.WriteFile(f.config.Git.AllowedSigners+".new", []byte(text), 0o644))
		check(t, os.Rename(f.config.Git.AllowedSigners+".new", f.config.Git.AllowedSigners))
	}
	commit := func(motd string, key gittest.Key) string {
		f.repo.Write(fleetOf(fileResource("motd", motd)))
		f.repo.Git("add", ".")
		f.repo.Git("-c", "gpg.format=ssh", "commit", "-m", motd, "-S"+key.Path)
		return f.repo.Git("rev-parse", "--short=12", "HEAD")
	}
	allow(trusted.Signer())
	commit("signed", trusted)
	f.start()
	f.awaitFile("etc/app/motd", "signed")

	f.awaitProblem("refused revision " + f.commit("unsigned")[:12])
	f.awaitProblem("refused revision " + commit("by a stranger", stranger))
	allow("\n")
	f.awaitProblem("have no SSH public key")
	f.expectEnforced("signed")
	allow(trusted.Signer() + stranger.Signer())
	f.awaitFile("etc/app/motd", "by a stranger")
}

func TestAgentBringsBackADeadPartOfAService(t *testing.T) {
	c := onSystemd(t,
		`type: File, name: whole, desired: {path: /etc/systemd/system/db.service, content: "[Unit]\nWants=cluster.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n"}`,
		`type: File, name: part, desired: {path: /etc/systemd/system/cluster.service, content: "[Unit]\nPartOf=db.service\n[Service]\nExecStart=sleep infinity\n"}`,
		"type: Service, name: db, desired: {state: running}")
	const pid = "systemctl show -P MainPID cluster"
	old := c.Run(pid)
	c.Run(`kill -KILL "$1"`, old)
	c.Await(`systemctl is-active -q cluster; [ "$(`+pid+`)" != "$1" ]`, old)
}
