//go:build system

package agent_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

func settingsResource(text string) string {
	return fmt.Sprintf("type: File, name: settings, desired: {path: /etc/kedge/agent.yaml, content: %q}", text)
}

// awaitUndone waits until the agent is back on its good release, has given version up, and has no guard.
func (c container) awaitUndone(version, reason string) {
	c.Await(`kedge status | tee /tmp/status; grep -q "^Failing *$1" /tmp/status; grep -q 'given up' /tmp/status
		grep -q '^Agent *running' /tmp/status; grep -q '^Release' /tmp/status; test ! -e /var/lib/kedge/agent/guard`, version)
	c.Run(`cat /tmp/status; grep -q "$1" /tmp/status; test -z "$(find /etc -name 'kedge-guard*')"`, reason)
}

func TestTheAgentSurvivesADropIn(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	dropIn := func(text string) string {
		return fmt.Sprintf("type: File, name: drop-in, desired: {path: /etc/systemd/system/kedge-agent.service.d/local.conf, content: %q}", text)
	}
	const service = "type: Service, name: kedge-agent, restartOn: ['File[drop-in]'], desired: {state: running}"
	for _, resources := range [][]string{
		{dropIn("[Service]\nExecStart=\nExecStart=/bin/false\n"), service},
		{dropIn("[Unit]\nConditionPathExists=/nowhere\n")}, // it never starts, and nothing asks for the restart
	} {
		c.awaitUndone(c.commit(append(resources, fileResource("conf", "two"))...)[:12], "did not come back")
		c.Run("test ! -e /etc/systemd/system/kedge-agent.service.d; ! kedge status | grep 'Not undone'")
		equal(t, "the file", c.Read("/etc/app/conf"), "one")
	}

	c.awaitUndone(c.commit(dropIn("[Service]\nProtectSystem=full\n"))[:12], "read-only for the agent")
	c.commit("type: Service, name: kedge-agent, desired: {state: stopped, enabled: false}")
	c.Await(`kedge status | grep -q "Failing.*the agent's own service"; systemctl is-enabled kedge-agent`)

	c.converge(dropIn("[Service]\nNice=5\n"), service)
	equal(t, "the agent's niceness", strings.TrimSpace(c.Run("ps -o ni= -p $(systemctl show -P MainPID kedge-agent)")), "5")
	c.Await("test ! -e /var/lib/kedge/agent/guard")
}

func TestTheAgentSurvivesItsSettings(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	c.commit(settingsResource(settings + "intervall: 5m\n"))
	c.Await(`kedge status | grep -q 'Failing.*unknown setting "intervall"'`)

	// The parser takes this, and the agent finds only at its start that the file is not there.
	c.awaitUndone(c.commit(settingsResource(settings + "allowed-signers: /nowhere\n"))[:12], "cannot read the allowed signers")
	equal(t, "the settings", c.Read("/etc/kedge/agent.yaml"), settings)

	c.awaitUndone(c.commit(settingsResource(settings + "ref: mistyped\n"))[:12], "did not reach")
	equal(t, "the settings", c.Read("/etc/kedge/agent.yaml"), settings)

	c.converge(settingsResource(settings + "metrics-textfile: /run/kedge.prom\n"))
	c.Await("test -e /run/kedge.prom; test ! -e /var/lib/kedge/agent/guard")
}

func TestTheAgentSurvivesItsProgramUnderOpenRC(t *testing.T) {
	t.Parallel()
	c := container{testbed.OpenRC(t)}
	c.install("openrc/kedge-agent", "/etc/init.d/kedge-agent")
	defer func() {
		if t.Failed() {
			t.Log(c.Try("kedge status; cat /var/log/kedge-agent.log; ps -ef; rc-status --all"))
		}
	}()
	const enrolled = "confirm-timeout: 5s\n"
	c.Write("/etc/kedge/agent.yaml", enrolled)
	p := newPlane(t, c.Listen())
	offer := func(version, resource string) { p.offer(p.publish(version, fleetOf(resource))) }
	offer("v1", fileResource("conf", "one"))
	c.Run(`kedge enroll --server "$1" --token "$2" --wait; rc-service --nodeps kedge-agent start >/dev/null 2>&1`,
		p.url, protocol.NewEnrollmentToken("secret", p.keys.CAFingerprint()))

	offer("v2", `type: Symlink, name: program, desired: {path: /usr/bin/kedge, target: /bin/false}`)
	c.awaitUndone("v2", "did not come back")
	offer("v3", settingsResource(enrolled+"metrics-textfile: /run/kedge.prom\n"))
	c.awaitApplied(`"v3"`)
	c.Await("test -e /run/kedge.prom; test ! -e /var/lib/kedge/agent/guard")
}

func TestTheAgentSurvivesItsPackage(t *testing.T) {
	t.Parallel()
	c := container{testbed.Debian(t)}
	postInstall := strings.ReplaceAll(string(must(os.ReadFile("../../../deploy/packages/installed.sh"))), "@SERVICE@", "kedge-agent")
	version := func(number, program string) testbed.Package {
		return testbed.Package{Name: "kedge", Version: number, PostInstall: postInstall, Files: map[string]string{"/usr/bin/kedge": program}}
	}
	const works = "#!/bin/bash\nexec -a /usr/bin/kedge /usr/local/bin/kedge \"$@\"\n"
	c.AddDebs(version("1.0", works), version("2.0", "#!/bin/sh\nexit 1\n"), version("3.0", works+"# newer\n"))
	c.install("systemd/kedge-agent.service", "/etc/systemd/system/kedge-agent.service")
	pinned := func(number string) string {
		return "type: Package, name: kedge, desired: {state: present, version: '" + number + "'}"
	}
	const installed = "dpkg-query -W -f '${Version}' kedge"
	commit := c.commit(fileResource("conf", "one"))
	c.Run("rm /usr/bin/kedge; apt-get -qq install kedge=1.0; systemctl enable --now kedge-agent")
	c.awaitApplied(commit)

	c.awaitUndone(c.commit(pinned("2.0"))[:12], "did not come back")
	equal(t, "the package after the undo", c.Run(installed), "1.0")
	c.converge(pinned("3.0"))
	equal(t, "the package", c.Run(installed), "3.0")
	c.Await("test ! -e /var/lib/kedge/agent/guard")
}

func TestAServiceThatSystemdKeepsRespawningFailsTheHost(t *testing.T) {
	c := onSystemd(t, strings.Replace(app[1], `infinity\n`, `infinity\nRestart=always\n`, 1), app[0], app[2])
	const pid = "systemctl show -P MainPID app"
	for range 3 {
		c.Run("kedge status | grep -q 'State *converged'")
		old := c.Run(pid)
		c.Run(`kill -KILL "$1"`, old)
		c.Await(`systemctl is-active -q app; [ "$(`+pid+`)" != "$1" ]`, old)
	}
	const failed = `kedge status | grep -q 'failed Service\[app\]: it keeps crashing'`
	c.Await(failed)

	// A whole pass finds it running, as does a new agent.
	const passes = "kedge status --json | grep finished_at"
	before := c.Run(passes)
	c.Run("systemctl restart kedge-agent")
	c.Await(`[ "$(`+passes+`)" != "$1" ]`, before)
	c.Run(failed)
}

func TestWorkThatSendsTheServersNameElsewhereIsUndone(t *testing.T) {
	t.Parallel()
	c := container{testbed.Debian(t)}
	c.install("systemd/kedge-agent.service", "/etc/systemd/system/kedge-agent.service")
	c.Write("/etc/kedge/agent.yaml", "confirm-timeout: 8s\n")
	const hosts = "127.0.0.1 localhost\n"
	c.Write("/etc/hosts", hosts)
	p := newPlane(t, c.Listen())
	p.offer(p.publish("v1", fleetOf(fileResource("conf", "one"))))
	c.Run(`kedge enroll --server "$1" --token "$2" --wait; systemctl start kedge-agent`,
		strings.Replace(p.url, "127.0.0.1", "localhost", 1), protocol.NewEnrollmentToken("secret", p.keys.CAFingerprint()))
	c.awaitApplied(`"v1"`)

	// The container has no network but its loopback, on which only the one address is served.
	p.offer(p.publish("v2", fleetOf("type: Line, name: hosts, desired: {path: /etc/hosts, match: localhost, line: 127.0.0.9 localhost}")))
	c.Await("kedge status | grep -q '^Failing *v2'")
	equal(t, "the file", c.Read("/etc/hosts"), hosts)
}

func TestALabelThatWasUndoneIsNoLongerInForce(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	c.converge(settingsResource(settings + "label: {site: good}\n"))
	const onlyGood = "type: Check, name: site, desired: {command: 'test {{ labels.site }} = good', timeout: 100ms}"
	c.commit(settingsResource(settings+"label: {site: bad}\n"), onlyGood)
	c.Await("kedge status | grep -q '^Failing.*Check'; grep -q good /etc/kedge/agent.yaml")
	c.converge(settingsResource(settings+"label: {site: good}\n"), onlyGood)
}

func TestAnAgentThatIsMendedByHandIsStillGuarded(t *testing.T) {
	c := onSystemd(t, fileResource("conf", "one"))
	const dropIns = "/etc/systemd/system/kedge-agent.service.d"
	dropIn := func(line string) string {
		return fmt.Sprintf("type: File, name: drop-in, desired: {path: %s/x.conf, content: %q}", dropIns, "[Service]\n"+line+"\n")
	}
	commit := c.commit(dropIn("ExecStart=\nExecStart=/bin/false"))
	c.Await("systemctl show -P SubState kedge-agent | grep -q auto-restart")
	c.Run(`rm -rf "$1"; systemctl daemon-reload; systemctl restart kedge-agent`, dropIns)
	c.awaitUndone(commit[:12], "did not come back")

	variables := func(interval string) []string {
		return []string{dropIn("EnvironmentFile=/etc/default/kedge"), "type: File, name: variables, desired: {path: /etc/default/kedge, content: KEDGE_INTERVAL=" + interval + "}"}
	}
	c.converge(variables("10m")...)
	c.awaitUndone(c.commit(variables("banana")...)[:12], "did not come back")
}
