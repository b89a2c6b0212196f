// Package mount manages file systems: their lines in fstab, and whether they are mounted. It never formats.
package mount

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// Kind is the resource type Mount.
func Kind() resource.Kind {
	return resource.Kind{
		Open: func(_ context.Context, env *resource.Env) (resource.Provider, error) {
			if env.Host.Live() && !env.Host.Has("mount") {
				return nil, resource.NoProvider(env.Host, manifest.TypeMount)
			}
			return &provider{env: env}, nil
		},
		Edits: fstabFile,
		Reread: func(ctx context.Context, h *host.Host, paths []string) error {
			if !slices.Contains(paths, fstabFile) {
				return nil
			}
			return (&provider{env: &resource.Env{Host: h}}).tellSystemd(ctx)
		},
	}
}

type provider struct {
	env     *resource.Env
	fstab   host.Cache[fstab]
	mounted host.Cache[mounted]
}

func (*provider) Name() string { return "fstab" }

func (p *provider) Look(ctx context.Context, request resource.Request) (resource.Difference, error) {
	want, h := request.Desired.(*manifest.Mount), p.env.Host
	point := want.Path
	if request.Sensitive {
		return resource.Difference{}, fmt.Errorf("cannot mount %s with a secret: every user can read %s, so name a credentials file", point, fstabFile)
	}
	table, err := p.table()
	if err != nil {
		return resource.Difference{}, err
	}
	var old entry
	entries := len(table.entries[point])
	if entries > 0 {
		old = table.entries[point][entries-1]
	}
	next := entry{device: want.Device, path: point, fsType: want.FSType, options: strings.Join(want.Options, ",")}.over(old)

	var found resource.Difference
	rewrite := func(line string, action protocol.Action, reason string) {
		found = p.rewrite(request.Resource, line, action, reason)
	}
	switch {
	case want.Absent && entries > 0:
		rewrite("", protocol.ActionRemove, "in fstab")
	case want.Absent:
	case entries == 0:
		rewrite(next.String(), protocol.ActionCreate, "not in fstab")
	case entries > 1:
		rewrite(next.String(), protocol.ActionUpdate, fmt.Sprintf("in fstab %d times", entries))
	case old != next:
		rewrite(next.String(), protocol.ActionUpdate, strings.Join(old.differences(next), ", "))
	}
	if !h.Live() {
		return found, nil
	}
	err = p.lookAtKernel(ctx, request.Resource, old, next, &found)
	return found, err
}

func (p *provider) table() (fstab, error) {
	return p.fstab.Get(p.env.Host, func() (fstab, error) { return readFstab(p.env.Host) })
}

// rewrite makes line the resource's only one in fstab. An empty line drops it.
func (p *provider) rewrite(r *manifest.Resource, line string, action protocol.Action, reason string) resource.Difference {
	found := p.env.Rewrite(r, fstabFile, func(text string) string { return withLine(text, r.Desired.(*manifest.Mount).Path, line) }, action, reason)
	found.Then(p.tellSystemd)
	return found
}

// live returns what is mounted at a path, and the path without links.
func (p *provider) live(path string) (now entry, point string, err error) {
	table, err := p.kernel()
	if err != nil {
		return now, "", err
	}
	return table.at(p.env.Host, path)
}

func (p *provider) kernel() (mounted, error) {
	return p.mounted.Get(p.env.Host, func() (mounted, error) { return readMounted(p.env.Host) })
}

// lookAtKernel puts the live change first: a line that does not mount could stop the next boot.
func (p *provider) lookAtKernel(ctx context.Context, r *manifest.Resource, old, next entry, found *resource.Difference) error {
	h, absent := p.env.Host, r.Desired.(*manifest.Mount).Absent
	now, point, err := p.live(next.path)
	if err != nil {
		return err
	}
	next.path = point
	switch isMounted := now.path != ""; {
	case absent && isMounted:
		found.Note("mounted")
		found.First(func(ctx context.Context) error { return p.unmountAll(ctx, point, old.has("rbind")) })
		found.Action = protocol.ActionRemove
	case absent:
	case !isMounted:
		found.Note("not mounted")
		found.First(func(ctx context.Context) error { return p.mount(ctx, next) })
		return p.refuseHiding(r, next, old.path != "")
	case isOther(h, now, next), isOpaque(now, next) && old.path != "" && old.device != next.device:
		return fmt.Errorf("cannot mount %s on %s: %s, and Kedge does not swap a file system under its users", next.device, point, describe(h, now))
	default:
		p.lookAtOptions(ctx, now, old, next, found)
	}
	return nil
}

func (p *provider) mount(ctx context.Context, e entry) error {
	h := p.env.Host
	if !h.Exists(e.path) {
		var err error
		if source, _ := h.Stat(e.device); e.binds() && source.Exists() && !source.IsDir() {
			err = h.WriteFile(e.path, nil, host.Attrs{})
		} else {
			err = h.Mkdir(e.path, host.Attrs{})
		}
		if err != nil {
			return err
		}
	}
	if err := p.run(ctx, "mount", e.path, "mount", "-t", e.fsType, "-o", e.options, "--", e.device, e.path); err != nil {
		return err
	}
	// With nofail, mount succeeds without the device.
	table, err := readMounted(h)
	if err == nil && table[e.path].path == "" {
		return fmt.Errorf("cannot mount %s: mount did nothing (is %s there?)", e.path, e.device)
	}
	return err
}

// unmountAll also takes the file systems that the topmost one covers.
func (p *provider) unmountAll(ctx context.Context, point string, recursive bool) error {
	const mostStacked = 64
	for range mostStacked {
		if table, err := readMounted(p.env.Host); err != nil || table[point].path == "" {
			return err
		}
		if err := p.unmount(ctx, point, recursive); err != nil {
			return err
		}
	}
	return nil
}

func (p *provider) remount(ctx context.Context, old, next entry) error {
	options := slices.Concat([]string{"remount"}, resets(old, next), []string{next.options})
	return p.run(ctx, "remount", next.path, "mount", "-o", strings.Join(options, ","), "--", next.device, next.path)
}

// tellSystemd makes systemd read fstab again. It acts on the mount units that it made from the old one.
func (p *provider) tellSystemd(ctx context.Context) error {
	if h := p.env.Host; !h.Live() || !h.Exists("/run/systemd/system") {
		return nil
	}
	return p.run(ctx, "make systemd read", fstabFile, "systemctl", "daemon-reload")
}

func (p *provider) run(ctx context.Context, verb, subject string, args ...string) error {
	if _, err := p.env.Host.Run(ctx, host.Command{Args: args}); err != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, subject, err)
	}
	return nil
}
