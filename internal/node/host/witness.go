package host

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

// Witness hears of each change to a path before it is made. An error stops the change.
// Its paths have no link before their last element. It must be safe for concurrent use.
type Witness interface {
	// Replacing announces that these entries may be made, replaced or removed.
	Replacing(names ...string) error
	// Adjusting announces a change of metadata alone.
	Adjusting(name string) error
	// Staging announces scratch entries in a directory, which a kill may leave behind.
	Staging(dir string) error
}

// Witnessed returns a view of the host that tells w of its changes. With nil, it tells nobody.
func (h *Host) Witnessed(w Witness) *Host { return &Host{tree: h.tree, witness: w} }

// Expect announces entries that are about to be made, replaced or removed, as by another program.
// A witness has to sync for each announcement, so one for many paths spares their changes that.
func (h *Host) Expect(names ...string) error {
	if h.witness == nil {
		return nil
	}
	return h.witness.Replacing(h.literals(names)...)
}

// ExpectBelow is Expect for paths relative to dir, some of whose parents are links that will be replaced.
func (h *Host) ExpectBelow(dir string, names []string) error {
	if h.witness == nil || len(names) == 0 {
		return nil
	}
	dir, err := h.Resolve(dir)
	if err != nil {
		return err
	}
	whole := make([]string, len(names))
	for i, name := range names {
		whole[i] = path.Join(dir, name)
	}
	return h.witness.Replacing(whole...)
}

func (h *Host) expectTree(name string) error {
	if h.witness == nil || isScratch(name) {
		return nil
	}
	var names []string
	if err := h.Walk(name, func(entry string, _ Info) error {
		names = append(names, entry)
		return nil
	}); err != nil {
		return err
	}
	return h.Expect(names...)
}

func (h *Host) expectAdjustment(name string) error {
	if h.witness != nil {
		for _, literal := range h.literals([]string{name}) {
			return h.witness.Adjusting(literal)
		}
	}
	return nil
}

func (h *Host) expectScratch(dir string) error {
	if h.witness == nil || isScratch(dir) {
		return nil
	}
	return h.witness.Staging(dir)
}

// literals follows the links in the parents of names. It leaves out scratch, and the names that lead
// nowhere, whose change will fail for the same reason.
func (h *Host) literals(names []string) []string {
	literals, parents := make([]string, 0, len(names)), map[string]string{}
	for _, name := range names {
		parent, base := split(name)
		resolved, known := parents[parent]
		if !known {
			resolved, _ = h.Resolve(parent)
			parents[parent] = resolved
		}
		if resolved != "" && !isScratch(name) {
			literals = append(literals, path.Join(resolved, base))
		}
	}
	return literals
}

var scratchName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|/)\.kedge-[0-9a-f]{16}~(/|$)`) })

// isScratch reports whether name is, or lies below, a StagingPath.
func isScratch(name string) bool {
	return strings.Contains(name, ".kedge-") && scratchName().MatchString(name)
}

// ClearScratch removes what a killed pass had staged in a directory.
func (h *Host) ClearScratch(dir string) error {
	names, _ := h.List(dir) // it may be something else by now
	for _, name := range names {
		if isScratch(name) {
			if err := h.RemoveAll(path.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
