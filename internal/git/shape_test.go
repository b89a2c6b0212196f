package git_test

import (
	"path/filepath"
	"testing"

	"kedge/internal/git"
	"kedge/internal/git/gittest"
)

func TestAMirrorTakesTheObjectFormatOfItsRemote(t *testing.T) {
	key := gittest.NewKey(t)
	mirror := git.NewMirror(filepath.Join(t.TempDir(), "mirror"), git.Remote{})
	for _, format := range []string{"sha256", "sha1", "sha256"} {
		repo := gittest.New(t)
		repo.Git("init", "--quiet", "--initial-branch=main", "--object-format="+format, "inner")
		repo.Dir = filepath.Join(repo.Dir, "inner")
		commit := repo.Commit(files{"a": format})
		repo.Git("-c", "user.signingKey="+key.Path, "tag", "--sign", "--message=release", "v1")
		mirror.Remote.URL = repo.Dir
		check(t, mirror.Fetch(t.Context()))
		revision, err := mirror.Resolve(t.Context(), "v1")
		check(t, err)
		check(t, mirror.Verify(t.Context(), revision, key.Signer()))
		object, err := mirror.Remote.Lookup(t.Context(), "main")
		check(t, err)
		found, _, err := archived(t, &mirror.Repo, revision.Commit)
		if err != nil || revision.Commit != commit || object != commit || found["a"] != format {
			t.Errorf("%s: got %s, %s, %v, %v; want %s", format, revision.Commit, object, found, err, commit)
		}
	}
}

func TestAShallowCloneServesAsARemote(t *testing.T) {
	repo := gittest.New(t)
	repo.Commit(files{"a": "0"})
	mirror := git.NewMirror(filepath.Join(t.TempDir(), "mirror"), git.Remote{})
	var commits []string
	for _, text := range []string{"1", "2", "3"} {
		commits = append(commits, repo.Commit(files{"a": text}))
		mirror.Remote.URL = t.TempDir()
		repo.Git("clone", "--quiet", "--depth=1", "file://"+repo.Dir, mirror.Remote.URL)
		check(t, mirror.Fetch(t.Context()))
		revision, err := mirror.Resolve(t.Context(), "main")
		check(t, err)
		if found, _, err := archived(t, &mirror.Repo, revision.Commit); err != nil || found["a"] != text {
			t.Errorf("got %v, %v; want %s", found, err, text)
		}
	}
	for i, ancestor := range commits {
		for k, descendant := range commits {
			if is, err := mirror.IsAncestor(t.Context(), ancestor, descendant); err != nil || is != (i <= k) {
				t.Errorf("is commit %d an ancestor of %d? got %t, %v", i, k, is, err)
			}
		}
	}
	checkout, err := git.OpenCheckout(t.Context(), mirror.Remote.URL)
	check(t, err)
	_, err = checkout.Commit(t.Context(), "HEAD~1")
	wantError(t, err, "shallow clone")
}
