package fleet_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/fleet/dirfs"
)

// onDisk writes a repository where the benchmarks read it as the commands do.
func onDisk(b *testing.B, files map[string]string) (string, fs.FS) {
	b.Helper()
	dir := b.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			b.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	return dir, dirfs.New(dir)
}

// reportCPU adds the CPU time from now until its result is called, which a busy machine disturbs less than wall time.
func reportCPU(b *testing.B) func() {
	used := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	b.ReportAllocs()
	start := used()
	return func() { b.ReportMetric((used()-start)/float64(b.N), "cpu-ms/op") }
}

func document(kind, name, rest string) string {
	return fmt.Sprintf("---\ndatum: v1alpha1\ntype: %s\nname: %s\n%s\n", kind, name, rest)
}

func repeated(count int, one func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(one(i))
	}
	return text.String()
}

// mixedFleet has a file for each host and about 100 resources on each, of which five differ on every host.
func mixedFleet(hosts int) map[string]string {
	files := map[string]string{
		"datum.yaml": document("Fleet", "f", ""),
		"base/layer.yaml": document("Layer", "base", "values: {ntp: [a, b, c], port: 80}") +
			repeated(30, func(i int) string { return document("Package", fmt.Sprint("p", i), "") }) +
			repeated(4, func(i int) string {
				return document("File", fmt.Sprint("own", i), fmt.Sprintf("desired: {path: /etc/own%d, template: own.tmpl}", i))
			}) +
			document("Line", "hosts", `desired: {path: /etc/hosts, line: "127.0.1.1 {{ host }}"}`) +
			repeated(15, func(i int) string {
				return document("File", fmt.Sprint("site", i), fmt.Sprintf(`desired: {path: /etc/site%d, content: "{{ labels.site }} {{ values.port }}"}`, i))
			}) +
			document("File", "key", "desired: {path: /etc/key, secretRef: 'key-{{ labels.role }}'}"),
		"base/own.tmpl": "name {{ host }}\n{{ range values.ntp }}server {{ . }}\n{{ end }}{{ if eq labels.role \"r1\" }}one{{ end }}\n",
	}
	for role := range 10 {
		files[fmt.Sprintf("roles/r%d/layer.yaml", role)] = document("Layer", fmt.Sprint("r", role),
			fmt.Sprintf("precedence: 10\nmatch: {labels: {role: r%d}}\nvalues: {vhosts: [a, b, c, d, e, f, g, h, i, j]}", role)) +
			document("File", `"vhost-{{ item.value }}"`, `forEach: values.vhosts`+"\n"+`desired: {path: "/etc/vhosts/{{ item.value }}", content: "{{ item.key }}"}`) +
			document("Service", "s", `reloadOn: ["File[vhost-*]"]`) +
			repeated(38, func(i int) string {
				return document("File", fmt.Sprint("f", i), fmt.Sprintf("requires: ['Package[p1]']\ndesired: {path: /etc/f%d, content: x, mode: 644}", i))
			})
	}
	for i := range hosts {
		files[fmt.Sprintf("hosts/h%d.yaml", i)] = document("Host", fmt.Sprint("h", i),
			fmt.Sprintf("labels:\n  role: r%d\n  site: s%d\n  environment: production\n  architecture: amd64\n  os: debian", i%10, i%7))
	}
	return files
}

func withLayerForEachHost(hosts int) map[string]string {
	files := mixedFleet(hosts)
	for i := range hosts {
		files[fmt.Sprintf("own/h%d/layer.yaml", i)] = document("Layer", fmt.Sprint("h", i), fmt.Sprintf("precedence: 99\nmatch: {labels: {datum/host: h%d}}", i)) +
			document("File", "f1", "desired: {mode: 600}")
	}
	return files
}

// moduleFleet has the hosts of mixedFleet, each with about 100 resources from 22 uses of three modules. Two of the uses
// are given a placeholder.
func moduleFleet(placeholder string) func(hosts int) map[string]string {
	return func(hosts int) map[string]string {
		files := mixedFleet(hosts)
		files["modules/system/module.yaml"] = document("Module", "System", "distributions: [debian 13]\nparams: {hostname: {type: string}, packages: {type: list}}") +
			document("Package", `"{{ item.value }}"`, "forEach: params.packages") +
			document("File", "hostname", `desired: {path: /etc/hostname, content: "{{ params.hostname }}\n"}`) +
			document("Line", "hosts", `desired: {path: /etc/hosts, line: "127.0.1.1 {{ params.hostname }}"}`)
		files["modules/daemon/module.yaml"] = document("Module", "Daemon", `params: {port: {type: int, default: 80}, environment: {type: map, default: {}}, key: {type: secret, default: ""}}
locals: {home: "/srv/{{ name }}", check: '{{ if gt params.port 65535 }}{{ fail "no such port" }}{{ end }}'}`) +
			document("User", `"{{ name }}"`, `desired: {home: "{{ locals.home }}"}`) +
			document("File", "environment", `desired: {path: "/etc/{{ name }}.env", content: "{{ range $k, $v := params.environment }}{{ $k }}={{ $v }}\n{{ end }}"}`) +
			document("File", "key", `when: "{{ params.key }}"`+"\n"+`desired: {path: "{{ locals.home }}/key", secretRef: "{{ params.key }}"}`) +
			document("File", "unit", `desired: {path: "/etc/systemd/system/{{ name }}.service", content: "{{ locals.home }} {{ params.port }}"}`) +
			document("Service", `"{{ name }}"`, `restartOn: ["File[*]"]`)
		files["modules/site/module.yaml"] = document("Module", "Site", "params: {domain: {type: string}}") +
			document("Package", "nginx", "") + document("Directory", "root", `desired: {path: "/var/www/{{ name }}"}`) +
			document("File", "conf", `desired: {path: "/etc/nginx/{{ name }}.conf", content: "server_name {{ params.domain }};"}`) +
			document("Service", "nginx", `reloadOn: ["File[conf]"]`)
		files["base/layer.yaml"] = document("Layer", "base", "") +
			document("System", "main", fmt.Sprintf("desired: {hostname: %q, packages: [%s]}", placeholder, repeated(30, func(i int) string { return fmt.Sprint("p", i, ",") }))) +
			document("Daemon", "agent", fmt.Sprintf("desired: {key: 'key-{{ labels.role }}', environment: {NODE: %q, LEVEL: info}}", placeholder))
		for role := range 10 {
			files[fmt.Sprintf("roles/r%d/layer.yaml", role)] = document("Layer", fmt.Sprint("r", role), fmt.Sprintf("precedence: 10\nmatch: {labels: {role: r%d}}", role)) +
				repeated(10, func(i int) string {
					return document("Daemon", fmt.Sprint("app", i), fmt.Sprintf("requires: ['System[main]']\ndesired: {port: %d}", 8000+i)) +
						document("Site", fmt.Sprint("site", i), fmt.Sprintf(`desired: {domain: "%d.{{ labels.site }}.example.com"}`, i))
				})
		}
		return files
	}
}

func BenchmarkValidate(b *testing.B) {
	for _, size := range []struct {
		name  string
		hosts int
		files func(int) map[string]string
	}{
		{"hosts", 500, mixedFleet}, {"hosts", 10_000, mixedFleet}, {"hosts-with-own-layers", 2_000, withLayerForEachHost},
		{"hosts-with-modules", 10_000, moduleFleet("{{ labels.site }}")}, {"hosts-with-own-parameters", 10_000, moduleFleet("{{ host }}")},
	} {
		b.Run(fmt.Sprintf("%d-%s", size.hosts, size.name), func(b *testing.B) {
			_, tree := onDisk(b, size.files(size.hosts))
			defer reportCPU(b)()
			for b.Loop() {
				if report := fleet.Validate(tree, fleet.Target{}); report.Err() != nil || report.Hosts != size.hosts {
					b.Fatal(report)
				}
			}
		})
	}
}

func oneLayer(resources string) map[string]string {
	return map[string]string{"datum.yaml": document("Fleet", "f", "") + document("Layer", "all", "values: {list: [a, b, c]}"), "resources.yaml": resources}
}

func withContent(count int, field, text string) map[string]string {
	files := oneLayer(repeated(count, func(i int) string {
		return document("File", fmt.Sprint("f", i), fmt.Sprintf("desired:\n  path: /srv/d%d/f%d\n  %s: files/f%d\n  mode: \"0644\"\n  owner: root\n  group: root", i/20, i, field, i))
	}))
	for i := range count {
		files[fmt.Sprint("files/f", i)] = fmt.Sprint(i, text)
	}
	return files
}

func deepLayers(count int) map[string]string {
	files := oneLayer("")
	for i := range count {
		files[fmt.Sprintf("l%d/layer.yaml", i)] = document("Layer", fmt.Sprint("l", i), fmt.Sprintf("precedence: %d\nvalues: {a: {k%d: 1, n: %d}}", i+1, i, i)) +
			repeated(10, func(j int) string {
				return document("File", fmt.Sprint("f", j), fmt.Sprintf(`desired: {path: /f%d, content: "%d {{ values.a.n }}"}`, j, i))
			})
	}
	return files
}

func loadAndResolve(b *testing.B, tree fs.FS) {
	defer reportCPU(b)()
	for b.Loop() {
		repository, err := fleet.Load(tree)
		if err == nil {
			_, err = repository.Resolve(fleet.Target{Host: "h"})
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	source := strings.Repeat("key = 0123456789abcdef01234567\n", 65)
	for _, c := range []struct {
		name  string
		files map[string]string
	}{
		{"20-sources", withContent(20, "source", source)},
		{"200-sources", withContent(200, "source", source)},
		{"2000-sources", withContent(2000, "source", source)},
		{"1000-templates", withContent(1000, "template", source+"{{ host }}{{ range values.list }}{{ . }}{{ end }}")},
		{"500-layers", deepLayers(500)},
	} {
		b.Run(c.name, func(b *testing.B) {
			_, tree := onDisk(b, c.files)
			loadAndResolve(b, tree)
		})
	}
	b.Run("500MB-source", func(b *testing.B) {
		dir, tree := onDisk(b, withContent(1, "source", ""))
		if err := os.Truncate(filepath.Join(dir, "files/f0"), 500e6); err != nil {
			b.Fatal(err)
		}
		loadAndResolve(b, tree)
	})
}

// BenchmarkSecrets asks what the control plane asks for each machine.
func BenchmarkSecrets(b *testing.B) {
	_, tree := onDisk(b, mixedFleet(0))
	repository, err := fleet.Load(tree)
	if err != nil {
		b.Fatal(err)
	}
	defer reportCPU(b)()
	for i := 0; b.Loop(); i++ {
		outline, err := repository.Outline(fleet.Target{
			Host: fmt.Sprint("m", i), Enrolled: true, Values: map[string]any{"port": "8080"},
			Labels: map[string]string{"role": fmt.Sprint("r", i%10), "site": fmt.Sprint("s", i%7)},
		})
		if err != nil || len(outline.Secrets) != 1 {
			b.Fatal(outline.Secrets, err)
		}
	}
}
