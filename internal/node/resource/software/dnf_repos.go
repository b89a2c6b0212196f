package software

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kedge/internal/manifest"
)

const dnfRepoDir = "/etc/yum.repos.d"

type dnfRepos struct{}

func (dnfRepos) paths(id string) []string {
	return []string{dnfRepoDir + "/" + id + ".repo", "/etc/pki/rpm-gpg/kedge-" + id + ".asc"}
}

func (r dnfRepos) render(t *tools, want *manifest.Repository, key []byte) (map[string][]byte, error) {
	paths, files := r.paths(want.ID), map[string][]byte{}
	text := fmt.Sprintf("%s[%s]\nname=%[2]s\nbaseurl=%s\nenabled=%t\ngpgcheck=%t\n", managedNotice, want.ID, want.URL, isEnabled(want), !want.Unsigned)
	if key != nil {
		if !isArmoured(key) {
			return nil, errors.New("the signing key is not an armoured OpenPGP public key, which rpm needs: export it with gpg --armor")
		}
		files[paths[1]] = key
		text += "gpgkey=file://" + paths[1] + "\n"
	}
	if want.Priority != nil {
		text += fmt.Sprintf("priority=%d\n", *want.Priority)
	}
	files[paths[0]] = []byte(text)

	others, err := t.otherFiles(dnfRepoDir, paths[0], ".repo")
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if linesAfter(others[name], "["+want.ID+"]") != nil {
			return nil, fmt.Errorf("%s defines the repository %s too; remove that section or choose another id", name, want.ID)
		}
	}
	return files, err
}

func (dnfRepos) refresh(ctx context.Context, t *tools, id string) error {
	_, err := t.fetch(ctx, "dnf", "-q", "-y", "--repo="+id, "--setopt="+id+".skip_if_unavailable=False", "makecache", "--refresh")
	return err
}
