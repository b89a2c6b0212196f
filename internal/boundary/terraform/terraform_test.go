package terraform_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"kedge/internal/boundary"
	"kedge/internal/boundary/recordtest"
	"kedge/internal/boundary/terraform"
)

// recorded reads what OpenTofu wrote when testdata/record.sh ran it.
func recorded(t *testing.T, name string) map[string]string {
	t.Helper()
	data, err := os.ReadFile("testdata/recorded/" + name)
	if err != nil {
		t.Fatal(err)
	}
	record, err := terraform.ReadJSON(name, string(data))
	return values(t, record, err)
}

func evaluated(t *testing.T, name string) map[string]string {
	t.Helper()
	record, err := terraform.ReadConfig(terraform.Config{Dir: "testdata/" + name})
	return values(t, record, err)
}

func values(t *testing.T, record boundary.Record, err error) map[string]string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, d := range record.Definitions {
		all[d.Item] = recordtest.Value(d)
	}
	for _, machine := range record.Machines {
		for _, d := range machine.Definitions {
			all[machine.Names[0]+" "+d.Item] = recordtest.Value(d)
		}
	}
	return all
}

func expectSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEveryFormatAgreesWithOpenTofu(t *testing.T) {
	state := recorded(t, "stack.tfstate")
	for item, want := range map[string]string{
		`terraform_data.web["web-002"].input.disk.kind`:  "ssd",
		"module.cache.terraform_data.node[1].input.name": "cache-1",
		"terraform_data.secret.input.seal":               "hunter2-not-a-real-token [sensitive]",
		"web-001 package.nginx":                          "1.22.1-9",
		"web-002 file./etc/motd.content":                 `"Welcome aboard\n"`,
		"db-001 package.postgresql":                      "15+248",
		"db-001 sysctl.vm.swappiness":                    "10",
		"cache-0 package.redis-server":                   "5:7.0.15-1",
		"late-001 timezone":                              "UTC",
		"vault-001 user.vault.comment":                   "hunter2-not-a-real-token [sensitive]",
	} {
		if state[item] != want {
			t.Errorf("%s: got %q, want %q", item, state[item], want)
		}
	}
	expectSame(t, "the shown state", recorded(t, "stack.show.json"), state)

	// The configuration knows all but what comes from another resource.
	want := maps.Clone(state)
	want["terraform_data.late.input.peer"], want["late-001 file./etc/peer.content"] = "?", "present?"
	expectSame(t, "the configuration", evaluated(t, "stack"), want)

	// To a plan, user-data with such a piece is unknown as a whole.
	maps.DeleteFunc(want, func(item, _ string) bool { return strings.HasPrefix(item, "late-001 ") })
	expectSame(t, "the plan", recorded(t, "stack.plan.json"), want)
}

func TestSecretStaysSensitiveThroughCloudinitConfig(t *testing.T) {
	for _, all := range []map[string]string{
		evaluated(t, "assembled"), recorded(t, "assembled.tfstate"), recorded(t, "assembled.show.json"), recorded(t, "assembled.plan.json"),
	} {
		if got := all["vault-001 user.vault.comment"]; got != "hunter2-not-a-real-token [sensitive]" {
			t.Errorf("got %q", got)
		}
	}
}

func TestPositionsLeadIntoTemplates(t *testing.T) {
	record, err := terraform.ReadConfig(terraform.Config{Dir: "testdata/stack"})
	if err != nil {
		t.Fatal(err)
	}
	spelled := recordtest.Spell(record, "main.tf")
	for _, want := range []string{
		"web.yaml.tftpl:5 package.nginx", "web.yaml.tftpl:13 user.deploy.shell", "setup.sh:3 package.redis-server",
		"41 package.postgresql", "50 sysctl.vm.swappiness", "71 timezone = UTC",
	} {
		if !strings.Contains(spelled, "\n"+want) {
			t.Errorf("no %q in\n%s", want, spelled)
		}
	}
}

// read evaluates main.tf, which may be followed by more files in the txtar format.
func read(t *testing.T, files string) (boundary.Record, error) {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte("-- main.tf --\n"+files)), dir); err != nil {
		t.Fatal(err)
	}
	record, err := terraform.ReadConfig(terraform.Config{Dir: dir})
	for i, note := range record.Unknown {
		record.Unknown[i].Text = strings.ReplaceAll(note.Text, dir+string(filepath.Separator), "")
	}
	return record, err
}

func TestWhatCannotBeKnownIsUnknown(t *testing.T) {
	for _, expression := range []string{
		`var.unset`, `b.c.id`, `data.d.e.id`, `module.remote.id`, `terraform.workspace`, `timestamp()`, `local.cycle`,
		`local.partial`, `upper(local.partial)`, `length(local.partial)`, `base64encode(local.partial)`, `base64gzip("a")`,
		`local.partial == "x" ? 1 : 2`, `lookup({ a = 1 }, local.partial, 2)`, `try({ a = 1 }[local.partial], 2)`,
		`try(cidrhost("10.0.0.0/8", 1), "x")`, `try(b.c.id, "x")`, `coalesce(b.c.id, "x")`, `contains([local.partial], "x")`,
		`jsonencode({ a = b.c.id })`, `{ (local.partial) = 1 }`, `file("missing")`, `format("%.3s", local.partial)`,
		`"%{if b.c.id}x%{endif}"`, `"%{for x in b.c.list}x%{endfor}"`, `1 + "x"`, `format("%d", local.partial)`,
	} {
		record, err := read(t, "variable \"unset\" {}\nlocals {\n partial = \"a${b.c.id}\"\n cycle = local.cycle\n}\nresource \"a\" \"a\" { v = "+expression+" }")
		if got := values(t, record, err); !cmp.Equal(got, map[string]string{"a.a.v": "?"}) {
			t.Errorf("%s: got %v", expression, got)
		}
	}
}

func TestConfigurations(t *testing.T) {
	for name, test := range map[string]struct{ files, want string }{
		"nested and dynamic blocks": {`resource "a" "b" {
			disk { size = 1.5 }
			dynamic "disk" {
				for_each = { x = 2 }
				iterator = it
				content { size = it.value }
			}
			lifecycle { prevent_destroy = true }
			admin_password = "x"
			provisioner "remote-exec" {}
		}`, `
			9 a.b.admin_password = x [sensitive]
			2 a.b.disk.0.size = 1.5
			6 a.b.disk.1.size = 2
			10 ! a provisioner runs commands that are not read`},
		"yamlencode keeps what is known": {`resource "a" "b" {
			metadata = { user-data = "#cloud-config\n${yamlencode({ timezone = "UTC", hostname = c.d.name, packages = c.d.list })}" }
		}`, `
			2 hostname = ?
			2 timezone = UTC
			2 ! packages is not known until apply`},
		"an encoded template keeps what is known": {`resource "a" "b" { custom_data = base64encode(templatefile("t", { ip = c.d.ip })) }
-- t --
#!/bin/sh
echo ${ip} >/peer
apt-get install a=1`, `
			t:2 file./peer.content = present?
			t:3 package.a = 1`},
		"an unknown shape": {`resource "a" "b" { user_data = "#cloud-config\n${c.d.more}\ntimezone: UTC\n" }`,
			"1 ! the shape of this cloud-config is not known until apply"},
		"no instances":   {"resource \"a\" \"b\" {\n count = 0\n v = 1\n}", ""},
		"unknown count":  {"resource \"a\" \"b\" {\n count = c.d.n\n v = 1\n}", "3 a.b[*].v = 1\n1 ! count is not known until apply, so one instance stands for all"},
		"a missing file": {`resource "a" "b" { user_data = file("gone") }`, "1 ! cannot read gone: there is no such file\n1 ! the user-data is not known until apply"},
		"a remote module": {"module \"m\" {\n source = \"a/b/c\"\n user_data = \"#cloud-config\\ntimezone: UTC\"\n}", `
			2 module.m.source = a/b/c
			3 timezone = UTC
			1 ! module m is not in a local directory, so only its arguments are read`},
		"user-data that goes to an output": {"data \"cloudinit_config\" \"a\" {\n part { content = \"#cloud-config\\ntimezone: UTC\" }\n}", "2 timezone = UTC"},
		"variables and overrides": {`variable "a" { default = 0 }
			variable "b" { default = 0 }
			resource "r" "s" { v = "${var.a}${var.b}" }
-- terraform.tfvars --
a = 1
b = 1
-- x.auto.tfvars.json --
{"b": 2}
-- a_override.tf --
resource "r" "s" { w = 3 }`, "a_override.tf:1 r.s.w = 3\n3 r.s.v = 12"},
		"as Windows saves it": {"\ufeffresource \"a\" \"b\" {\r\n user_data = <<E\r\n#cloud-config\r\ntimezone: UTC\r\nE\r\n}\r\n", "4 timezone = UTC"},
	} {
		t.Run(name, func(t *testing.T) {
			record, err := read(t, test.files)
			if err != nil {
				t.Fatal(err)
			}
			recordtest.Expect(t, record, "main.tf", test.want)
		})
	}
}

func TestLargeFileKeepsItsLines(t *testing.T) {
	const last = "resource \"a\" \"b\" { v = 1 }\n"
	for _, filler := range []string{
		strings.Repeat("locals {\n}\n", 5000),
		"locals {\n a = <<E\n" + strings.Repeat("resource \"c\" \"d\" {\n}\n", 4998) + "E\n}\n",
		"/*\n" + strings.Repeat("resource \"c\" \"d\" {\n}\n", 4999) + "*/\n",
	} {
		record, err := read(t, filler+last)
		if err != nil {
			t.Fatal(err)
		}
		recordtest.Expect(t, record, "main.tf", "10001 a.b.v = 1")
	}
}

func TestConfigurationErrors(t *testing.T) {
	for want, files := range map[string]string{
		"main.tf:2: Invalid expression":            "resource \"a\" \"b\" {\n v = \n}",
		"main.tf:1: widget is not a kind":          `widget "a" "b" {}`,
		"main.tf:1: a resource block needs a type": `resource "a" {}`,
		"main.tf:2: a.b is already declared":       "resource \"a\" \"b\" {}\nresource \"a\" \"b\" {}",
		"main.tf:1: v stands outside":              "v = 1",
		"main.tf:1: cannot read":                   `module "m" { source = "./gone" }`,
		"main.tf:1: modules are nested more than":  `module "m" { source = "./" }`,
		"main.tf:1: the configuration expands to":  `resource "a" "b" { count = 1000000000 }`,
		"main.tf:1: the file is nested too deeply": "v = " + strings.Repeat("(", 1e6),
		"main.tf:2: the file is nested too deeply": "\nv = " + strings.Repeat("true ? 1 : ", 2e5),
		"main.tf:4: packages must be a list":       "resource \"a\" \"b\" {\n user_data = <<E\n#cloud-config\npackages: a\nE\n}",
		"t:1: references are nested more than 200": "resource \"a\" \"b\" { v = templatefile(\"t\", {}) }\n-- t --\n${templatefile(\"t\", {})}",
		"a.tf.json: for a configuration in JSON":   "-- a.tf.json --\n{}",
	} {
		_, err := read(t, files)
		recordtest.ExpectError(t, err, want)
	}
}

func TestJSONErrors(t *testing.T) {
	for want, data := range map[string]string{
		"f:2: cannot read JSON: unexpected end":        "{\n\"version\": 4,",
		"f:3: cannot read JSON: invalid character":     "{\n\"version\": 4,\n oops}",
		"f:1: cannot read JSON: invalid character '{'": "{} {}",
		"f:1: this JSON is neither":                    `{"ignition": {}}`,
		"f:1: cannot read a state of version 5":        `{"version": 5, "terraform_version": "9"}`,
		"f:1: cannot read format_version 2.0":          `{"format_version": "2.0"}`,
		"f:1: the state is encrypted":                  `{"encrypted_data": "AAAA"}`,
		"f:1: the document is nested more than 200":    strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		_, err := terraform.ReadJSON("f", data)
		recordtest.ExpectError(t, err, want)
	}
}

func TestHashedUserDataIsUnknown(t *testing.T) {
	record, err := terraform.ReadJSON("f", `{"version": 4, "terraform_version": "1", "resources": [{"mode": "managed", "type": "a", "name": "b",
		"instances": [{"attributes": {"user_data": "`+strings.Repeat("ab", 20)+`"}}]}]}`)
	if err != nil {
		t.Fatal(err)
	}
	recordtest.Expect(t, record, "f", "2 ! the provider keeps only a hash of the user-data of a.b: audit the .tf files too")
}

func FuzzReadJSON(f *testing.F) {
	for _, name := range []string{"assembled.tfstate", "assembled.plan.json", "assembled.show.json"} {
		data, _ := os.ReadFile("testdata/recorded/" + name)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, data string) {
		if _, err := terraform.ReadJSON("f", data); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("no position in %v", err)
		}
	})
}

func FuzzReadConfig(f *testing.F) {
	for _, name := range []string{"stack", "assembled"} {
		data, _ := os.ReadFile("testdata/" + name + "/main.tf")
		f.Add(strings.NewReplacer("./modules/pool", "a/b/c", `"/`, `"`).Replace(string(data)))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data string) {
		if strings.Contains(data, `"/`) || strings.Contains(data, "..") {
			t.Skip("it could name a file outside the directory")
		}
		if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := terraform.ReadConfig(terraform.Config{Dir: dir}); err != nil && !strings.HasPrefix(err.Error(), dir) {
			t.Errorf("no position in %v", err)
		}
	})
}

func TestARecordThatMayLackResourcesSaysSo(t *testing.T) {
	for data, want := range map[string]string{
		`{"format_version": "1.0"}`:                                          "it has no resources: was it made in the right directory and workspace?",
		`{"format_version": "1.2", "planned_values": {}, "errored": true}`:   "planning failed, so the plan may lack resources",
		`{"format_version": "1.2", "planned_values": {}, "complete": false}`: "the plan is not complete, so it may lack resources",
	} {
		record, err := terraform.ReadJSON("f", data)
		if err != nil {
			t.Fatal(err)
		}
		recordtest.Expect(t, record, "f", "1 ! "+want)
	}
}
