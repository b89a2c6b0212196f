//go:build system

package conformance_test

// keys draws Settings whose keys come, go and move from one to another.
func (d *drawing) keys() {
	level := "level: " + d.oneOf("debug", "warn")
	main, other := d.someOf("colour: [red, blue]"), d.someOf("sound: off")
	if d.IntN(2) == 0 {
		main += level
	} else {
		other += level
	}
	const ini = "path: /srv/own/keys.ini, format: ini, "
	d.maybe("Setting[main]", ini+d.orDestroy("", "unset: [main.port], ")+"set: {main: {"+main+"}}")
	d.maybe("Setting[other]", ini+"set: {main: {"+other+"}, extra: {"+d.someOf("a: 1", "b: 2")+"}}")
	// Each object gains at most one key, so its text does not depend on the order in which keys came.
	d.maybe("Setting[json]", "path: /srv/own/keys.json, format: json, set: {"+d.someOf("port: "+d.oneOf("2", "[3, 4]"), "log: {"+level+"}", "tls: {verify: true}")+"}")
	d.maybe(d.oneOf("Setting[yaml]", "Setting[renamed]"), "path: /srv/new/keys.yaml, format: yaml, set: {name: shop, log: {"+d.someOf(level, "keep: 7")+"}}")
}
