package software

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	dnfRepoDir = "/etc/yum.repos.d"
	logDir     = "/var/log"
)

type dnfRepos struct{}

func (dnfRepos) paths(id string) []string {
	return []string{dnfRepoDir + "/" + id + ".repo", "/etc/pki/rpm-gpg/kedge-" + id + ".asc"}
}

func (r dnfRepos) render(_ *tools, want *manifest.Repository, key []byte) (map[string][]byte, error) {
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

	return files, nil
}

func (r dnfRepos) definedElsewhere(t *tools, id string) error {
	others, err := t.otherFiles(dnfRepoDir, r.paths(id)[0], ".repo")
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if linesAfter(strings.TrimPrefix(others[name], "\ufeff"), "["+id+"]") != nil {
			return fmt.Errorf("%s defines the repository %s, and Kedge does not manage that file; remove the section there", name, id)
		}
	}
	return err
}

func (dnfRepos) openLogs(t *tools) (open []string) {
	names, _ := t.Host.List(logDir) // without it, dnf has no log
	for _, name := range names {
		if !strings.HasPrefix(name, "dnf") || !strings.Contains(name, ".log") {
			continue
		}
		if info, _ := t.Host.Lstat(logDir + "/" + name); info.IsFile() && info.Mode&0o004 != 0 {
			open = append(open, logDir+"/"+name)
		}
	}
	return open
}

// closeLogs is never undone, since the secret stays in them. dnf keeps a log's mode when it rotates it.
func (r dnfRepos) closeLogs(t *tools) (err error) {
	h := t.Host.Witnessed(nil)
	private := host.Attrs{Mode: new(manifest.Mode(0o640))}
	for _, name := range r.openLogs(t) {
		err = errors.Join(err, h.SetAttrs(name, private))
	}
	for _, name := range []string{logDir + "/dnf.log", logDir + "/dnf.librepo.log"} {
		if h.Live() && !h.Exists(name) {
			err = errors.Join(err, h.WriteFile(name, nil, private))
		}
	}
	return err
}

func (dnfRepos) refresh(ctx context.Context, t *tools, id string) error {
	_, err := t.fetch(ctx, "dnf", "-q", "-y", "--repo="+id, "--setopt="+id+".skip_if_unavailable=False", "makecache", "--refresh")
	return err
}
