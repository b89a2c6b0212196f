package mount

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const fstabFile = "/etc/fstab"

type fstab struct {
	text string
	// entries lists the lines for each mount point.
	entries map[string][]entry
}

func readFstab(h *host.Host) (fstab, error) {
	data, err := h.ReadFile(fstabFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fstab{}, err
	}
	table := fstab{text: string(data), entries: map[string][]entry{}}
	for line := range strings.Lines(table.text) {
		e := parseEntry(line)
		table.entries[e.path] = append(table.entries[e.path], e)
	}
	return table, nil
}

// withLine puts a mount point's line before those of the mounts below it, which mount -a would otherwise hide.
func withLine(text, point, line string) string {
	isOurs := func(line string) bool { return parseEntry(line).path == point }
	lines := slices.Collect(strings.Lines(text))
	if first := slices.IndexFunc(lines, func(line string) bool { return host.Within(parseEntry(line).path, point) }); first >= 0 && line != "" && point != "/" {
		text = strings.Join(slices.Insert(lines, first, line+"\n"), "")
	}
	return resource.ReplaceLines(text, isOurs, line)
}

// entry is a line of fstab, unescaped.
type entry struct {
	device, path, fsType, options, dump, pass string
}

// parseEntry gives a comment or a blank line no path. Only the first two fields are required.
func parseEntry(line string) entry {
	fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
	if len(fields) < 2 || fields[0][0] == '#' {
		return entry{}
	}
	field := func(i int, otherwise string) string {
		if i >= len(fields) {
			return otherwise
		}
		return unescape(fields[i])
	}
	return entry{field(0, ""), path.Clean(field(1, "")), field(2, "auto"), field(3, "defaults"), field(4, "0"), field(5, "0")}
}

func (e entry) String() string {
	fields := []string{e.device, e.path, e.fsType, e.options, e.dump, e.pass}
	for i, field := range fields {
		fields[i] = escape(field)
	}
	return strings.Join(fields, " ")
}

// differences says how next differs from the entry, whose options it does not show: they may hold a password.
func (e entry) differences(next entry) (reasons []string) {
	if e.device != next.device {
		reasons = append(reasons, fmt.Sprintf("device %s → %s", e.device, next.device))
	}
	if e.fsType != next.fsType {
		reasons = append(reasons, fmt.Sprintf("fstype %s → %s", e.fsType, next.fsType))
	}
	if e.options != next.options {
		reasons = append(reasons, "options → "+next.options)
	}
	return reasons
}

// over fills in what is not declared from the old entry, or else with the usual values.
func (e entry) over(old entry) entry {
	pass := "0"
	if strings.HasPrefix(e.fsType, "ext") && !e.binds() && (strings.HasPrefix(e.device, "/dev/") || strings.Contains(e.device, "=")) {
		pass = "2"
	}
	e.options, e.dump, e.pass = cmp.Or(e.options, old.options, "defaults"), cmp.Or(old.dump, "0"), cmp.Or(old.pass, pass)
	return e
}

func (e entry) has(option string) bool { return strings.Contains(","+e.options+",", ","+option+",") }
func (e entry) binds() bool            { return e.has("bind") || e.has("rbind") }

// escape writes in octal what would end a field or start a comment.
func escape(field string) string {
	var text strings.Builder
	for i, b := range []byte(field) {
		if b <= ' ' || b == '\\' || b == '#' && i == 0 {
			fmt.Fprintf(&text, `\%03o`, b)
		} else {
			text.WriteByte(b)
		}
	}
	return text.String()
}

func unescape(field string) string {
	var text strings.Builder
	for i := 0; i < len(field); i++ {
		b := field[i]
		if b == '\\' && i+3 < len(field) {
			if code, err := strconv.ParseUint(field[i+1:i+4], 8, 8); err == nil {
				b, i = byte(code), i+3
			}
		}
		text.WriteByte(b)
	}
	return text.String()
}
