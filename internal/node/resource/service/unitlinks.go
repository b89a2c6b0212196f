package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/node/host"
)

// unitLinks enables units by their links, with or without a running systemd. It leaves that to systemctl
// only where it must: systemctl takes any one link for all of them, and its disable also removes
// other people's aliases, and the link that brings the unit's file in.
type unitLinks struct{ host *host.Host }

func (unitLinks) name() string { return "systemd" }

func (s unitLinks) resolve(service string) (own string, exists bool) {
	u := findUnit(s.host, service)
	return u.name, u.path != ""
}

// isScript reports whether a unit stands for a SysV script, whose links are not systemd's.
func (s unitLinks) isScript(u unitFile) bool {
	return (u.path == "" || path.Dir(u.path) == generatedUnits+".late") && s.host.Exists(path.Join(openRCScripts, strings.TrimSuffix(u.name, ".service")))
}

func (s unitLinks) enablement(ctx context.Context, service string) (enablement, error) {
	u := findUnit(s.host, service)
	switch {
	case u.masked:
		return masked, nil
	case s.isScript(u):
		return askSystemctl(ctx, s.host, u.name)
	case u.path == "" && len(s.wanting(adminUnits, u.name)) > 0:
		return orphaned, nil
	case u.path == "":
		return "", errNoService
	case path.Dir(u.path) == transientUnits:
		return "transient", nil
	case strings.HasPrefix(u.path, generatedUnits):
		for _, dir := range []string{generatedUnits + ".early", generatedUnits, generatedUnits + ".late", adminUnits} {
			if len(s.wanting(dir, u.name)) > 0 {
				return generatedOn, nil
			}
		}
		return generatedOff, nil
	}
	group, ok := s.group(u)
	if !ok {
		return askSystemctl(ctx, s.host, u.name)
	}
	// What Also= names may be switched off by itself, unless it is all that the unit has.
	if group[0].asksForLinks() {
		group = group[:1]
	}
	var asks, has, lacks bool
	for _, in := range group {
		missing := s.missing(in)
		asks, lacks = asks || in.asksForLinks(), lacks || len(missing) > 0
		has = has || len(in.wants) > 0 && len(missing) == 0 || len(s.present(in)) > 0
	}
	switch {
	case has && lacks:
		return partly, nil
	case has:
		return enabled, nil
	case asks:
		return disabled, nil
	}
	return "static", nil
}

func (in install) asksForLinks() bool { return len(in.wants)+len(in.aliases) > 0 }

// group is a unit's section, and then those of the units that are enabled along with it.
func (s unitLinks) group(u unitFile) (group []install, ok bool) {
	seen := map[string]bool{}
	for queue := []unitFile{u}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if seen[next.name] || next.path == "" || next.masked {
			continue
		}
		seen[next.name] = true
		in, ok := readInstall(s.host, next)
		if !ok {
			return nil, false
		}
		group = append(group, in)
		for _, name := range in.also {
			queue = append(queue, findUnit(s.host, name))
		}
	}
	return group, len(group) > 0
}

// missing leaves out an alias that another unit has taken.
func (s unitLinks) missing(in install) []string {
	return slices.DeleteFunc(slices.Concat(in.wants, in.aliases), func(link string) bool {
		info, _ := s.host.Lstat(link)
		return info.Exists()
	})
}

// present lists the links that make a unit start at boot, whoever made them, and the aliases that it asks for.
func (s unitLinks) present(in install) []string {
	links := s.wanting(adminUnits, in.unit)
	for _, alias := range in.aliases {
		if info, _ := s.host.Lstat(alias); slices.Contains([]string{in.unit, path.Base(in.file)}, path.Base(info.Target)) {
			links = append(links, alias)
		}
	}
	return links
}

// wanting lists the links in a directory of units by which others pull a unit in.
func (s unitLinks) wanting(dir, unit string) []string {
	return slices.DeleteFunc(s.places(dir, unit), func(link string) bool {
		info, _ := s.host.Lstat(link)
		return !info.IsLink() || info.Target == "/dev/null"
	})
}

// places is where wanting looks.
func (s unitLinks) places(dir, unit string) (links []string) {
	suffixes := slices.Collect(maps.Values(linkDirs))
	names, _ := s.host.List(dir)
	for _, name := range names {
		if slices.Contains(suffixes, path.Ext(name)) {
			links = append(links, path.Join(dir, name, unit))
		}
	}
	return links
}

func (s unitLinks) companions(service string) (names []string) {
	group, _ := s.group(findUnit(s.host, service))
	for i, in := range group {
		if i > 0 && len(s.present(in)) > 0 {
			names = append(names, in.unit)
		}
	}
	return names
}

func (s unitLinks) setEnabled(ctx context.Context, service string, on bool, spare func(companion string) bool) error {
	u := findUnit(s.host, service)
	group, ok := s.group(u)
	if u.path == "" {
		group, ok = []install{{unit: u.name}}, true
	}
	command, change := "disable", s.unlink
	if on {
		command, change = "enable", s.link
	}
	var err error
	if !ok || s.isScript(u) {
		_, err = runSystemctl(ctx, s.host, command, u.name)
		group = nil
	} else if on && group[0].asksForLinks() && len(s.present(group[0])) > 0 {
		group = group[:1] // it only lacks a link
	}
	for i, in := range group {
		if err == nil && (i == 0 || !spare(in.unit)) {
			err = change(in)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot %s %s: %w", command, service, err)
	}
	return nil
}

func (s unitLinks) link(in install) (err error) {
	for _, link := range s.missing(in) {
		target := in.file
		// An alias must point into the search path, or it would be a unit of its own.
		if slices.Contains(in.aliases, link) {
			target = findUnit(s.host, in.unit).path
		}
		err = cmp.Or(err, s.host.Symlink(link, target, host.Attrs{}))
	}
	return err
}

func (s unitLinks) unlink(in install) (err error) {
	for _, link := range s.present(in) {
		err = cmp.Or(err, removeLink(s.host, link))
	}
	return err
}

// removeLink also takes a unit's directory of links that is empty then.
func removeLink(h *host.Host, link string) error {
	err, dir := h.Remove(link), path.Dir(link)
	if rest, unread := h.List(dir); unread == nil && len(rest) == 0 && path.Dir(dir) == adminUnits {
		err = cmp.Or(err, h.Remove(dir))
	}
	return err
}

func (s unitLinks) links(service string) (links []string, target string) {
	u := findUnit(s.host, service)
	if u.path == "" || u.masked || s.isScript(u) {
		return nil, ""
	}
	in, _ := readInstall(s.host, u)
	return s.wanting(adminUnits, cmp.Or(in.unit, u.name)), cmp.Or(in.file, u.path)
}

// claimed lists the links that an enabled unit has a use for.
func (s unitLinks) claimed(service string) []string {
	u := findUnit(s.host, service)
	links := s.places(adminUnits, u.name)
	group, _ := s.group(u)
	for _, in := range group {
		links = slices.Concat(links, in.wants, in.aliases)
	}
	return links
}
