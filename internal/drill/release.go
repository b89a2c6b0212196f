//go:build system

package drill

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The page that the web servers serve is the version of their release.
const oldVersion, newVersion = "v1.0.0", "v1.1.0"

// The values that the secret shop_key is meant to have.
const oldKey, newKey = "first-key", "second-key"

// settings puts the key in a header, so that curl sees which one nginx runs with.
const settings = `keepalive_requests {{ values.shop.requests }};
add_header X-Shop-Key "{{ values.shop.key }}";
`

// release maps each resource's reference to the rest of its document.
type release map[string]string

// shop is a working release: nginx behind a stateful firewall, with a Check, and the agent itself.
func shop(version string) release {
	return release{
		"Package[nginx-light]": "",
		"Package[nftables]":    "",
		"File[page]":           file("/srv/shop/index.html", version),
		"File[nginx-site]":     site(8080),
		"File[nginx-settings]": file("/etc/nginx/conf.d/settings.conf", settings),
		"File[firewall]":       firewall(""),
		"Service[nginx]":       "desired: {state: running, enabled: true}\nrestartOn: ['File[nginx-*]']",
		"Service[nftables]":    "desired: {state: running, enabled: true}\nreloadOn: ['File[firewall]']",
		"Service[kedge-agent]": "desired: {state: running, enabled: true}\nrestartOn: ['File[agent-*]']",
		"Check[shop]":          "desired: {http: 'http://127.0.0.1:8080/', timeout: 5s}\nrequires: ['Service[nginx]']",
	}
}

func file(path, content string) string {
	return fmt.Sprintf("desired: {path: %s, content: %q}", path, content)
}

func site(port int) string {
	return file("/etc/nginx/conf.d/shop.conf", fmt.Sprintf("server { listen %d; root /srv/shop; access_log off; }\n", port))
}

func dropIn(service, lines string) string {
	return file("/etc/systemd/system/"+service+".service.d/tuning.conf", "[Service]\n"+lines+"\n")
}

func firewall(rule string) string {
	return file("/etc/nftables.conf", `flush ruleset
table inet filter {
	chain output {
		type filter hook output priority filter
		ct state established,related accept
		`+rule+`
	}
}
`)
}

// with adds a resource, or replaces it.
func (r release) with(ref, document string) release {
	r[ref] = document
	return r
}

func (r release) yaml() string {
	documents := []string{"type: Fleet\nname: shop", "type: Layer\nname: web"}
	for _, ref := range slices.Sorted(maps.Keys(r)) {
		kind, name, _ := strings.Cut(strings.TrimSuffix(ref, "]"), "[")
		documents = append(documents, "type: "+kind+"\nname: "+name+"\n"+r[ref])
	}
	return "datum: v1alpha1\n" + strings.Join(documents, "\n---\ndatum: v1alpha1\n") + "\n"
}
