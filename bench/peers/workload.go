//go:build system

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"kedge/internal/testbed"
)

const (
	target            = testbed.DiskDir + "/target"
	filesPerDirectory = 20
)

// size says how many of each thing a workload manages.
type size struct {
	name                             string
	files, packages, services, users int
}

var sizes = []size{
	{name: "small", files: 20, packages: 5, services: 2, users: 1},
	{name: "medium", files: 200, packages: 20, services: 2, users: 5},
	{name: "large", files: 2000, packages: 20, services: 2, users: 5},
	{name: "files-only", files: 2000},
}

// basePackages are in every Debian image, so that no tool needs a network.
var basePackages = strings.Fields(`apt base-files base-passwd bash coreutils dash debconf debianutils diffutils dpkg
	findutils grep gzip hostname init-system-helpers libc-bin login mawk mount ncurses-base ncurses-bin passwd
	perl-base procps sed sysvinit-utils tar tzdata util-linux`)

var baseServices = []string{"cron", "nginx"}

// workload is one desired state. Root owns every path, directories are 0755, and each user has a group of its name.
type workload struct {
	directories               []string
	files                     []file
	packages, services, users []string
}

type file struct{ name, path, mode, content string }

func generate(size size, seed uint64) workload {
	random := rand.New(rand.NewPCG(seed, 0))
	w := workload{directories: []string{target}, services: baseServices[:size.services]}
	for i := range size.files {
		if i%filesPerDirectory == 0 {
			w.directories = append(w.directories, fmt.Sprintf("%s/d%d", target, i/filesPerDirectory))
		}
		var content strings.Builder
		for line := range 10 + random.IntN(111) {
			fmt.Fprintf(&content, "key_%d = %016x%08x\n", line, random.Uint64(), random.Uint32())
		}
		name := fmt.Sprintf("f%d.conf", i)
		w.files = append(w.files, file{
			name:    name,
			path:    w.directories[len(w.directories)-1] + "/" + name,
			mode:    []string{"0600", "0640", "0644"}[random.IntN(3)],
			content: content.String(),
		})
	}
	for _, i := range random.Perm(len(basePackages))[:size.packages] {
		w.packages = append(w.packages, basePackages[i])
	}
	for i := range size.users {
		w.users = append(w.users, fmt.Sprintf("bench%d", i))
	}
	return w
}

func (w workload) resources() int {
	return len(w.directories) + len(w.files) + len(w.packages) + len(w.services) + 2*len(w.users)
}
