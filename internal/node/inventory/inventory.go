// Package inventory remembers what each resource created and what it took over, so that it can be pruned.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	summaryFile  = "native/inventory/summary.json"
	holdingsFile = "native/inventory/holdings.json"
	// A pass adds a file here before each change that needs one, and folds them into holdingsFile at its end.
	additionsDir = "native/inventory/additions"
	originalsDir = "native/inventory/originals"
)

// Summary is the little that a pass needs while the manifest stays the same.
type Summary struct {
	// Settled identifies the manifest whose resources are all recorded, with nothing left to prune.
	Settled string `json:"settled,omitempty"`
	// Data identifies the labels, values and facts that the last manifest was made with.
	Data string `json:"data,omitempty"`
	// Declared has the digest of each of its Execs and Checks.
	Declared  map[string]string `json:"declared,omitempty"`
	Leftovers []*Holding        `json:"leftovers,omitempty"`
}

// ReadSummary returns an empty one on a new machine.
func ReadSummary(state *host.State) (summary Summary, err error) {
	_, err = state.Read(summaryFile, &summary)
	// A pass that was killed has recorded things that the summary knows nothing of.
	if _, missing := os.Lstat(state.Path(additionFile(0))); missing == nil {
		summary.Settled = ""
	}
	return summary, err
}

// Inventory is all the records of one machine.
type Inventory struct {
	Holdings map[manifest.Target]*Holding
	// Made has the directories and files that were made only to hold something else.
	Made map[string]bool

	machine *host.Host
	state   *host.State
	// added is what has yet to reach the disk, and originals maps the sum of each such content to where it is.
	added     records
	originals map[string]string
	additions int
	// changed means that holdingsFile is out of date, and missing that there is none.
	changed, missing bool
}

type records struct {
	Holdings []*Holding `json:"holdings,omitempty"`
	Made     []string   `json:"made,omitempty"`
}

// Load changes nothing.
func Load(machine *host.Host, state *host.State) (*Inventory, error) {
	inv := &Inventory{
		Holdings: map[manifest.Target]*Holding{}, Made: map[string]bool{},
		machine: machine, state: state, originals: map[string]string{},
	}
	found, err := inv.read(holdingsFile)
	if inv.missing = !found; inv.missing && err == nil {
		inv.inherit()
	}
	for err == nil {
		if found, err = inv.read(additionFile(inv.additions)); !found {
			break
		}
		inv.additions, inv.changed = inv.additions+1, true
	}
	return inv, err
}

func additionFile(n int) string { return fmt.Sprintf("%s/%d.json", additionsDir, n) }

func (inv *Inventory) read(name string) (found bool, err error) {
	var r records
	found, err = inv.state.Read(name, &r)
	for _, h := range r.Holdings {
		inv.Holdings[h.Target] = h
	}
	for _, made := range r.Made {
		inv.Made[made] = true
	}
	return found, err
}

// Establish stores the inventory of a machine that has none, so that it is not inherited a second time.
// No undo takes that back.
func (inv *Inventory) Establish() error {
	if !inv.missing {
		return nil
	}
	inv.missing = false
	return inv.state.Write(holdingsFile, inv.all())
}

// WriteTo sends all later writes through a view of the state, such as a witnessed one.
func (inv *Inventory) WriteTo(state *host.State) { inv.state = state }

func (inv *Inventory) all() records {
	return records{slices.SortedFunc(maps.Values(inv.Holdings), Compare), slices.Sorted(maps.Keys(inv.Made))}
}

// Put adds a holding, or notes that it has changed.
func (inv *Inventory) Put(h *Holding) {
	inv.Holdings[h.Target], inv.added.Holdings, inv.changed = h, append(inv.added.Holdings, h), true
}

// Forget drops a holding.
func (inv *Inventory) Forget(h *Holding) {
	if inv.Holdings[h.Target] == h {
		delete(inv.Holdings, h.Target)
		inv.changed = true
	}
}

// SetMade adds a path to Made, or drops it.
func (inv *Inventory) SetMade(name string, made bool) {
	switch {
	case inv.Made[name] == made:
		return
	case made:
		inv.Made[name], inv.added.Made = true, append(inv.added.Made, name)
	default:
		delete(inv.Made, name)
	}
	inv.changed = true
}

// KeepOriginal has the next Flush copy the file at name, whose hash is sum.
func (inv *Inventory) KeepOriginal(name, sum string) { inv.originals[sum] = name }

// Original opens content that KeepOriginal has copied.
func (inv *Inventory) Original(sum string) (*os.File, error) {
	return os.Open(inv.state.Path(originalsDir, sum))
}

// Flush makes what was added durable. It comes before each change, while the originals are still there.
func (inv *Inventory) Flush() error {
	if len(inv.added.Holdings)+len(inv.added.Made) == 0 {
		return nil
	}
	if err := inv.copyOriginals(); err != nil {
		return err
	}
	inv.added.Holdings = slices.DeleteFunc(inv.added.Holdings, func(h *Holding) bool { return inv.Holdings[h.Target] != h })
	if err := inv.state.Write(additionFile(inv.additions), inv.added); err != nil {
		return err
	}
	inv.added, inv.additions = records{}, inv.additions+1
	return nil
}

func (inv *Inventory) copyOriginals() error {
	if len(inv.originals) == 0 {
		return nil
	}
	if err := inv.state.Create(); err != nil {
		return err
	}
	return inv.state.Within(func(files *host.Host) (err error) {
		var staged []*host.Staged
		for sum, name := range inv.originals {
			var file *host.Staged
			if file, err = inv.stageOriginal(files, name, path.Join(originalsDir, sum)); err != nil {
				for _, file := range staged {
					file.Discard()
				}
				return err
			}
			staged = append(staged, file)
		}
		if err = files.Commit(staged...); err == nil {
			clear(inv.originals)
		}
		return err
	})
}

func (inv *Inventory) stageOriginal(files *host.Host, name, as string) (*host.Staged, error) {
	original, err := inv.machine.OpenFile(name)
	if err != nil {
		return nil, err
	}
	defer original.Close()
	return files.Stage(as, original, host.Attrs{NewMode: 0o600})
}

// Changed reports whether Save has holdings to write.
func (inv *Inventory) Changed() bool { return inv.changed }

// Save stores all, and then the summary.
func (inv *Inventory) Save(summary Summary) error {
	if !inv.changed {
		return inv.state.Write(summaryFile, summary)
	}
	if err := inv.copyOriginals(); err != nil {
		return err
	}
	if err := inv.state.Write(holdingsFile, inv.all()); err != nil {
		return err
	}
	if err := inv.state.Write(summaryFile, summary); err != nil {
		return err
	}
	// An addition that outlives the rest only repeats what was once true.
	return errors.Join(inv.state.Remove(additionsDir), inv.dropOriginals())
}

// ForgetSecrets drops the holdings whose declarations may hold a secret. The next pass takes their targets as it finds them.
func ForgetSecrets(machine *host.Host, state *host.State) error {
	inv, err := Load(machine, state)
	if err != nil {
		return err
	}
	secret := func(h *Holding) bool { return h != nil && h.Sensitive && h.Desired != nil }
	var forgotten []*Holding
	for _, h := range inv.Holdings {
		if secret(h) || h.PartOf != nil && secret(inv.Holdings[*h.PartOf]) {
			forgotten = append(forgotten, h)
		}
	}
	if forgotten == nil {
		return nil
	}
	for _, h := range forgotten {
		inv.Forget(h)
	}
	summary, err := ReadSummary(state)
	if err != nil {
		return err
	}
	summary.Settled, summary.Leftovers = "", slices.DeleteFunc(summary.Leftovers, secret)
	return inv.Save(summary)
}

// dropOriginals removes the content that no holding names.
func (inv *Inventory) dropOriginals() error {
	return inv.state.Within(func(files *host.Host) error {
		sums, err := files.List(originalsDir)
		if len(sums) == 0 {
			return err
		}
		needed := map[string]bool{}
		for _, h := range inv.Holdings {
			needed[h.Found.Sum] = true
		}
		var names []string
		for _, sum := range sums {
			if !needed[sum] {
				names = append(names, path.Join(originalsDir, sum))
			}
		}
		err = files.Expect(names...)
		for _, name := range names {
			err = cmp.Or(err, files.Remove(name))
		}
		return err
	})
}
