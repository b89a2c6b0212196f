package git_test

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
)

type files = map[string]string

func fetched(t *testing.T, remote git.Remote) *git.Mirror {
	t.Helper()
	mirror := git.NewMirror(filepath.Join(t.TempDir(), "mirror"), remote)
	check(t, mirror.Fetch(t.Context()))
	return mirror
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %q", err, says)
	}
}

func archived(t *testing.T, repo *git.Repo, commit string) (files, []string, error) {
	found := files{}
	omitted, err := repo.Archive(t.Context(), commit, func(header *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		if header.Typeflag != tar.TypeDir {
			found[header.Name] = string(data)
		}
		return err
	})
	return found, omitted, err
}

func TestCheckRef(t *testing.T) {
	for _, ref := range []string{"main", "v1.2.3+build.5", "release/2026.08", "refs/tags/v1", "HEAD", "0123abc"} {
		check(t, git.CheckRef(ref))
	}
	for _, ref := range []string{
		"", "-x", "--upload-pack=x", "a b", "a..b", "HEAD~1", "a^", "a:b", "a@{1}", "a*", "/a", "a/", "a//b", "a/.b", "a.", "a.lock", "é", "a\n", strings.Repeat("a", 256),
	} {
		wantError(t, git.CheckRef(ref), "git ref")
	}
}

func TestLookupAgreesWithResolve(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	first := origin.Commit(nil)
	origin.Git("tag", "--annotate", "--message=one", "v1")
	origin.Git("tag", "light")
	origin.Git("tag", "both")
	origin.Git("branch", "feature/main")
	second := origin.Commit(nil)
	origin.Git("branch", "both")
	origin.Git("tag", first) // must not stand in for the commit of that name
	mirror := fetched(t, git.Remote{URL: origin.Dir})

	date := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for ref, want := range map[string]git.Revision{
		"main":            {Commit: second, Object: second, Time: date},
		git.Head:          {Commit: second, Object: second, Time: date},
		"refs/heads/both": {Commit: second, Object: second, Time: date},
		"v1":              {Commit: first, Object: origin.Git("rev-parse", "v1"), Time: date, Tag: "v1"},
		"refs/tags/light": {Commit: first, Object: first, Time: date, Tag: "light"},
		first:             {Commit: first, Object: first, Time: date},
		first[:9]:         {Commit: first, Object: first, Time: date},
	} {
		got, err := mirror.Resolve(t.Context(), ref)
		check(t, err)
		object, err := mirror.Remote.Lookup(t.Context(), ref)
		if got != want || err != nil || object == "" || !strings.HasPrefix(want.Object, object) {
			t.Errorf("%s resolves to %+v, and is looked up as %s, %v", ref, got, object, err)
		}
	}
	for ref, says := range map[string]string{"both": "both a tag and a branch", "nope": "no such branch", "feature": "no such branch", "a b": "git ref"} {
		_, err := mirror.Resolve(t.Context(), ref)
		wantError(t, err, says)
		_, err = mirror.Remote.Lookup(t.Context(), ref)
		wantError(t, err, says)
	}
	if _, err := mirror.Resolve(t.Context(), strings.Repeat("1", 40)); !errors.Is(err, git.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestFetchFollowsMovedAndDeletedRefs(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	origin.Commit(nil)
	origin.Git("tag", "moved")
	origin.Git("tag", "gone")
	origin.Git("branch", "topic")
	mirror := fetched(t, git.Remote{URL: "file://" + origin.Dir})
	origin.Git("commit", "--amend", "--allow-empty", "--message=rewritten")
	origin.Git("tag", "--force", "moved")
	origin.Git("tag", "--delete", "gone")
	origin.Git("branch", "--delete", "--force", "topic")
	origin.Git("branch", "topic/below")
	want := origin.Git("rev-parse", "HEAD")
	origin.Git("symbolic-ref", "HEAD", "refs/heads/unborn")
	check(t, mirror.Fetch(t.Context()))
	for _, ref := range []string{"main", "moved", "topic/below"} {
		if got, err := mirror.Resolve(t.Context(), ref); got.Commit != want {
			t.Errorf("%s is %v, %v", ref, got, err)
		}
	}
	for _, ref := range []string{"gone", git.Head} {
		_, err := mirror.Resolve(t.Context(), ref)
		wantError(t, err, "no such branch")
	}
}

func TestFetchSurvivesCrashesAndRivals(t *testing.T) {
	t.Parallel()
	origin, dir := gittest.New(t), t.TempDir()
	origin.Commit(nil)
	fetchAtOnce := func() {
		var group errgroup.Group
		for range 4 {
			group.Go(func() error { return git.NewMirror(dir, git.Remote{URL: origin.Dir}).Fetch(t.Context()) })
		}
		check(t, group.Wait())
	}
	check(t, os.WriteFile(filepath.Join(dir, "config.lock"), nil, 0o600))
	fetchAtOnce()
	want := origin.Commit(nil)
	check(t, os.WriteFile(filepath.Join(dir, "refs/heads/main.lock"), nil, 0o600))
	fetchAtOnce()
	if got, err := git.NewMirror(dir, git.Remote{}).Resolve(t.Context(), "main"); got.Commit != want {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTagsAndAncestry(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	first := origin.Commit(files{"a": "a"})
	origin.Date = "2026-02-01T00:00:00Z"
	second := origin.Commit(nil)
	origin.Git("tag", "v2")
	origin.Date = "2026-03-01T00:00:00Z"
	origin.Git("tag", "--annotate", "--message=late", "v1", first)
	origin.Git("tag", "--annotate", "--message=nested", "v1-again", "v1")
	origin.Git("tag", "blob", "HEAD:a")
	mirror := fetched(t, git.Remote{URL: origin.Dir})

	tags, err := mirror.Tags(t.Context())
	month := func(m time.Month) time.Time { return time.Date(2026, m, 1, 0, 0, 0, 0, time.UTC) }
	want := []git.Tag{{Name: "v2", Commit: second, Date: month(2)}, {Name: "v1", Commit: first, Date: month(3)}, {Name: "v1-again", Commit: first, Date: month(3)}}
	if err != nil || !slices.Equal(tags, want) {
		t.Errorf("got %v, %v", tags, err)
	}
	if listed, err := mirror.Remote.ListTags(t.Context()); len(listed) != 4 || listed["v1"] != first || listed["v2"] != second {
		t.Errorf("got %v, %v", listed, err)
	}
	for pair, want := range map[[2]string]bool{{first, second}: true, {first, first}: true, {second, first}: false, {strings.Repeat("1", 40), first}: false} {
		if got, err := mirror.IsAncestor(t.Context(), pair[0], pair[1]); got != want || err != nil {
			t.Errorf("%v: got %v, %v", pair, got, err)
		}
	}
}

func TestArchive(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t)
	committed := files{".gitattributes": "id export-subst\ndocs export-ignore\nvendor export-ignore\n", "id": "$Format:%H %d$", "docs/a": "a", "é/b c": "b"}
	first := origin.Commit(committed)
	commitSubmodule := func(path string) string {
		origin.Git("update-index", "--add", "--cacheinfo", "160000,"+first+","+path)
		origin.Git("commit", "--message=submodule")
		return origin.Git("rev-parse", "HEAD")
	}
	ignored, submodule := commitSubmodule("vendor"), commitSubmodule("formulas/nginx")
	pointer := origin.Commit(files{"big.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 9\n"})
	repo := &fetched(t, git.Remote{URL: origin.Dir}).Repo

	got, omitted, err := archived(t, repo, ignored)
	delete(committed, "docs/a")
	if err != nil || !maps.Equal(got, committed) || !slices.Equal(omitted, []string{"docs/a", "vendor"}) {
		t.Errorf("got %q without %q, %v", got, omitted, err)
	}
	if _, _, err := archived(t, repo, submodule); !errors.Is(err, git.ErrSubmodule) || !strings.Contains(err.Error(), "formulas/nginx") {
		t.Errorf("got %v", err)
	}
	if _, _, err := archived(t, repo, pointer); !errors.Is(err, git.ErrLFSPointer) || !strings.Contains(err.Error(), "big.bin") {
		t.Errorf("got %v", err)
	}
	if _, err := repo.Archive(t.Context(), first, func(*tar.Header, io.Reader) error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
}

func TestCheckoutIsReadAndLeftAlone(t *testing.T) {
	t.Parallel()
	user := gittest.New(t)
	user.Commit(files{"other": "other"})
	user.Commit(files{"site/fleet/a": "old", ".gitattributes": "a filter=shout\n"})
	user.Commit(files{"site/fleet/a": "new"})
	user.Git("config", "filter.shout.smudge", "tr a-z A-Z")
	linked := filepath.Join(t.TempDir(), "linked")
	user.Git("worktree", "add", "--detach", linked)
	user.Write(files{"site/fleet/a": "uncommitted"})
	snapshot := func() (listing string) {
		check(t, filepath.Walk(user.Dir, func(path string, info os.FileInfo, err error) error {
			listing += fmt.Sprintln(path, info.ModTime())
			return err
		}))
		return listing
	}
	before := snapshot()
	for _, dir := range []string{user.Dir, linked} {
		repo, err := git.OpenCheckout(t.Context(), filepath.Join(dir, "site/fleet"))
		check(t, err)
		for name, want := range map[string]files{"HEAD~1": {"a": "old"}, "main~2": {}} {
			revision, err := repo.Commit(t.Context(), name)
			check(t, err)
			if got, omitted, err := archived(t, repo, revision.Commit); err != nil || omitted != nil || !maps.Equal(got, want) {
				t.Errorf("%s holds %q without %q, %v", name, got, omitted, err)
			}
		}
		for _, name := range []string{"nope", "--all", "^HEAD", "HEAD~9"} {
			_, err = repo.Commit(t.Context(), name)
			wantError(t, err, "no such branch")
		}
	}
	if snapshot() != before {
		t.Error("the checkout changed")
	}
	_, err := git.OpenCheckout(t.Context(), t.TempDir())
	wantError(t, err, "not a git repository")
}

func TestHostConfigurationHasNoSay(t *testing.T) {
	origin, home := gittest.New(t), gittest.New(t)
	commit := origin.Commit(files{"a": "a\n"})
	home.Write(files{".gitconfig": "[core]\nautocrlf = true\n[url \"/nowhere\"]\ninsteadOf = /\n", ".config/git/attributes": "a export-ignore\n"})
	t.Setenv("HOME", home.Dir)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home.Dir, ".gitconfig"))
	t.Setenv("GIT_OBJECT_DIRECTORY", "/nowhere")
	if got, _, err := archived(t, &fetched(t, git.Remote{URL: origin.Dir}).Repo, commit); got["a"] != "a\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
