package validate

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// validateUnits judges a batch's units and drop-ins. It shows systemd all those of the manifest under
// their real names, ahead of the installed ones: a socket and its service are valid only together.
func (p judge) validateUnits(ctx context.Context) (map[*manifest.File]error, error) {
	if err := p.available("systemd-analyze"); err != nil {
		return nil, err
	}
	verdicts := map[*manifest.File]error{}
	return verdicts, p.inScratch("/etc/systemd", func(scratch string) error {
		if err := p.copyUnits(scratch); err != nil {
			return err
		}
		for _, file := range p.batch {
			if file.Validator == "systemd-unit" {
				verdicts[file] = p.verifyUnit(ctx, scratch, file.Path)
			}
		}
		return nil
	})
}

// systemd goes on without a line that it cannot read, and only says so. Its words vary with its version.
var (
	droppedLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)ignor|unknown|invalid|failed to`)
	})
	// These lose nothing: an option that no longer does anything, an escape that is kept, another kernel's system call.
	harmless = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)support for option \S+ has been (removed|disabled)|unknown escape sequence|system call \S+ is not known|failed to parse (system call|syscall)`)
	})
)

// verifyUnit also rejects a file of which systemd would ignore a line. What it says of other files does not count.
func (p judge) verifyUnit(ctx context.Context, scratch, file string) error {
	dir, unit := unitOf(file)
	if text, known := standIns[path.Ext(unit)]; strings.HasSuffix(unit, standIn+path.Ext(unit)) {
		if !known {
			return fmt.Errorf("systemd cannot verify a drop-in for many units of the type %s", path.Ext(unit)[1:])
		}
		if err := p.Host.WriteFile(path.Join(scratch, dir, unit), []byte(text), host.Attrs{}); err != nil {
			return err
		}
	}
	output, err := p.Host.Run(ctx, host.Command{
		Args: []string{"systemd-analyze", "verify", "--man=no", "--", unit},
		Env:  []string{"SYSTEMD_UNIT_PATH=" + scratch + dir + ":", "SYSTEMD_LOG_TARGET=console"}, Timeout: validatorTimeout,
	})
	if err != nil {
		return err
	}
	var dropped []string
	for line := range strings.Lines(string(output.Stderr)) {
		_, remark, ours := strings.Cut(strings.TrimSpace(line), scratch+file+":")
		if !ours || !droppedLine().MatchString(remark) || harmless().MatchString(remark) {
			continue
		}
		if p.Secret(file) {
			remark = remark[:len(remark)-len(strings.TrimLeft(remark, "0123456789"))]
		}
		dropped = append(dropped, "line "+remark)
	}
	if dropped != nil {
		return fmt.Errorf("systemd would ignore part of it:\n%s", strings.Join(dropped, "\n"))
	}
	return nil
}

func (p judge) copyUnits(scratch string) error {
	units := slices.Clone(p.batch)
	for _, r := range p.Manifest.Resources {
		if file, is := r.Desired.(*manifest.File); is && !slices.Contains(p.batch, file) {
			units = append(units, file)
		}
	}
	var files []*host.Staged
	for _, file := range units {
		if file.Validator == "systemd-unit" && file.Content != nil {
			staged, err := p.Stage(scratch+file.Path, file.Content, host.Attrs{})
			if err != nil {
				return err
			}
			files = append(files, staged)
		}
	}
	return p.Host.Commit(files...)
}

const standIn = "kedgecheck"

// standIns has the least that a unit of each type needs.
var standIns = map[string]string{
	".service": "[Service]\nType=oneshot\nExecStart=true\n", ".slice": "[Slice]\n", ".target": "[Unit]\n",
}

// unitOf names the unit that a file defines or extends, and the directory of units that holds it.
func unitOf(file string) (dir, unit string) {
	if extended, dropIn := strings.CutSuffix(path.Dir(file), ".d"); dropIn {
		file = extended
	}
	// A drop-in for all units of a type, or of a prefix, is judged on a made-up one.
	switch unit = path.Base(file); {
	case path.Ext(unit) == "":
		unit = standIn + "." + unit
	case strings.HasSuffix(strings.TrimSuffix(unit, path.Ext(unit)), "-") && !strings.HasPrefix(unit, "-."):
		unit = strings.TrimSuffix(unit, path.Ext(unit)) + standIn + path.Ext(unit)
	}
	return path.Dir(file), unit
}
