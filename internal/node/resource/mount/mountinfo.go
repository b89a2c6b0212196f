package mount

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

// attachment is a directory of a file system, and the point at which it shows, unless another mount covers it.
type attachment struct{ device, root, point string }

// attachments lists every mount, in the kernel's order. Unlike mounted, it tells where a bind mount came from.
func attachments(h *host.Host) (all []attachment) {
	data, _ := h.ReadFile("/proc/self/mountinfo") // it lies beside the table that has been read already
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); len(fields) > 4 {
			all = append(all, attachment{fields[2], unescape(fields[3]), unescape(fields[4])})
		}
	}
	return all
}

// source is where an earlier mount shows the same directory, or "".
func (a attachment) source(earlier []attachment) string {
	for _, other := range earlier {
		if other.device == a.device && other.point != a.point && host.Within(a.root, other.root) {
			return path.Join(other.point, strings.TrimPrefix(a.root, other.root))
		}
	}
	return ""
}

// boundFrom is the source of the topmost mount on a point, or "" if that is no bind mount.
func boundFrom(h *host.Host, point string) string {
	all := attachments(h)
	for i, a := range slices.Backward(all) {
		if a.point == point {
			return a.source(all[:i])
		}
	}
	return ""
}

// describe names what is mounted at a point.
func describe(h *host.Host, now entry) string {
	if source := boundFrom(h, now.path); source != "" {
		return source + " is bound there"
	}
	return fmt.Sprintf("%s (%s) is mounted there", now.device, now.fsType)
}

// stacked counts the mounts on a point, hidden or not.
func stacked(h *host.Host, point string) int {
	return len(slices.DeleteFunc(attachments(h), func(a attachment) bool { return a.point != point }))
}

// unmount takes the topmost file system off a point. With recursive, the copies that an rbind made go first.
func (p *provider) unmount(ctx context.Context, point string, recursive bool) error {
	table, err := readMounted(p.env.Host)
	if err != nil {
		return err
	}
	var outside []attachment
	sources := map[string]string{}
	for _, a := range attachments(p.env.Host) {
		if !host.Within(a.point, point) {
			outside = append(outside, a)
		} else if a.point != point && table[a.point].path != "" {
			if sources[a.point] = a.source(outside); sources[a.point] == "" || !recursive {
				return fmt.Errorf("cannot unmount %s: it is busy, as %s is mounted below it", point, a.point)
			}
		}
	}
	if len(sources) > 0 {
		// Or else the kernel would unmount the originals along with their copies.
		if err := p.run(ctx, "unmount", point, "mount", "--make-rslave", point); err != nil {
			return err
		}
	}
	points := append([]string{point}, slices.Sorted(maps.Keys(sources))...)
	for i, next := range slices.Backward(points) {
		if err := p.run(ctx, "unmount", next, "umount", next); err != nil {
			// Whoever uses it must not be left with a part.
			for _, gone := range points[i+1:] {
				err = cmp.Or(p.run(ctx, "mount again", gone, "mount", "-o", "bind", "--", sources[gone], gone), err)
			}
			return err
		}
	}
	return nil
}
