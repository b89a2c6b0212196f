package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kedge/internal/boundary"
	"kedge/internal/cli"
	"kedge/internal/terminal"
)

func audit(flags ...string) ([]byte, error) {
	var out bytes.Buffer
	root := cli.Root()
	root.SetOut(&out)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(append([]string{"boundary", "--json"}, flags...))
	err := root.Execute()
	return out.Bytes(), err
}

func TestBoundaryFindsTheClashesOfTheExamples(t *testing.T) {
	t.Chdir("../../examples")
	for _, provisioning := range []string{"provisioning/user-data.yaml", "provisioning/terraform"} {
		out, err := audit("--provisioning", provisioning, "--repo", "fleet", "--host", "web-001")
		if !errors.Is(err, terminal.Exit{Code: terminal.ExitDifferences}) {
			t.Fatalf("%s: got %v", provisioning, err)
		}
		var report boundary.Report
		if err := json.Unmarshal(out, &report); err != nil {
			t.Fatal(err)
		}
		var conflicts []string
		for _, f := range report.Overlap {
			if f.Conflict {
				conflicts = append(conflicts, f.Attribute()+" | "+lineAt(t, f.ConfigAt))
				if f.Attribute() == "user.ops.shell" && lineAt(t, f.ProvisioningAt) != "shell: /bin/sh" {
					t.Errorf("%s does not set the shell", f.ProvisioningAt)
				}
			}
		}
		want := []string{"user.ops.shell | shell: /bin/bash", "package.nginx | version: 1.24.0-2ubuntu7", "file./etc/issue.net.content | content: |"}
		if !slices.Equal(conflicts, want) {
			t.Errorf("%s: got %q", provisioning, conflicts)
		}
	}
}

func TestBoundaryRefusesAnEmptyFlag(t *testing.T) {
	for _, flag := range []string{"--config", "--inventory", "--changes", "--baked"} {
		if _, err := audit("--provisioning", "user-data", flag, ""); err == nil || err.Error() != flag+" is empty" {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func lineAt(t *testing.T, at boundary.Position) string {
	t.Helper()
	data, err := os.ReadFile(at.File)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(strings.Split(string(data), "\n")[at.Line-1])
}

// numbered joins n pieces. Each %[1]d in a piece is its number.
func numbered(n int, piece, separator string) string {
	pieces := make([]string, n)
	for i := range pieces {
		pieces[i] = fmt.Sprintf(piece, i)
	}
	return strings.Join(pieces, separator)
}

// BenchmarkBoundary audits 100,000 items of each format against a configuration record that claims them all.
func BenchmarkBoundary(b *testing.B) {
	const items = 100_000
	const values = `{"size": "small", "disk": 40, "zone": "z%[1]d", "image": "base-7", "public": true}`
	resources := numbered(items/5, "vm/m%[1]d size = small\nvm/m%[1]d disk = 40\nvm/m%[1]d zone = z%[1]d\nvm/m%[1]d image = base-7\nvm/m%[1]d public = true", "\n")
	packages := numbered(items, "machine/web package.p%[1]d = 1.0", "\n")
	for _, format := range []struct{ name, file, data, config string }{
		{"blocks", "record", numbered(items/5, `resource vm "m%[1]d" { size = "small"  disk = 40  zone = "z%[1]d"  image = "base-7"  public = true }`, "\n"), resources},
		{"cloud-config", "user-data", "#cloud-config\npackages:\n" + numbered(items, "  - [p%[1]d, '1.0']", "\n"), packages},
		{"script", "user-data", "#!/bin/sh\n" + numbered(items, "apt-get install -y p%[1]d=1.0", "\n"), packages},
		{"tf", "main.tf", "variable \"size\" { default = \"small\" }\n" + numbered(items/5,
			"resource \"vm\" \"m%[1]d\" {\n  size = var.size\n  disk = 40\n  zone = \"z%[1]d\"\n  image = \"base-7\"\n  public = true\n}", "\n"), resources},
		{"state", "terraform.tfstate", `{"version": 4, "terraform_version": "1.11.5", "resources": [` + numbered(items/5,
			`{"mode": "managed", "type": "vm", "name": "m%[1]d", "instances": [{"attributes": `+values+`, "sensitive_attributes": []}]}`, ",\n") + "]}", resources},
		{"plan", "plan.json", `{"format_version": "1.2", "planned_values": {"root_module": {"resources": [` + numbered(items/5,
			`{"address": "vm.m%[1]d", "mode": "managed", "type": "vm", "name": "m%[1]d", "values": `+values+`, "sensitive_values": {}}`, ",") +
			`]}}, "resource_changes": [` + numbered(items/5,
			`{"address": "vm.m%[1]d", "mode": "managed", "type": "vm", "name": "m%[1]d", "change": {"actions": ["create"], "before": null, "after": `+values+
				`, "after_unknown": {"id": true}, "after_sensitive": {}}}`, ",") + "]}", resources},
	} {
		b.Run(format.name, func(b *testing.B) {
			file, config := filepath.Join(b.TempDir(), format.file), filepath.Join(b.TempDir(), "config")
			if err := errors.Join(os.WriteFile(file, []byte(format.data), 0o600), os.WriteFile(config, []byte(format.config), 0o600)); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				if out, err := audit("--provisioning", file, "--config", config); err != nil || !bytes.Contains(out, []byte(`"overlap":100000,`)) {
					b.Fatalf("%v: %.200s", err, out)
				}
			}
		})
	}
}

// BenchmarkBoundaryOfAFleet audits the example fleet with enough hosts to make 100,000 items.
func BenchmarkBoundaryOfAFleet(b *testing.B) {
	dir := b.TempDir()
	hosts := numbered(1200, "{datum: v1alpha1, type: Host, name: h%d, labels: {environment: production, site: london, role: web, architecture: amd64, os: ubuntu}}", "\n---\n")
	if err := errors.Join(os.CopyFS(dir, os.DirFS("../../examples/fleet")), os.WriteFile(filepath.Join(dir, "hosts/more.yaml"), []byte(hosts), 0o600)); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		out, err := audit("--provisioning", "../../examples/provisioning/user-data.yaml", "--repo", dir)
		var report struct{ Counts boundary.Counts }
		if json.Unmarshal(out, &report) != nil || report.Counts.Inventory < 100_000 {
			b.Fatal(err, report.Counts)
		}
	}
}
