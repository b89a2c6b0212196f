package fleet_test

import (
	"fmt"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

func TestAPackageWithNamesIsThatManyPackages(t *testing.T) {
	listed := resolve(t, tree(`
@Group g
@Package tools
requires: ["Group[g]"]
desired: {names: [jq, curl, jq], recommends: false}
@Package nginx
desired: {names: "{{ values.web }}"}
@Package none
desired: {names: []}
@Package off
when: false
desired: {names: [vim]}
@Service s
requires: ["Package[tools]", "Package[none]", "Package[off]", "Package[vim]"]
restartOn: ["Package[nginx]"]
reloadOn: ["Package[jq]"]
-- web/layer.yaml --
@Layer web
@Package more
desired: {names: [curl, git], hold: true}
@Package jq
desired: {version: "1.7"}
`), fleet.Target{Values: map[string]any{"web": []any{"nginx", "nginx-extras"}}})
	spelt := resolve(t, tree(`
@Group g
@Package curl
requires: ["Group[g]"]
desired: {recommends: false, hold: true}
@Package jq
requires: ["Group[g]"]
desired: {recommends: false, version: "1.7"}
@Package git
desired: {hold: true}
@Package nginx
@Package nginx-extras
@Service s
requires: ["Package[curl]", "Package[jq]"]
restartOn: ["Package[nginx*]"]
reloadOn: ["Package[jq]"]
`), fleet.Target{})
	same(t, names(listed), names(spelt))
	same(t, listed.Digest, spelt.Digest)
}

func TestAHigherLayerRemovesAWholeList(t *testing.T) {
	m := resolve(t, tree(`
@Package tools
desired: {names: [a, b]}
-- top/layer.yaml --
@Layer top
precedence: 1
@Package tools
desired: {state: absent}
`), fleet.Target{})
	same(t, []manifest.Desired{m.Resources[0].Desired, m.Resources[1].Desired},
		[]manifest.Desired{&manifest.Package{Name: "a", Absent: true}, &manifest.Package{Name: "b", Absent: true}})
}

func TestTheListsOfModulesShareTheirPackages(t *testing.T) {
	m := resolve(t, tree(`
@Package curl
@App a
desired: {extra: [jq, curl]}
@App b
desired: {extra: [jq, "linux-{{ facts.kernel }}"]}
-- modules/app/module.yaml --
@Module App
params: {extra: {type: list}}
@Package needs
desired: {names: "{{ params.extra }}"}
@Service "{{ name }}"
requires: ["Package[needs]"]
`), fleet.Target{Facts: map[string]any{"kernel": "6.12"}})
	same(t, fmt.Sprint(find(t, m, "App[a]/Service[a]").Requires), "[Package[curl] App[a]/Package[jq]]")
	same(t, fmt.Sprint(find(t, m, "App[b]/Service[b]").Requires), "[App[a]/Package[jq] App[b]/Package[linux-6.12]]")
	same(t, len(m.Resources), 5)
}

func TestFaultsOfNames(t *testing.T) {
	for document, want := range map[string]string{
		"@Package l\ndesired: {names: [a], name: b}":                        "has both names and name",
		"@Package l\ndesired: {names: [a], version: '1'}":                   "has both names and version",
		"@Package l\ndesired: {names: [a], debconf: {a/b: c}}":              "has both names and debconf",
		"@Package l\ndesired: {names: [a, -b]}":                             "the name of a package",
		"@Package l\ndesired: {names: [a]}\n@Package a":                     "Package[a] is declared twice",
		"@Package l\ndesired: {names: [a]}\n@Package b\ndesired: {name: a}": "both manage a",
		"@Package l\ndesired: {names: ['{{ secrets.s }}']}":                 "names cannot use secrets",
		"@Package l\ndesired: {names: ['{{ values.key }}']}":                "names cannot hold a secret",
		"@Package l\ndesired: {names: ['a-{{ facts.ipv4 }}']}":              "depends on facts.ipv4",
		"@Package l\ndesired: {names: [a]}\nrequires: ['Package[l]']":       "a cycle",
	} {
		repository, err := fleet.Load(tree(document))
		if err == nil {
			_, err = repository.Resolve(withSecret(t, "hunter2", true))
		}
		failsWith(t, err, want)
	}
}

func TestNamesMayWaitForTheMachine(t *testing.T) {
	outline := func(name string) fleet.Outline {
		found, err := load(t, tree(`
@Package headers
desired: {names: [`+name+`, "linux-headers-{{ facts.kernel }}"]}
@Service s
requires: ["Package[headers]", "Package[linux-headers-6]"]
`)).Outline(fleet.Target{Host: "h"})
		same(t, err, nil)
		return found
	}
	same(t, outline("dkms").Digest == outline("gcc").Digest, false)
}

func TestExplainLeadsFromAListToItsNamesAndBack(t *testing.T) {
	inspection, err := load(t, tree("@Package tools\ndesired: {names: [jq]}")).Inspect(fleet.Target{Host: "h"})
	same(t, err, nil)
	_, err = inspection.Explain(manifest.Ref{Type: manifest.TypePackage, Name: "tools"})
	failsWith(t, err, "such as Package[jq]")
	explanation, err := inspection.Explain(manifest.Ref{Type: manifest.TypePackage, Name: "jq"})
	same(t, err, nil)
	same(t, explanation.Notes, []string{"It is one of the names of Package[tools]."})
}
