package converge

import (
	"path"

	"kedge/internal/node/host"
)

// clearStagedSecrets removes the copies of secrets that a killed pass left: a staged file, or a validator's
// scratch directory further up. Nothing else would if the file is never written again.
func (p *pass) clearStagedSecrets() {
	machine, seen := p.machine.host, map[string]bool{"/": true}
	remove := func(scratch string) {
		if info, _ := machine.Lstat(scratch); info.Exists() {
			_ = machine.RemoveAll(scratch) // the next pass tries again
		}
	}
	for name := range p.ledger.Sensitive {
		remove(host.RehearsalPath(name))
		for ; !seen[name]; name = path.Dir(name) {
			seen[name] = true
			remove(host.StagingPath(name))
		}
	}
}
