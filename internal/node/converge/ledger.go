package converge

import (
	"cmp"
	"fmt"
	"maps"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

const ledgerFile = "native/ledger.json"

// ledger is what one pass must tell the next. A plan changes it only in memory.
type ledger struct {
	debts
	// Applied has the fingerprint at which each resource with `drift: report` last converged.
	Applied map[string]string `json:"applied"`
	// Sensitive has every path that has ever held a secret.
	Sensitive map[string]bool `json:"sensitive"`
	// Failed has the commands that are owed since they failed, each by its reference and digest.
	Failed map[string]bool `json:"failed,omitempty"`

	state *host.State
	// saved is the debts as they are on disk, and dirty says that anything else is not.
	saved debts
	dirty bool
}

// debts is what changes have left to be done. It outlives the resources that it names, since a
// release that was reverted may come back.
type debts struct {
	Owed map[string]resource.Trigger `json:"owed"`
	// ChangedInBoot is the boot in which a resource that requires a reboot last changed.
	ChangedInBoot string `json:"changed_in_boot"`
}

func (d debts) clone() debts { return debts{maps.Clone(d.Owed), d.ChangedInBoot} }

func readLedger(state *host.State) (*ledger, error) {
	l := &ledger{state: state, Applied: map[string]string{}, Sensitive: map[string]bool{}, Failed: map[string]bool{}}
	l.Owed = map[string]resource.Trigger{}
	_, err := state.Read(ledgerFile, l)
	l.saved = l.clone()
	return l, err
}

func (l *ledger) isSaved() bool {
	return !l.dirty && l.ChangedInBoot == l.saved.ChangedInBoot && maps.Equal(l.Owed, l.saved.Owed)
}

// remember holds on to what a pass could not save, for the next.
func (m *Machine) remember(l *ledger) {
	if m.unsaved = nil; !l.isSaved() {
		m.unsaved = l
	}
}

// takeUp adds the debts and the secrets of a ledger that was never saved. Another process may have saved one since.
func (l *ledger) takeUp(unsaved *ledger) {
	if unsaved == nil {
		return
	}
	for ref, trigger := range unsaved.Owed {
		l.Owed[ref] = max(l.Owed[ref], trigger)
	}
	for path := range unsaved.Sensitive {
		l.markSensitive(path)
	}
	l.ChangedInBoot = cmp.Or(unsaved.ChangedInBoot, l.ChangedInBoot)
}

// save writes only if there is news.
func (l *ledger) save() error {
	if l.isSaved() {
		return nil
	}
	if err := l.state.Write(ledgerFile, l); err != nil {
		return err
	}
	l.saved, l.dirty = l.clone(), false
	return nil
}

// owe records what a change of a node entails.
func (l *ledger) owe(p *Program, n *node) {
	for _, trigger := range n.triggers {
		for _, ref := range p.nodes[trigger.target].Refs() {
			l.Owed[ref.String()] = max(l.Owed[ref.String()], trigger.kind)
		}
	}
	if n.RebootRequired {
		l.ChangedInBoot = host.BootID()
	}
}

// settle records that a resource has converged.
func (l *ledger) settle(r *manifest.Resource) {
	if l.hasFailed(r) {
		delete(l.Failed, failureKey(r))
		l.dirty = true
	}
	if len(l.Owed) == 0 && len(l.Applied) == 0 && !r.ReportDrift {
		return
	}
	applied := ""
	if r.ReportDrift {
		applied = fingerprint(r)
	}
	for _, ref := range r.Refs() {
		delete(l.Owed, ref.String())
		l.setApplied(ref.String(), applied)
	}
}

func (l *ledger) setApplied(ref, applied string) {
	if l.Applied[ref] != applied {
		if l.Applied[ref], l.dirty = applied, true; applied == "" {
			delete(l.Applied, ref)
		}
	}
}

// share keeps what is known of a resource under each of its references. Which of them it goes by changes as
// the uses of modules that declare it come and go.
func (l *ledger) share(r *manifest.Resource) {
	owed, applied := resource.NoTrigger, ""
	for _, ref := range r.Refs() {
		owed = max(owed, l.Owed[ref.String()])
		if known := l.Applied[ref.String()]; known != "" && known == fingerprint(r) {
			applied = known
		}
	}
	for _, ref := range r.Refs() {
		if owed != resource.NoTrigger {
			l.Owed[ref.String()] = owed
		}
		if applied != "" {
			l.setApplied(ref.String(), applied)
		}
	}
}

// failureKey has the digest, so that a command which is changed is owed no more. The reference alone would
// also lose the debt whenever the machine goes back to an earlier version of the command.
func failureKey(r *manifest.Resource) string { return r.Ref.String() + " " + r.Digest }

func (l *ledger) hasFailed(r *manifest.Resource) bool {
	return len(l.Failed) > 0 && l.Failed[failureKey(r)]
}

func (l *ledger) fail(r *manifest.Resource) { l.Failed[failureKey(r)], l.dirty = true, true }

// forgive drops the debts of the failed commands that new work no longer has, or all of them if it is forced.
func (l *ledger) forgive(p *Program, options engine.Options) {
	if len(l.Failed) == 0 || !options.New && !options.Forced {
		return
	}
	owed := map[string]bool{}
	for i := range p.nodes {
		if r := p.nodes[i].Resource; !options.Forced && l.hasFailed(r) {
			owed[failureKey(r)] = true
		}
	}
	l.Failed, l.dirty = owed, l.dirty || len(owed) < len(l.Failed)
}

func (l *ledger) markSensitive(path string) {
	if !l.Sensitive[path] {
		l.Sensitive[path], l.dirty = true, true
	}
}

// fingerprint changes with the desired state. Unlike the digest, it does so when a file's secret is rotated.
func fingerprint(r *manifest.Resource) string {
	if content := r.Desired.Footprint().Content; content != nil {
		return fmt.Sprintf("%s %x", r.Digest, content.Sum)
	}
	return r.Digest
}
