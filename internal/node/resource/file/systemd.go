package file

import (
	"context"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// validateUnits judges a batch's units and drop-ins. It shows systemd all those of the manifest under
// their real names, ahead of the installed ones: a socket and its service are valid only together.
func (p provider) validateUnits(ctx context.Context, batch []*resource.Change) (map[*resource.Change]error, error) {
	if err := p.available("systemd-analyze"); err != nil {
		return nil, err
	}
	verdicts := map[*resource.Change]error{}
	return verdicts, p.inScratch("/etc/systemd", func(scratch string) error {
		if err := p.copyUnits(scratch); err != nil {
			return err
		}
		for _, change := range batch {
			if file := change.Desired.(*manifest.File); file.Validator == "systemd-unit" {
				dir, unit := unitOf(file.Path)
				verdicts[change] = p.run(ctx, []string{"SYSTEMD_UNIT_PATH=" + scratch + dir + ":"}, "systemd-analyze", "verify", "--man=no", "--", unit)
			}
		}
		return nil
	})
}

func (p provider) copyUnits(scratch string) error {
	var files []*host.Staged
	for _, r := range p.Manifest.Resources {
		if file, is := r.Desired.(*manifest.File); is && file.Validator == "systemd-unit" && file.Content != nil {
			staged, err := p.Stage(scratch+file.Path, file.Content, host.Attrs{})
			if err != nil {
				return err
			}
			files = append(files, staged)
		}
	}
	return p.Host.Commit(files...)
}

// unitOf names the unit that a file defines or extends, and the directory of units that holds it.
func unitOf(file string) (dir, unit string) {
	if extended, dropIn := strings.CutSuffix(path.Dir(file), ".d"); dropIn {
		file = extended
	}
	return path.Dir(file), path.Base(file)
}
