package converge

import (
	"path"

	"kedge/internal/node/host"
)

// clearStagedSecrets removes the copies of secrets that a killed pass left: a staged file, or a validator's
// scratch directory further up. Nothing else would if the file is never written again.
func (p *pass) clearStagedSecrets() {
	machine, seen := p.machine.host, map[string]bool{"/": true}
	for name := range p.ledger.Sensitive {
		for ; !seen[name]; name = path.Dir(name) {
			seen[name] = true
			if info, _ := machine.Lstat(host.StagingPath(name)); info.Exists() {
				_ = machine.RemoveAll(host.StagingPath(name)) // the next pass tries again
			}
		}
	}
}
