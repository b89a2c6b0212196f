//go:build system

package testbed

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"testing/fstest"
)

// Package describes a tiny package for a test to build.
type Package struct {
	Name string
	// Version is in the package manager's notation. The default is 1.0-1.
	Version string
	// Arch is empty for a package that suits every architecture.
	Arch string
	// Fields are more lines of the control or spec file, such as "Depends: x" or "Requires: x".
	Fields []string
	// Files maps absolute paths to content. Those under /etc are configuration files.
	Files map[string]string
	// PostInstall is a shell script. In an rpm it is Lua, because no package there provides a shell.
	PostInstall string
	// PreRemove is the %preun of an rpm, in Lua.
	PreRemove string
	// PostRemove is the postrm script of a deb.
	PostRemove string
}

// AddDebs builds packages into the machine's offline repository, and updates apt's lists.
func (m *Machine) AddDebs(packages ...Package) {
	m.t.Helper()
	m.BuildDebs(DebDir, packages...)
	m.Run(indexDebs)
}

// BuildDebs builds packages into a directory, and does not index it.
func (m *Machine) BuildDebs(dir string, packages ...Package) {
	m.t.Helper()
	tree := fstest.MapFS{}
	for i, p := range packages {
		add := func(name, content string) {
			tree[path.Join(fmt.Sprint(i), name)] = &fstest.MapFile{Data: []byte(content), Mode: 0o755}
		}
		control := append([]string{
			"Package: " + p.Name, "Version: " + cmp.Or(p.Version, "1.0-1"), "Architecture: " + cmp.Or(p.Arch, "all"),
			"Maintainer: Test <test@example.com>", "Description: for a test",
		}, p.Fields...)
		add("DEBIAN/control", strings.Join(control, "\n")+"\n")
		var conffiles strings.Builder
		for name, content := range p.Files {
			add(name, content)
			if strings.HasPrefix(name, "/etc/") {
				conffiles.WriteString(name + "\n")
			}
		}
		add("DEBIAN/conffiles", conffiles.String())
		for name, script := range map[string]string{"postinst": p.PostInstall, "postrm": p.PostRemove} {
			if script != "" {
				add("DEBIAN/"+name, "#!/bin/sh -e\n"+script+"\n")
			}
		}
	}
	m.Copy("/tmp/debs", tree)
	m.Run(`mkdir -p "$1"; for tree in /tmp/debs/*; do dpkg-deb -Znone --build "$tree" "$1"; done; rm -r /tmp/debs`, dir)
}

// AddRPMs builds packages into the machine's offline repository.
func (m *Machine) AddRPMs(packages ...Package) {
	m.t.Helper()
	m.BuildRPMs(RPMDir, packages...)
	m.Run(`rm -rf "$1/repodata" /var/cache/dnf; createrepo_c "$1"`, RPMDir)
}

// BuildRPMs builds packages into a directory, and does not index it.
func (m *Machine) BuildRPMs(dir string, packages ...Package) {
	m.t.Helper()
	tree := fstest.MapFS{}
	for i, p := range packages {
		version, release, _ := strings.Cut(cmp.Or(p.Version, "1.0-1"), "-")
		spec := []string{"Name: " + p.Name, "Release: " + release, "Summary: for a test", "License: none", "AutoReqProv: no"}
		if epoch, rest, found := strings.Cut(version, ":"); found {
			spec, version = append(spec, "Epoch: "+epoch), rest
		}
		spec = append(append(spec, "Version: "+version, "BuildArch: "+cmp.Or(p.Arch, "noarch")), p.Fields...)
		spec = append(spec, "%description", "%install", fmt.Sprintf("cp -a /tmp/rpms/%d/. %%{buildroot}", i), "%files")
		tree[fmt.Sprintf("%d/.keep", i)] = &fstest.MapFile{}
		for name, content := range p.Files {
			tree[path.Join(fmt.Sprint(i), name)] = &fstest.MapFile{Data: []byte(content), Mode: 0o755}
			if strings.HasPrefix(name, "/etc/") {
				name = "%config(noreplace) " + name
			}
			spec = append(spec, name)
		}
		if p.PostInstall != "" {
			spec = append(spec, "%post -p <lua>", p.PostInstall)
		}
		if p.PreRemove != "" {
			spec = append(spec, "%preun -p <lua>", p.PreRemove)
		}
		tree[fmt.Sprintf("%d.spec", i)] = &fstest.MapFile{Data: []byte(strings.Join(spec, "\n") + "\n")}
	}
	m.Copy("/tmp/rpms", tree)
	m.Run(`rpmbuild --quiet -bb -D "_rpmdir $1" -D '__os_install_post %{nil}' -D '_unpackaged_files_terminate_build 0' /tmp/rpms/*.spec
		rm -r /tmp/rpms`, dir)
}
