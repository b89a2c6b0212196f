package fleet_test

import (
	"testing"

	"kedge/internal/fleet"
)

func TestAFactIsFoundOnlyIfItIsRead(t *testing.T) {
	facts := map[string]any{
		"cpus": 2, "fqdn": func() any { return "a;b" }, "ipv6": func() any { return nil },
		"interfaces": func() any { return map[string]any{"eth0": map[string]any{"mtu": 1500}} },
		"kernel":     func() any { t.Error("the kernel was looked for"); return nil },
	}
	m := resolve(t, tree(`
@File f
desired: {path: /f, content: '{{ facts.cpus }} {{ facts.fqdn }} {{ facts.interfaces.eth0.mtu }} {{ get facts.ipv6 | default "none" }}'}
@File no-address
desired: {path: /a, content: "{{ facts.ipv6 }}"}
@File no-interface
desired: {path: /i, content: "{{ facts.interfaces.eth1.mtu }}"}
@Exec e
desired: {command: "echo {{ facts.fqdn }}", creates: /e}
`), fleet.Target{Facts: facts})
	same(t, contentOf(t, m, "File[f]"), "2 a;b 1500 none")
	failsWith(t, find(t, m, "File[no-address]").Err, "facts.ipv6")
	failsWith(t, find(t, m, "File[no-interface]").Err, "facts.interfaces.eth1")
	failsWith(t, find(t, m, "Exec[e]").Err, "the shell would interpret facts.fqdn")

	delete(facts, "kernel")
	repository := load(t, tree("@File f\ndesired: {path: /f, content: '{{ toJson facts }}'}"))
	for _, name := range []string{"a", "b"} {
		facts["fqdn"] = func() any { return name }
		m, err := repository.Resolve(fleet.Target{Host: "h", Facts: facts})
		same(t, err, nil)
		same(t, contentOf(t, m, "File[f]"), `{"cpus":2,"fqdn":"`+name+`","interfaces":{"eth0":{"mtu":1500}}}`)
	}
}
