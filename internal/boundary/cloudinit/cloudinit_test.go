package cloudinit_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"kedge/internal/boundary"
	"kedge/internal/boundary/cloudinit"
	"kedge/internal/boundary/recordtest"
	"kedge/internal/boundary/source"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func read(t *testing.T, data string) boundary.Record {
	t.Helper()
	if !cloudinit.Recognises(data) {
		t.Error("the user-data is not recognised")
	}
	record, err := cloudinit.ReadFile("f", data)
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func compress(data string) string {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = writer.Write([]byte(data))
	_ = writer.Close()
	return out.String()
}

func encode(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

func TestEveryKindOfSetting(t *testing.T) {
	clean := fixture(t, "everything.yaml")
	for _, data := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		recordtest.Expect(t, read(t, data), "f", `
			38 file./etc/motd.content = "hello\n"
			36 file./etc/motd.mode = 0644
			36 file./etc/motd.owner = root
			36 file./etc/motd.group = root
			44 file./etc/sysctl.d/90-web.conf.content = "# tuning\nnet.core.somaxconn = 1024\n" [sensitive]
			46 sysctl.net.core.somaxconn = 1024 [sensitive]
			43 file./etc/sysctl.d/90-web.conf.mode = 0640
			42 file./etc/sysctl.d/90-web.conf.owner = root
			42 file./etc/sysctl.d/90-web.conf.group = adm
			2 hostname = web-001
			4 file./etc/hosts.content = cloud-init's template, at every boot
			6 file./etc/resolv.conf.content = nameserver 192.0.2.1; nameserver 192.0.2.2; options rotate timeout:1; search example.net
			15 user.deploy.state = present
			16 user.deploy.uid = 1500
			17 user.deploy.shell = /bin/sh
			18 user.deploy.groups = adm, sudo
			19 user.deploy.password = $6$salt$hash [sensitive]
			20 user.deploy.authorized_keys = no-pty SHA256:ZkAslGjFiUHdGf/WUL8rQvkib4PTvQatUV0OUQSncCA
			11 group.audit.state = present
			12 group.ops.state = present
			12 user.deploy.groups = adm, ops, sudo
			25 repository.nginx.url = https://packages.example.net/debian
			25 repository.nginx.suite = ?
			25 repository.nginx.components = contrib, main
			28 repository.extras.url = https://packages.example.net/el9
			29 repository.extras.enabled = false
			3 timezone = Europe/Oslo
			32 package.curl = present?
			33 package.nginx = 1.10
			34 package.jq = 1.6-2.1
			48 service.nginx.enabled = true
			51 ! the command ./finish cannot be read
			52 ! ntp is not compared`)
	}
}

func TestEncodedFiles(t *testing.T) {
	got := map[string]string{}
	for _, d := range read(t, fixture(t, "encodings.yaml")).Machines[0].Definitions {
		if d.Body != nil {
			got[d.Item] += *d.Body
		}
	}
	for file, want := range map[string]string{"b64": "hello\n", "gz+b64": "hello\n", "gzip": "hello\n", "late": "hel" + "hello\n" + "deferred\n"} {
		if body := got["file./"+file+".content"]; body != want {
			t.Errorf("%s: got %q, want %q", file, body, want)
		}
	}
}

func TestMultipartInEveryWrapping(t *testing.T) {
	const want = `
		9 timezone = UTC
		19 package.kept = 2
		25 package.appended = 3
		14 service.nginx.state = running`
	plain := fixture(t, "multipart.mime")
	recordtest.Expect(t, read(t, plain), "f", want)
	recordtest.Expect(t, read(t, "\ufeff"+strings.ReplaceAll(plain, "\n", "\r\n")), "f", want)
	recordtest.Expect(t, read(t, strings.Replace(plain, "--PART\n", "--PART\r\n", 1)), "f", want)
	wrapped := regexp.MustCompile(".{76}").ReplaceAllString(encode(plain), "$0\n")
	for _, data := range []string{compress(plain), encode(plain), wrapped, encode(compress(plain)) + "\n"} {
		recordtest.Expect(t, read(t, data), "f", want)
	}
}

func TestForms(t *testing.T) {
	for name, test := range map[string]struct{ data, want string }{
		"a bare mode is decimal": {"#cloud-config\nwrite_files: [{path: /a, permissions: 644, owner: ':'}]", `
			2 file./a.content = ""
			2 file./a.mode = 1204`},
		"Jinja expressions": {"## template: jinja\n#cloud-config\nhostname: {{ v1.local_hostname }}\ntimezone: UTC", `
			3 hostname = ?
			4 timezone = UTC`},
		"Jinja statements": {"## template: jinja\n#cloud-config\n{% if a %}\ntimezone: UTC\n{% endif %}", "1 ! a Jinja template with statements is rendered only at boot"},
		"an archive":       {"#cloud-config-archive\n- content: |\n    timezone: UTC\n- |\n  #!/bin/sh\n  systemctl stop a", "3 timezone = UTC\n6 service.a.state = stopped"},
		"an include":       {"#include\nhttps://example.net/more", "1 ! #include fetches more user-data at boot"},
		"a kept hostname":  {"#cloud-config\nhostname: a\npreserve_hostname: yes", ""},
		"an upgrade":       {"#cloud-config\npackage_upgrade: true", "2 ! package_upgrade is not compared"},
		"only a header":    {"#cloud-config\n---\n", ""},
		"users as text":    {"#cloud-config\nusers: a, default, b", "2 user.a.state = present\n2 user.b.state = present"},
		"a command in pieces": {"#cloud-config\nruncmd:\n  - if true; then\n  - systemctl stop a\n  - fi", `
			4 service.a.state = ? [tentative]
			3 ! this command cannot be read`},
		"an unknown name": {"#cloud-config\npackages: [a-" + source.Hole + "]", "2 ! which package this is will not be known until apply"},
	} {
		t.Run(name, func(t *testing.T) { recordtest.Expect(t, read(t, test.data), "f", test.want) })
	}
}

func TestErrors(t *testing.T) {
	layers := "#cloud-config\n"
	for range 20 {
		layers = compress(layers)
	}
	aliases := "#cloud-config\na: &a [1, 1, 1, 1, 1, 1, 1, 1]\n"
	for name := 'b'; name < 'z'; name++ {
		aliases += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 8) + "]\n"
	}
	for want, data := range map[string]string{
		"f:3: invalid YAML":                           "#cloud-config\npackages:\n\t- a",
		"f:3: duplicate key":                          "#cloud-config\ntimezone: a\ntimezone: b",
		"f:4: a second YAML document":                 "#cloud-config\ntimezone: a\n---\ntimezone: b",
		"f:2: a cloud-config must be a mapping":       "#cloud-config\n- a",
		"f:2: packages must be a list":                "#cloud-config\npackages: nginx",
		"f:3: a package must be":                      "#cloud-config\npackages:\n  - nginx: 1.2",
		"f:3: a file needs a path":                    "#cloud-config\nwrite_files:\n  - content: a",
		"f:2: cannot decode the content":              "#cloud-config\nwrite_files: [{path: /a, encoding: b64, content: '!'}]",
		"f:2: cannot decompress":                      "#cloud-config\nwrite_files: [{path: /a, encoding: gz, content: a}]",
		`f:2: the encoding "hex"`:                     "#cloud-config\nwrite_files: [{path: /a, encoding: hex}]",
		"f:2: permissions must be":                    "#cloud-config\nwrite_files: [{path: /a, permissions: rw}]",
		"f:3: YAML reads this command as a mapping":   "#cloud-config\nruncmd:\n  - echo note: a",
		"f: cannot read the parts":                    strings.TrimSuffix(fixture(t, "multipart.mime"), "--PART--\n"),
		"f: cannot decompress: unexpected EOF":        compress("#cloud-config\n")[:20],
		"f: the user-data is wrapped in more than 16": layers,
		"the user-data holds more than 64 MiB":        compress(strings.Repeat(" ", 65<<20)),
		"f: the user-data has more than 1000 parts":   "#cloud-config-archive\n" + strings.Repeat("- '#!/bin/sh'\n", 1001),
		"past the alias expansion limit":              aliases,
		"f:2: the document is past the nesting limit": "#cloud-config\na: " + strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		_, err := cloudinit.ReadFile("f", data)
		recordtest.ExpectError(t, err, want)
	}
}

func TestSensitiveUserDataStaysOutOfMessages(t *testing.T) {
	for _, data := range []string{"#cloud-config\na: *hunter2", "#cloud-config\nhunter2: 1\nruncmd: [hunter2]"} {
		_, notes, err := cloudinit.Read(cloudinit.UserData{Data: data, Sensitive: true})
		said := recordtest.Spell(boundary.Record{Unknown: notes}, "")
		if err != nil {
			said = err.Error()
		}
		if said == "" || strings.Contains(said, "hunter2") {
			t.Errorf("said %q", said)
		}
	}
}

func FuzzReadFile(f *testing.F) {
	for _, name := range []string{"everything.yaml", "encodings.yaml", "multipart.mime"} {
		f.Add(fixture(f, name))
	}
	f.Add("#cloud-config-archive\n- content: '## template: jinja'")
	f.Fuzz(func(t *testing.T, data string) {
		if _, err := cloudinit.ReadFile("f", data); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("no position in %v", err)
		}
	})
}
