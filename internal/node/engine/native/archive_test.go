package native_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// tarball gives each regular file its own name as content.
func tarball(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	for _, header := range headers {
		content := ""
		if header.Typeflag == 0 {
			content = filepath.Base(header.Name)
		}
		header.Size, header.Mode = int64(len(content)), header.Mode|0o644
		must(t, writer.WriteHeader(&header))
		_, err := io.WriteString(writer, content)
		must(t, err)
	}
	must(t, writer.Close())
	return out.Bytes()
}

func packed[W io.WriteCloser](t *testing.T, data []byte, pack func(io.Writer) W) []byte {
	var out bytes.Buffer
	writer := pack(&out)
	_, err := writer.Write(data)
	must(t, err)
	must(t, writer.Close())
	return out.Bytes()
}

func zipped(t *testing.T, name string) []byte {
	var out bytes.Buffer
	writer := zip.NewWriter(&out)
	member, err := writer.Create(name)
	must(t, err)
	_, err = io.WriteString(member, filepath.Base(name))
	must(t, err)
	must(t, writer.Close())
	return out.Bytes()
}

// serve publishes data once, and returns the document that installs it at /opt.
func serve(t *testing.T, name string, data []byte, more string) string {
	once := make(chan []byte, 1)
	once <- data
	close(once)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(<-once) }))
	t.Cleanup(server.Close)
	return fmt.Sprintf(`Archive[a] {path: /opt, url: "%s/%s?token=private", sha256: "%x"%s}`, server.URL, name, sha256.Sum256(data), more)
}

func TestArchiveFormats(t *testing.T) {
	plain := tarball(t, tar.Header{Name: "a"})
	const unpacked = "opt/ 0755\n" + `opt/a 0644 "a"`
	for name, test := range map[string]struct {
		data []byte
		disk string
	}{
		"a.tar":     {plain, unpacked},
		"download":  {packed(t, plain, gzip.NewWriter), unpacked},
		"a.tar.xz":  {packed(t, plain, func(w io.Writer) *xz.Writer { writer, _ := xz.NewWriter(w); return writer }), unpacked},
		"a.ZIP":     {zipped(t, "a"), unpacked},
		"a.jar":     {zipped(t, "a"), fmt.Sprintf("opt 0644 %q", zipped(t, "a"))},
		"script":    {[]byte("#!/bin/sh"), `opt 0755 "#!/bin/sh"`},
		"empty.txt": {nil, `opt 0644 ""`},
	} {
		t.Run(name, func(t *testing.T) {
			m, documents := newMachine(t), serve(t, name, test.data, "")
			expect(t, "the report", report(m.apply(documents)), "Archive[a] create converged: /opt is missing")
			expect(t, "the disk", list(t, m.root), test.disk)
			expect(t, "the second report", report(m.apply(documents)), "Archive[a] none converged")
			m.apply(`Archive[a] {path: /opt, state: absent}`)
			expect(t, "the disk after removal", list(t, m.root), "")
		})
	}
}

func TestArchiveIsRepairedUpgradedAndRemovedAmongOtherFiles(t *testing.T) {
	m := newMachine(t)
	m.put(`opt/mine 0644 ""`)
	const config = "\nFile[config] {path: /opt/config, content: ours}"
	first := serve(t, "1.tar", tarball(t,
		tar.Header{Name: "v1/bin/tool", Mode: 0o4777},
		tar.Header{Name: "v1/bin/same", Typeflag: tar.TypeLink, Linkname: "v1/bin/tool"},
		tar.Header{Name: "v1/config"},
		tar.Header{Name: "v1/lib", Typeflag: tar.TypeSymlink, Linkname: "/"},
	), ", stripComponents: 1") + config
	const installed = `
		opt/ 0755
		opt/bin/ 0755
		opt/bin/same 0755 "tool"
		opt/bin/tool 0755 "tool"
		opt/config 0644 "ours"
		opt/lib -> /
		opt/mine 0644 ""`
	m.apply(first)
	expect(t, "the disk", list(t, m.root), installed)

	m.put(`opt/bin/tool 0755 "evil"`)
	must(t, os.Remove(filepath.Join(m.root, "opt/lib")))
	expect(t, "the repair", report(m.apply(first)), "Archive[a] update converged: restore bin/tool lib\nFile[config] none converged")
	expect(t, "the repaired disk", list(t, m.root), installed)

	m.apply(serve(t, "2.tar", tarball(t, tar.Header{Name: "./lib/new"}), "") + config)
	expect(t, "the upgraded disk", list(t, m.root), `
		opt/ 0755
		opt/config 0644 "ours"
		opt/lib/ 0755
		opt/lib/new 0644 "new"
		opt/mine 0644 ""`)

	for range 2 {
		if pass := m.apply(`Archive[a] {path: /opt, state: absent}`); pass.Outcome == protocol.OutcomeFailed {
			t.Error(report(pass))
		}
	}
	expect(t, "what is left", list(t, m.root), "opt/ 0755\nopt/config 0644 \"ours\"\nopt/mine 0644 \"\"")
}

func TestUpgradeKeepsOnlyWhatCannotBeFetchedAgain(t *testing.T) {
	m := newMachine(t)
	first := tarball(t, tar.Header{Name: "dropped"}, tar.Header{Name: "edited"}, tar.Header{Name: "tool"})
	m.apply(serve(t, "1.tar", first, ""))
	m.put(`opt/edited 0644 "by hand"`)
	m.apply(serve(t, "2.tar", tarball(t, tar.Header{Name: "new"}, tar.Header{Name: "tool", Typeflag: tar.TypeLink, Linkname: "new"}), ""))
	expect(t, "the disk", list(t, m.root), "opt/ 0755\nopt/new 0644 \"new\"\nopt/tool 0644 \"new\"")
	expect(t, "what is kept", m.kept(), `opt/edited "by hand"`)
}

func TestArchiveSharesItsDirectoryWithOtherResources(t *testing.T) {
	m := newMachine(t)
	m.put(`opt/app/conf/stranger 0644 ""`)
	at := func(name, path string, mode int64, members ...string) string {
		var headers []tar.Header
		for _, member := range members {
			headers = append(headers, tar.Header{Name: member, Mode: mode})
		}
		return strings.NewReplacer("[a]", "["+name+"]", "/opt", path).Replace(serve(t, "a.tar", tarball(t, headers...), "")) + "\n"
	}
	const others = `Directory[opt] {path: /opt, source: opt}
		Directory[conf] {path: /opt/app/conf, source: conf, purge: true}
		Directory[logs] {path: /opt/app/logs, mode: 750}`
	converge := func(archives, want string) {
		t.Helper()
		program := m.load(writeRepository(t, map[string]string{
			"resources.yaml": documents(archives + others), "opt/app/licence": "ours", "conf/app.conf": "ours",
		}))
		for _, outcome := range []protocol.Outcome{protocol.OutcomeChanged, protocol.OutcomeConverged} {
			if pass := m.run(program, engine.Options{}); pass.Outcome != outcome {
				t.Errorf("the pass is %s, not %s:\n%s", pass.Outcome, outcome, report(pass))
			}
			expect(t, "the disk", list(t, m.root), want)
		}
	}
	inner := at("inner", "/opt/app/plugins", 0o755, "both", "new")
	converge(inner+at("outer", "/opt/app", 0o644, "conf/app.conf", "conf/types", "logs/readme", "plugins/both", "plugins/stock"), `
		opt/ 0755
		opt/app/ 0755
		opt/app/conf/ 0755
		opt/app/conf/app.conf 0644 "ours"
		opt/app/conf/types 0644 "types"
		opt/app/licence 0644 "ours"
		opt/app/logs/ 0750
		opt/app/logs/readme 0644 "readme"
		opt/app/plugins/ 0755
		opt/app/plugins/both 0755 "both"
		opt/app/plugins/new 0755 "new"
		opt/app/plugins/stock 0644 "stock"`)
	converge(inner+"Archive[outer] {path: /opt/app, state: absent}\n", `
		opt/ 0755
		opt/app/ 0755
		opt/app/conf/ 0755
		opt/app/conf/app.conf 0644 "ours"
		opt/app/licence 0644 "ours"
		opt/app/logs/ 0750
		opt/app/plugins/ 0755
		opt/app/plugins/both 0755 "both"
		opt/app/plugins/new 0755 "new"`)
}

func TestBadArchiveChangesNothing(t *testing.T) {
	good := tar.Header{Name: "good"}
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	for cause, documents := range map[string]string{
		"its sha256 is":        strings.Replace(serve(t, "a.tar", tarball(t, good), ""), fmt.Sprintf("%x", sha256.Sum256(tarball(t, good))), strings.Repeat("0", 64), 1),
		`"../up" leads out`:    serve(t, "a.tar", tarball(t, good, tar.Header{Name: "../up"}), ""),
		`"/abs" leads out`:     serve(t, "a.zip", zipped(t, "/abs"), ""),
		"both a link and a":    serve(t, "a.tar", tarball(t, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/"}, tar.Header{Name: "l/x"}), ""),
		"hard link to no":      serve(t, "a.tar", tarball(t, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "etc/shadow"}), ""),
		"is not a file":        serve(t, "a.tar", tarball(t, good, tar.Header{Name: "disk", Typeflag: tar.TypeBlock}), ""),
		"more than 8 GiB":      serve(t, "a.tar", huge.Bytes(), ""),
		"unexpected EOF":       serve(t, "a.tar", tarball(t, good, good)[:1100], ""),
		"nothing in it":        serve(t, "a.tar", tarball(t, good), ", stripComponents: 1"),
		"packed with zstd":     serve(t, "tool.zst", []byte("\x28\xb5\x2f\xfd"), ""),
		"is neither a zip nor": serve(t, "a.tar.lz", []byte("LZIP"), ""),
	} {
		m := newMachine(t)
		if got := report(m.apply(documents)); !strings.Contains(got, "failed") || !strings.Contains(got, cause) || strings.Contains(got, "private") {
			t.Errorf("want %s in: %s", cause, got)
		}
		expect(t, "the disk", list(t, m.root), "")
	}
}
