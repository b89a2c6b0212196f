//go:build system

package conformance_test

import (
	"slices"
	"testing"

	"kedge/internal/testbed"
)

// queueModule has a file for each use, and a package, a user and a service that all uses share.
const queueModule = `type: Module
name: Queue
distributions: [debian 13]
params:
  size: {type: int, default: 1}
  token: {type: secret, default: ""}
---
{type: Package, name: broker}
---
{type: User, name: broker, desired: {system: true}}
---
type: File
name: unit
desired:
  path: /etc/systemd/system/broker.service
  content: |
    [Unit]
    StartLimitIntervalSec=0
    [Service]
    User=broker
    RuntimeDirectory=broker
    ExecStartPre=sh -c 'cat /etc/broker/*.queue >/run/broker/loaded'
    ExecStart=sleep infinity
---
type: File
name: queue
desired: {path: "/etc/broker/{{ name }}.queue", content: "{{ name }}={{ params.size }}\n"}
---
type: File
name: token
when: "{{ params.token }}"
desired: {path: "/etc/broker/{{ name }}.token", content: "token {{ secret params.token }}", owner: broker}
---
type: Service
name: broker
requires: ["Package[broker]", "User[broker]"]
restartOn: ["File[unit]", "File[queue]"]
desired: {state: running}
`

func TestAModuleOnAMachine(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	n.AddDebs(pkg{Name: "broker"})
	n.Write(fleetDir+"/modules/queue/module.yaml", queueModule)
	n.secret("mail", "a-token-for-mail")
	n.policy = pruneAll
	loaded := func(queues string) {
		t.Helper()
		n.sh(`systemctl is-active broker; same "$(paste -sd' ' /run/broker/loaded)" '` + queues + `'`)
	}
	invocation := func() string { return n.sh(`systemctl show --value --property=InvocationID broker`) }
	const gone = `not systemctl is-active broker; not getent passwd broker; not test -e /etc/broker
		not test "$(dpkg-query -W -f '${db:Status-Status}' broker)" = installed`
	mail, jobs := use("Queue[mail]", "token: mail"), use("Queue[jobs]", "size: 4")

	n.declare(slices.Concat([]document{mail}, lateFailure)...)
	n.kedge(atomicApply).has("Queue[mail]/Package[broker]", "create converged")
	n.sh(gone)

	n.apply(mail).succeeded()
	loaded("mail=1")
	n.sh(`same "$(stat -c %U:%a /etc/broker/mail.token) $(cat /etc/broker/mail.token)" 'broker:600 token a-token-for-mail'`)
	n.apply().isSilent()

	// The shared resources now go by the references of the new use, in the pass that fails and in the one that does not.
	n.declare(slices.Concat([]document{mail, jobs}, lateFailure)...)
	n.kedge(atomicApply).has("Queue[jobs]/Package[broker]", "none converged")
	loaded("mail=1")
	n.apply(mail, jobs).succeeded().has("Queue[jobs]/User[broker]", "none converged")
	loaded("jobs=4 mail=1")

	before := invocation()
	n.unchangedBy("a layer that declares the service too", func() {
		n.apply(mail, jobs, declare("Service[broker]", "state: running")).isSilent()
		n.apply(mail, jobs).isSilent()
	})
	if invocation() != before {
		t.Error("the service was restarted when its reference changed")
	}

	n.apply(mail).succeeded().has("Queue[jobs]/File[queue]", "remove converged").has("Queue[mail]/Package[broker]", "none converged")
	loaded("mail=1")

	n.policy = ""
	n.apply(use("Queue[mail]", "state: absent")).succeeded()
	n.sh(gone)
	n.apply().isSilent()
}
