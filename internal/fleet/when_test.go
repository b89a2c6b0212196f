package fleet_test

import (
	"testing"

	"kedge/internal/fleet"
)

func TestWhen(t *testing.T) {
	m := resolve(t, tree(`
@Package literal
when: no
@Package label
when: "{{ labels.tls }}"
@Package block
when: >
  {{ values.ports }}
@Package branch
when: "{{ if eq host \"other\" }}true{{ end }}"
@Package revived
when: false
@File unread
when: "{{ get values.missing }}"
desired: {path: /unread, content: "{{ values.missing }} {{ secrets.unused }}"}
@File "unlisted-{{ item.key }}"
when: "{{ get values.missing }}"
forEach: values.missing
desired: {path: "/{{ item.key }}"}
@File "port-{{ item.value.number }}"
when: "{{ get item.value.number }}"
forEach: values.ports
desired: {path: "/{{ item.key }}"}
@Service s
requires: ["Package[literal]", "Package[block]"]
restartOn: ["File[unread]", "File[unlisted-a]", "File[port-*]"]
-- high/layer.yaml --
@Layer high
precedence: 1
values: {ports: {web: {number: 80}, closed: {}}}
@Package revived
when: true
`), fleet.Target{Labels: map[string]string{"tls": "false"}})

	same(t, names(m), "Package[block] Package[revived] File[port-80] Service[s]")
	same(t, refsOf(find(t, m, "Service[s]").Requires)+refsOf(find(t, m, "Service[s]").RestartOn), "[Package[block]][File[port-80]]")
	same(t, len(m.Secrets), 0)
}

func TestAValueInABranchOnAFactAltersTheOutline(t *testing.T) {
	const text = "@File f\ndesired: {path: /f, content: '{{ if facts.ipv4 }}{{ values.motd }}{{ end }}'}"
	one, other := fleet.Target{Values: map[string]any{"motd": "one text"}}, fleet.Target{Values: map[string]any{"motd": "another text"}}
	if outlineOf(t, text, one).Digest == outlineOf(t, text, other).Digest {
		t.Error("the digest stays when the value changes")
	}
}
