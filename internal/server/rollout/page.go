package rollout

import (
	"cmp"
	"math/bits"
	"slices"

	"kedge/internal/protocol"
)

// row is a machine that matches a query. It has its own copy of the hostname, which makes sorting cheaper.
type row struct {
	hostname string
	*node
}

func compareRows(a, b row) int {
	if order := cmp.Compare(a.hostname, b.hostname); order != 0 {
		return order
	}
	return cmp.Compare(a.UUID, b.UUID)
}

func (s *survey) page() []protocol.RolloutMachine {
	rows := sortedRange(s.rows, s.query.Offset, s.query.Limit, compareRows)
	page := make([]protocol.RolloutMachine, len(rows))
	queued := map[*cell][]placeholder{}
	for i, r := range rows {
		seen := s.cells[r.cell]
		v := seen.terms.judge(r.node, &seen.admission)
		page[i] = protocol.RolloutMachine{
			UUID: r.UUID, Hostname: r.Hostname, Environment: r.Environment, Ring: r.Ring, Bucket: r.bucket(s.rollout.ReleaseUUID),
			Eligible: v.eligible, State: v.state, HoldsSlot: v.holds, HostState: r.hostState(), Silent: v.silent,
			InHaltedRing: v.spared, Latched: v.latched && v.failing == s.rollout.ReleaseUUID,
		}
		if v.err != nil {
			page[i].Error = v.err.Error()
		}
		if v.state == protocol.MachineQueued {
			page[i].QueuePosition = new(int)
			queued[r.cell] = append(queued[r.cell], placeholder{ticket{v.rank, r.UUID}, page[i].QueuePosition})
		}
	}
	for c, wanted := range queued {
		findPositions(s.cells[c].line, wanted)
	}
	return page
}

// placeholder asks for the position of a ticket in its line.
type placeholder struct {
	ticket
	position *int
}

// findPositions counts the tickets up to each of a few, without sorting a long line.
func findPositions(line []ticket, wanted []placeholder) {
	slices.SortFunc(wanted, func(a, b placeholder) int { return a.compare(b.ticket) })
	between := make([]int, len(wanted)+1)
	for _, t := range line {
		next, _ := slices.BinarySearchFunc(wanted, t, placeholder.compare)
		between[next]++
	}
	position := 0
	for i, w := range wanted {
		position += between[i]
		*w.position = position
	}
}

// sortedRange returns what a full sort would put at offset and the limit-1 places after it, in linear time
// for a short range. It reorders items.
func sortedRange[T any](items []T, offset, limit int, compare func(a, b T) int) []T {
	from := min(offset, len(items))
	to := from + min(limit, len(items)-from)
	if from == to {
		return nil
	}
	splitAt(items, from, compare)
	splitAt(items[from:], to-from, compare)
	slices.SortFunc(items[from:to], compare)
	return items[from:to]
}

// splitAt moves the lowest k items to the front, by quickselect.
func splitAt[T any](items []T, k int, compare func(a, b T) int) {
	for tries := 4 * bits.Len(uint(len(items))); k > 0 && k < len(items); tries-- {
		if tries == 0 { // the order keeps defeating the choice of pivot
			slices.SortFunc(items, compare)
			return
		}
		last, lower := len(items)-1, 0
		items[last/2], items[last] = items[last], items[last/2]
		for i := range items {
			if i == last || compare(items[i], items[last]) < 0 {
				items[i], items[lower] = items[lower], items[i]
				lower++
			}
		}
		// The pivot is now at lower-1, between all that is less and all that is not.
		if k < lower {
			items = items[:lower-1]
		} else {
			items, k = items[lower:], k-lower
		}
	}
}
