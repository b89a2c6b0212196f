//go:build system

package testbed

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"kedge/internal/childtest"
)

// Image is a root file system: a layer of changes on top of its parent.
type Image struct {
	Name string
	// Parent is nil only for the base image.
	Parent *Image
	// Recipe is a shell script that runs once, inside the image, with this machine's network. It may
	// call `add PACKAGE...` to install packages, and `offer PACKAGE...` to put packages and all that
	// they need in the image's offline repository.
	Recipe string
	// Systemd boots the image. Otherwise its first process only waits.
	Systemd bool
}

// recipePrelude defines the commands that recipes may call, and keeps services from starting.
const recipePrelude = `
export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
trap 'rm /usr/sbin/policy-rc.d' EXIT
online() { apt-get -qy -o Dir::Etc::SourceList=/opt/online/sources.list -o Dir::Etc::SourceParts=/dev/null \
	-o Dir::State::Lists=/opt/online/lists -o Dir::Cache=/opt/online/cache --no-install-recommends "$@"; }
add() { online update; online install "$@"; online clean; }
offer() {
	online update
	online install --download-only "$@"
	for deb in /opt/online/cache/archives/*.deb; do mv "$deb" "` + DebDir + `/$(basename "$deb" | tr -d %)"; done
	` + indexDebs + `
}
`

// enterLayer runs in namespaces of its own, so its mounts and processes end with it.
const enterLayer = `
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/root,workdir=$2/work" "$2/merged"
mount -t proc proc "$2/merged/proc"
mount -o remount,ro,bind "$2/merged/proc"
chroot "$2/merged" sh -euc "$3"
`

// layers builds the image unless it is cached, and returns overlayfs's lowerdir option for it.
func (i *Image) layers() (string, error) {
	var lower string
	if i.Parent != nil {
		var err error
		if lower, err = i.Parent.layers(); err != nil {
			return "", err
		}
	}
	key := sha256.Sum256([]byte(lower + recipePrelude + i.Recipe))
	var root string
	err := withCache(fmt.Sprintf("%s-%x", i.Name, key[:6]), func(dir string) error {
		root = filepath.Join(dir, "root")
		done := filepath.Join(dir, "done")
		if _, err := os.Stat(done); err == nil {
			return nil
		}
		if err := i.build(dir, lower); err != nil {
			return fmt.Errorf("cannot build the image %s: %w", i.Name, err)
		}
		return os.WriteFile(done, nil, 0o644)
	})
	return strings.TrimSuffix(root+":"+lower, ":"), err
}

func (i *Image) build(dir, lower string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	for _, name := range []string{"root", "work", "merged"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o755); err != nil {
			return err
		}
	}
	script := []string{enterLayer, "sh", lower, dir, recipePrelude + i.Recipe}
	if i.Parent == nil {
		script = []string{i.Recipe, "sh", filepath.Join(dir, "root")}
	}
	cmd := exec.Command("unshare", append([]string{"--mount", "--pid", "--kill-child", "sh", "-euc"}, script...)...)
	cmd.Env = append(os.Environ(), environment...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	err := childtest.Start(cmd, syscall.SIGKILL)
	if err == nil {
		err = cmd.Wait()
	}
	if output := log.Bytes(); err != nil {
		return fmt.Errorf("%w (system tests need root and scripts/system-deps.sh)\n%s", err, output[max(0, len(output)-4096):])
	}
	return nil
}

// withCache calls use with the path of a cache entry, which no other process uses meanwhile.
func withCache(name string, use func(path string) error) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	path := filepath.Join(cache, "kedge-testbed", name)
	// Images hold setuid programs that get no updates, so other users are kept out.
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return use(path)
}
