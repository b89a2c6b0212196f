package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

// siteModule is a module whose uses share a package and a service.
const siteModule = `
-- modules/site/module.yaml --
@Module Site
params:
  domain: {type: string}
  port: {type: int, default: 80}
  user: {type: string, default: "{{ name }}"}
  headers: {type: map, default: {server: kedge}}
  aliases: {type: list, default: []}
  tls: {type: secret, default: ""}
locals:
  url: "{{ locals.scheme }}://{{ params.domain }}:{{ params.port }}"
  scheme: "{{ if params.tls }}https{{ else }}http{{ end }}"
@Package nginx
@File conf
requires: ["Package[nginx]", "File[key]"]
desired: {path: "/etc/nginx/{{ name }}.conf", template: conf.tmpl}
@File key
when: "{{ params.tls }}"
desired: {path: "/etc/ssl/{{ name }}.key", secretRef: "{{ params.tls }}"}
@Symlink "{{ item.value }}"
forEach: params.aliases
desired: {path: "/srv/{{ item.value }}", target: "/srv/{{ name }}"}
@Service nginx
reloadOn: ["File[conf]"]
desired: {state: running}
-- modules/site/conf.tmpl --
{{ locals.url }} {{ params.user }} {{ toJson params.port }} {{ toJson params.headers }}
`

func refsOf(refs []manifest.Ref) string { return fmt.Sprint(refs) }

func TestAUseExpandsIntoItsModulesResources(t *testing.T) {
	m := resolve(t, tree(`
@site shop
desired: {domain: shop.example.com, port: "{{ labels.port }}", aliases: [www], tls: "tls/{{ host }}"}
@Site blog
desired: {domain: blog.example.com}
`+siteModule), fleet.Target{Labels: map[string]string{"port": "443"}, Secret: secretsOf(map[string]string{"tls/h": "the key"})})

	same(t, names(m), "Site[blog]/Package[nginx] Site[blog]/File[conf] Site[shop]/File[conf] Site[shop]/File[key] Site[shop]/Symlink[www] Site[blog]/Service[nginx]")
	same(t, contentOf(t, m, "Site[shop]/File[conf]"), `https://shop.example.com:443 shop 443 {"server":"kedge"}`+"\n")
	same(t, contentOf(t, m, "Site[blog]/File[conf]"), `http://blog.example.com:80 blog 80 {"server":"kedge"}`+"\n")
	same(t, contentOf(t, m, "Site[shop]/File[key]"), "the key")
	same(t, m.Secrets, []string{"tls/h"})
	same(t, refsOf(find(t, m, "Site[shop]/File[conf]").Requires), "[Site[blog]/Package[nginx] Site[shop]/File[key]]")
	same(t, refsOf(find(t, m, "Site[blog]/File[conf]").Requires), "[Site[blog]/Package[nginx]]")
	service := find(t, m, "Site[blog]/Service[nginx]")
	same(t, refsOf(service.ReloadOn), "[Site[blog]/File[conf] Site[shop]/File[conf]]")
	same(t, refsOf(service.Aliases), "[Site[shop]/Service[nginx]]")
}

func TestAUseMergesAcrossLayers(t *testing.T) {
	m := resolve(t, tree(`
@Site shop
desired: {domain: "{{ values.never_read }}", headers: {a: 1, gone: x, deep: {one: true}}}
-- high/layer.yaml --
@Layer high
precedence: 1
values: {more: {deep: {two: 1.10}}}
@Site shop
desired: {domain: b, headers: {gone: null, server: null, "k{{ 1 }}": "{{ values.more.deep.two }}"}}
-- peer/layer.yaml --
@Layer peer
precedence: 1
@Site shop
desired: {headers: "{{ values.more }}"}
`+siteModule), fleet.Target{})
	same(t, contentOf(t, m, "Site[shop]/File[conf]"), `http://b:80 shop 80 {"a":1,"deep":{"one":true,"two":1.10},"k1":1.10}`+"\n")
}

func TestReferencesToAndFromAUse(t *testing.T) {
	m := resolve(t, tree(`
@Package nginx
@Directory first
desired: {path: /first}
@Site a
requires: ["Directory[first]"]
restartOn: ["Directory[first]"]
desired: {domain: a}
@Site b
requires: ["Site[a]"]
desired: {domain: b}
@Site gone
desired: {state: absent}
@Check whole
requires: ["Site[a]", "Site[gone]", "Site[gone]/File[conf]"]
desired: {tcp: "localhost:80"}
@Check parts
requires: ["site[*]/File[conf]", "Site[b]/Package[nginx]"]
desired: {tcp: "localhost:80"}
`+siteModule), fleet.Target{})

	for ref, want := range map[string]string{
		"Package[nginx]":         "[]",
		"Site[a]/Service[nginx]": "[]",
		"Site[a]/File[conf]":     "[Package[nginx] Directory[first]]",
		// The shared service reloads on this file, so it cannot come first.
		"Site[b]/File[conf]": "[Package[nginx] Site[a]/File[conf]]",
		"Check[whole]":       "[Package[nginx] Site[a]/File[conf] Site[a]/Service[nginx]]",
		"Check[parts]":       "[Package[nginx] Site[a]/File[conf] Site[b]/File[conf]]",
	} {
		same(t, ref+refsOf(find(t, m, ref).Requires), ref+want)
	}
	same(t, refsOf(find(t, m, "Site[a]/Service[nginx]").RestartOn), "[Directory[first]]")
	same(t, refsOf(m.Retired), "[Site[gone]]")
}

func TestAModuleUsesAnother(t *testing.T) {
	m := resolve(t, tree(`
@Shop "{{ item.key }}"
forEach: values.shops
prune: true
desired: {sites: "{{ item.value }}", key: shop-key}
-- modules/shop/module.yaml --
@Module Shop
params: {sites: {type: map}, key: {type: secret}}
@Site "{{ name }}-{{ item.key }}"
forEach: params.sites
desired: {domain: "{{ item.value }}", tls: "{{ params.key }}"}
@Check up
requires: ["Site[*]/File[conf]"]
desired: {tcp: "localhost:80"}
`+siteModule), fleet.Target{Values: map[string]any{"shops": map[string]any{"eu": map[string]any{"de": "shop.de"}}}, Secret: secretsOf(map[string]string{"shop-key": "k"})})

	same(t, contentOf(t, m, "Shop[eu]/Site[eu-de]/File[key]"), "k")
	same(t, refsOf(find(t, m, "Shop[eu]/Check[up]").Requires), "[Shop[eu]/Site[eu-de]/File[conf]]")
	same(t, find(t, m, "Shop[eu]/Site[eu-de]/File[conf]").Prune, manifest.Pruning{OfUse: new(true), Layer: "all"})
}

func TestAModuleCannotHideTheFleetsDocuments(t *testing.T) {
	m := resolve(t, tree(`
-- base/packages.yaml --
@Package one
-- roles/packages.yaml --
@Package two
-- modules/unused/module.yaml --
@Module Unused
@File pattern
desired: {path: /a, source: "../../base/{{ name }}"}
@Directory linked
desired: {path: /b, source: link}
@File own
desired: {path: /c, source: own.yaml}
-- modules/unused/link --
-> ../../roles
-- modules/unused/own.yaml --
not: a document
`), fleet.Target{})
	same(t, names(m), "Package[one] Package[two]")
}

func TestAffectedThroughModules(t *testing.T) {
	const uses = "@Host h\n@Site a\ndesired: {domain: a}\n@Site b\ndesired: {domain: b}\n"
	for edited, want := range map[string]string{
		uses + siteModule: "",
		strings.Replace(uses, "domain: b", "domain: c", 1) + siteModule:     "changed Site[b]/File[conf], ",
		uses + strings.Replace(siteModule, "default: 80", "default: 81", 1): "changed Site[a]/File[conf], changed Site[b]/File[conf], ",
		strings.Replace(uses, "domain: b", "state: absent", 1) + siteModule: "changed Site[b], changed Site[a]/Service[nginx], unmanaged Site[b]/File[conf], ",
	} {
		comparison, err := fleet.Compare(load(t, tree(uses+siteModule)), load(t, tree(edited)), fleet.Target{}, true)
		same(t, err, nil)
		var got strings.Builder
		for _, group := range comparison.Groups {
			for _, change := range group.Changes {
				fmt.Fprintf(&got, "%s %s, ", change.Action, change.Ref)
				same(t, change.Diff != "", true)
			}
		}
		same(t, got.String(), want)
	}
}

func TestASharedResourceRequiresWhatAllItsUsesDo(t *testing.T) {
	const sites = `
@Directory both
desired: {path: /both}
@Directory one
desired: {path: /one}
@Site a
requires: ["Directory[both]", "Directory[one]"]
desired: {domain: a}
@Site b
requires: ["Directory[b*]"]
desired: {domain: b}
`
	m := resolve(t, tree(sites+siteModule), fleet.Target{})
	same(t, refsOf(find(t, m, "Site[a]/Package[nginx]").Requires), "[Directory[both]]")

	m = resolve(t, tree(sites+"@Package nginx"+siteModule), fleet.Target{})
	same(t, refsOf(find(t, m, "Package[nginx]").Requires), "[]")
	same(t, refsOf(find(t, m, "Site[a]/Service[nginx]").Requires), "[Directory[both]]")

	_, err := load(t, tree(sites+"@Package nginx\ndesired: {hold: true}"+siteModule)).Resolve(fleet.Target{Host: "h"})
	failsWith(t, err, "both manage nginx, and can share it only if their desired is the same")
}
