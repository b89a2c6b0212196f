package rollout

import (
	"maps"
	"slices"
)

// Books is all that Advance keeps for itself, in a form that two Fleets can be compared by.
type Books struct {
	Cells    map[placement]CellBooks
	Verdicts map[string]verdict
	Timers   map[string]int64
	Due      int64
	// Altered and Behind are by change.
	Altered map[int64]map[placement]*changeTally
	Behind  map[int64]int
}

// CellBooks is one cell's part of Books.
type CellBooks struct {
	Tally                             tally
	Failing, Latched                  map[string]int
	Queue, SilentQueue, SilentHolders []string
}

// Books copies the books out.
func (f *Fleet) Books() Books {
	books := Books{
		Cells: map[placement]CellBooks{}, Verdicts: map[string]verdict{}, Timers: map[string]int64{},
		Due: f.books.due.Unix(), Altered: map[int64]map[placement]*changeTally{}, Behind: map[int64]int{},
	}
	for _, c := range f.staged.live {
		books.Altered[c.Number], books.Behind[c.Number] = c.cells, c.behind
	}
	names := func(nodes []*node) (names []string) {
		for _, n := range nodes {
			names = append(names, n.UUID)
		}
		slices.Sort(names)
		return names
	}
	for at, c := range f.cells {
		books.Cells[at] = CellBooks{
			Tally: c.tally, Failing: c.failing, Latched: c.latched, Queue: names(c.queue.nodes), SilentQueue: names(c.silentQueue.nodes),
			SilentHolders: names(slices.Collect(maps.Keys(c.silentHolders))),
		}
	}
	for uuid, n := range f.machines {
		books.Verdicts[uuid] = n.verdict
	}
	for _, n := range f.books.timers.nodes {
		books.Timers[n.UUID] = n.due.Unix()
	}
	return books
}
