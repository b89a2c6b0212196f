package release_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
	"kedge/internal/protocol"
	"kedge/internal/release"
)

type files = map[string]string

const fleetDocument = "datum: v1alpha1\ntype: Fleet\nname: test\n"

func fetched(t testing.TB, origin *gittest.Repo) *git.Mirror {
	t.Helper()
	mirror := git.NewMirror(t.TempDir(), git.Remote{URL: origin.Dir})
	check(t, mirror.Fetch(t.Context()))
	return mirror
}

func TestBuildDependsOnlyOnTheTree(t *testing.T) {
	t.Parallel()
	content := files{"top.sls": "base: {}\n", "bin/run": "#!/bin/sh\n", "link": "-> bin/run", "notes": "x", ".gitattributes": "notes export-ignore\n"}
	here, elsewhere := gittest.New(t), gittest.New(t)
	commit := here.Commit(content)
	here.Git("tag", "--annotate", "--message=m", "v1.2.3")
	here.Git("tag", "2026.8.25")
	here.Git("branch", "v2.0.0")
	elsewhere.Date = "2027-01-01T00:00:00Z"
	elsewhere.Commit(content)
	other, err := release.Build(t.Context(), fetched(t, elsewhere), release.Request{Ref: git.Head})
	check(t, err)

	mirror := fetched(t, here)
	for ref, version := range map[string]string{"v1.2.3": "v1.2.3", "refs/tags/v1.2.3": "v1.2.3", "2026.8.25": commit[:12], "v2.0.0": commit[:12], commit: commit[:12]} {
		built, err := release.Build(t.Context(), mirror, release.Request{Ref: ref})
		check(t, err)
		want := protocol.Artifact{
			Version: version, Engine: protocol.EngineSalt, SHA256: release.Digest(other.Tarball), Size: int64(len(other.Tarball)),
			GitSHA: commit, CommittedAt: built.Revision.Time,
		}
		if built.Artifact != want || want.CommittedAt.Year() != 2026 || !slices.Equal(built.Omitted, []string{"notes"}) {
			t.Errorf("%s gave %+v without %q", ref, built.Artifact, built.Omitted)
		}
	}
	tree, err := release.Open(other.Tarball)
	check(t, err)
	if got := describe(t, tree); len(got) != 5 || got["bin/run"] != "-rwxr-xr-x #!/bin/sh\n" || got["link"] != "Lrwxrwxrwx #!/bin/sh\n" {
		t.Errorf("it holds %q", got)
	}
}

func TestBuildSaysWhyItFails(t *testing.T) {
	t.Parallel()
	broken := files{"fleet/datum.yaml": fleetDocument, "fleet/host.yaml": "datum: v1alpha1\ntype: Hots\nname: a\n"}
	for _, test := range []struct {
		files   files
		request release.Request
		says    string
	}{
		{files{"datum.yaml": fleetDocument}, release.Request{}, "<nil>"},
		{broken, release.Request{}, "host.yaml:2:"},
		{broken, release.Request{SkipValidation: true}, "<nil>"},
		{nil, release.Request{}, "suits no engine"},
		{files{"top.sls": "", "hosts": "-> /etc/hosts"}, release.Request{}, `the link "hosts" points to "/etc/hosts"`},
	} {
		origin := gittest.New(t)
		test.request.Ref = origin.Commit(test.files)
		if _, err := release.Build(t.Context(), fetched(t, origin), test.request); !strings.Contains(fmt.Sprint(err), test.says) {
			t.Errorf("got %v, want %q", err, test.says)
		}
	}
}

func TestBuildChecksSignaturesBeforeReadingTheTree(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	origin.Commit(nil)
	_, err := release.Build(t.Context(), fetched(t, origin), release.Request{Ref: "main", AllowedSigners: "# nobody"})
	if !errors.Is(err, git.ErrUntrusted) {
		t.Errorf("got %v", err)
	}
}

func TestDetectEngine(t *testing.T) {
	for _, test := range []struct{ files, wanted, says string }{
		{"top.sls site.yml datum.yaml", "", "saltstack"},
		{"top.sls site.yml datum.yaml", "ansible", "ansible"},
		{"top.sls fleet/datum.yaml", "native", "native"},
		{"site.yml datum.yaml", "", "native"},
		{"site.yml top.sls/a", "", "ansible"},
		{"salt/top.sls", "", "the tree suits no engine"},
		{"top.sls", "native", "the engine native was asked for, but the tree has no Fleet document"},
		{"top.sls", "puppet", `the engine "puppet" is unknown`},
	} {
		tree := fstest.MapFS{}
		for name := range strings.FieldsSeq(test.files) {
			tree[name] = &fstest.MapFile{Data: []byte("- hosts: all\n")}
			if strings.HasSuffix(name, "datum.yaml") {
				tree[name].Data = []byte(fleetDocument)
			}
		}
		engine, err := release.DetectEngine(tree, protocol.Engine(test.wanted))
		if !strings.HasPrefix(fmt.Sprintf("%s%v", engine, err), test.says) {
			t.Errorf("%+v gave %q, %v", test, engine, err)
		}
	}
}

func BenchmarkRelease(b *testing.B) {
	for _, count := range []int{20, 5000} {
		origin, content := gittest.New(b), files{}
		for i := range count {
			content[fmt.Sprintf("states/%d/%d.sls", i%100, i)] = strings.Repeat(release.Digest([]byte{byte(i), byte(i >> 8)})+": managed\n", 20)
		}
		content["top.sls"] = ""
		origin.Commit(content)
		mirror := fetched(b, origin)
		built, err := release.Build(b.Context(), mirror, release.Request{Ref: "main"})
		check(b, err)
		b.Run(fmt.Sprintf("build/%d", count), func(b *testing.B) {
			for b.Loop() {
				_, err := release.Build(b.Context(), mirror, release.Request{Ref: "main"})
				check(b, err)
			}
		})
		b.Run(fmt.Sprintf("unpack/%d", count), func(b *testing.B) {
			for b.Loop() {
				check(b, release.Unpack(bytes.NewReader(built.Tarball), built.SHA256, filepath.Join(b.TempDir(), "release")))
			}
		})
	}
}
