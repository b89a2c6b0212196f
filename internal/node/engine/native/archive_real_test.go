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
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/protocol"
)

// shell runs a script in a directory, and returns what it prints.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.Output()
	must(t, err)
	return string(output)
}

func (m *machine) staysConverged(documents string) {
	m.t.Helper()
	if pass := m.apply(documents); pass.Outcome != protocol.OutcomeConverged {
		m.t.Errorf("a further pass is not silent:\n%s", report(pass))
	}
}

func TestArchiveUnpacksWhatTarPacked(t *testing.T) {
	const describe = `find . -mindepth 1 \( -type f -printf '%p %m %s %Ts\n' -o -printf '%p %m %l\n' \) | LC_ALL=C sort`
	source := t.TempDir()
	shell(t, source, `mkdir -m 700 private; mkdir -m 1777 spool; echo key >private/key; chmod 640 private/key
		echo in >configure.ac; echo out >configure; chmod 750 configure; truncate -s 1M sparse
		echo latin >"$(printf 'caf\351')"; ln -s "$(printf 'caf\351')" link; echo unix >'back\slash'`)
	m := newMachine(t)
	// Each format is also an upgrade, in which only the times change.
	for year, format := range []string{"v7", "gnu --sparse", "posix"} {
		packed := shell(t, source, fmt.Sprintf("find . -type f -exec touch -d %d-01-02 {} +; tar --format=%s -cz .", 2020+year, format))
		documents := serve(t, "download", []byte(packed), "")
		m.apply(documents)
		expect(t, format, shell(t, m.root+"/opt", describe), shell(t, source, describe))
		m.staysConverged(documents)

		shell(t, m.root+"/opt", "chmod 755 private; chmod 644 private/key; rm caf*")
		expect(t, "the repair", fmt.Sprint(m.apply(documents).Outcome), "changed")
		expect(t, "the repaired "+format, shell(t, m.root+"/opt", describe), shell(t, source, describe))
	}
	expect(t, "what is kept", m.kept(), "")
	m.apply(`Archive[a] {path: /opt, state: absent}`)
	expect(t, "the disk after removal", list(t, m.root), "")
}

func zipOf(t *testing.T, headers ...zip.FileHeader) []byte {
	var out bytes.Buffer
	writer := zip.NewWriter(&out)
	for _, header := range headers {
		_, err := writer.CreateHeader(&header)
		must(t, err)
	}
	must(t, writer.Close())
	return out.Bytes()
}

func TestArchivesFromOtherSystems(t *testing.T) {
	const fromUnix = 3 << 8
	program, text := packed(t, []byte("#!/bin/sh"), gzip.NewWriter), packed(t, []byte("text"), gzip.NewWriter)
	for name, test := range map[string]struct {
		data       []byte
		path, disk string
	}{
		"windows.zip": {
			zipOf(t, zip.FileHeader{Name: `site\empty\`}, zip.FileHeader{Name: `site\main.css`}), "opt",
			"opt/ 0755\nopt/site/ 0755\nopt/site/empty/ 0755\n" + `opt/site/main.css 0644 ""`,
		},
		"no-modes.zip": {
			zipOf(t, zip.FileHeader{Name: "d/", CreatorVersion: fromUnix}, zip.FileHeader{Name: `d/a\b`, CreatorVersion: fromUnix}), "opt",
			"opt/ 0755\nopt/d/ 0755\n" + `opt/d/a\b 0644 ""`,
		},
		"tool.gz":     {program, "tool", `tool 0755 "#!/bin/sh"`},
		"latest":      {program, "tool", `tool 0755 "#!/bin/sh"`},
		"words.gz":    {text, "words", `words 0644 "text"`},
		"dump.sql.gz": {text, "dump.sql.gz", fmt.Sprintf("dump.sql.gz 0644 %q", text)},
		"logo.svgz":   {text, "logo", fmt.Sprintf("logo 0644 %q", text)},
	} {
		t.Run(name, func(t *testing.T) {
			m, documents := newMachine(t), strings.Replace(serve(t, name, test.data, ""), "/opt", "/"+test.path, 1)
			m.apply(documents)
			expect(t, "the disk", list(t, m.root), test.disk)
			m.staysConverged(documents)
		})
	}
	climbs := serve(t, "a.zip", zipOf(t, zip.FileHeader{Name: `..\up`}), "")
	if got := report(newMachine(t).apply(climbs)); !strings.Contains(got, "leads out") {
		t.Errorf("a name that climbs with a backslash is not refused: %s", got)
	}
}

func TestArchiveLeavesTheDirectoriesThatItFound(t *testing.T) {
	const found = "opt/ 0751\nopt/bin/ 0711\nopt/man -> share/man\nopt/share/ 0755\nopt/share/man/ 0750"
	version := func(name string) string {
		return serve(t, "a.tar", tarball(t,
			tar.Header{Name: "bin", Typeflag: tar.TypeDir, Mode: 0o755}, tar.Header{Name: "bin/" + name}, tar.Header{Name: "man/man1/" + name}), "")
	}
	for name, remove := range map[string]func(m *machine){
		"absent": func(m *machine) { m.apply(`Archive[a] {path: /opt, state: absent}`) },
		"pruned": func(m *machine) { m.try(writeRepository(t, map[string]string{"datum.yaml": pruningHead})) },
		"undone": func(m *machine) { expect(t, "the remnants", m.undo(), "") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.put(found)
			for _, documents := range []string{documents(version("old")), documents(version("new"))} {
				m.try(writeRepository(t, map[string]string{"datum.yaml": pruningHead, "resources.yaml": documents}))
			}
			expect(t, "the disk", list(t, m.root), `
				opt/ 0751
				opt/bin/ 0711
				opt/bin/new 0644 "new"
				opt/man -> share/man
				opt/share/ 0755
				opt/share/man/ 0750
				opt/share/man/man1/ 0755
				opt/share/man/man1/new 0644 "new"`)
			remove(m)
			expect(t, "what is left", list(t, m.root), found)
		})
	}
}

// The index and the blob are as the first release stored them.
func TestArchiveWithAnIndexOfTheFirstFormatStaysAsItIs(t *testing.T) {
	m, sum := newMachine(t), strings.Repeat("1", 64)
	const disk = "usr/ 0755\nusr/local/ 0755\nusr/local/bin/ 0755\nusr/local/bin/a\\b 0600 \"\"\nusr/local/own/ 0755"
	m.put(disk)
	store := filepath.Join(m.state, "native/archives", fmt.Sprintf("%.16x", sha256.Sum256([]byte("/usr/local"))))
	must(t, os.MkdirAll(store, 0o700))
	must(t, os.WriteFile(store+"/"+sum+"-0", nil, 0o600))
	must(t, os.WriteFile(store+"/index.json", []byte(`{"path":"/usr/local","sha256":"`+sum+`","strip":0,"entries":[{"path":"bin","sort":"directory"},
		{"path":"bin/a\\b","sort":"file","sum":"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=","private":true},{"path":"own","sort":"directory"}]}`), 0o600))
	documents := `Archive[a] {path: /usr/local, url: "file:///gone.tar", sha256: "` + sum + `"}`
	m.staysConverged(documents)
	shell(t, m.root, "rm usr/local/bin/*")
	m.apply(documents)
	expect(t, "the repaired disk", list(t, m.root), disk)
	m.apply(`Archive[a] {path: /usr/local, state: absent}`)
	expect(t, "what is left", list(t, m.root), "usr/ 0755\nusr/local/ 0755\nusr/local/bin/ 0755")
}

func TestOnlyDeclaredArchivesKeepAnUnpackedCopy(t *testing.T) {
	m := newMachine(t)
	at := func(version string) string {
		return strings.Replace(serve(t, "a.tar", tarball(t, tar.Header{Name: version}), ""), "/opt", "/opt/"+version, 1)
	}
	stored := func() string {
		return shell(t, m.state+"/native/archives", `ls | wc -l; find . -type f ! -name index.json -exec cat {} +`)
	}
	m.apply(at("one"))
	second := at("two")
	m.apply(second)
	expect(t, "the stores and their copies", stored(), "2\ntwo")
	m.apply(second + "\nArchive[old] {path: /opt/one, state: absent}")
	expect(t, "the disk", list(t, m.root), "opt/ 0755\nopt/two/ 0755\nopt/two/two 0644 \"two\"")

	m.try(writeRepository(t, map[string]string{"resources.yaml": documents(at("three") + "\nDirectory[opt] {path: /opt, purge: true}")}))
	expect(t, "the stores after a purge", stored(), "1\nthree")
	m.undo()
	expect(t, "the stores after its undo", stored(), "1\ntwo")
}

func TestNoPartOfASecretAddressIsQuotedOrPassedOn(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Referer() != "" {
			t.Errorf("the mirror is told %s", r.Referer())
		}
		_, _ = io.WriteString(w, "other bytes")
	}))
	defer mirror.Close()
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "moved":
			http.Redirect(w, r, mirror.URL, http.StatusFound)
		case "garbled":
			w.Header().Set("Location", "/hush-hush/%zz")
			w.WriteHeader(http.StatusFound)
		case "loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	}))
	defer origin.Close()
	for address, cause := range map[string]string{
		origin.URL + "/hush-hush/missing?k=v": "404 Not Found",
		origin.URL + "/hush-hush/moved?k=v":   "its sha256 is",
		origin.URL + "/hush-hush/garbled?k=v": "hidden",
		origin.URL + "/hush-hush/loop?k=v":    "without end",
		"file:///hush-hush/missing":           "no such file",
	} {
		m := newMachine(t)
		m.secrets["address"] = address
		got := report(m.apply(`Archive[a] {path: /opt, url: "{{ secrets.address }}", sha256: "` + strings.Repeat("0", 64) + `"}`))
		if !strings.Contains(got, cause) || strings.Contains(got, "hush") || strings.Contains(got, "127.0.0.1") {
			t.Errorf("want %q and nothing of the address in: %s", cause, got)
		}
	}
}

func TestANewVersionReplacesAMemberThatALineHasEdited(t *testing.T) {
	m := foundMachine(t)
	for version, tarball := range downloads {
		m.apply(fmt.Sprintf("Archive[a] {path: /app, url: 'file:///%d.tar', sha256: %x}\nLine[l] {path: /app/lib/a, line: ours}", version, sha256.Sum256(tarball)))
	}
	text, err := os.ReadFile(m.root + "/app/lib/a")
	must(t, err)
	expect(t, "the member", string(text), "lib/a of lib/a+lib/b+share/doc/c\nours")
}
