package rollout

import (
	"cmp"
	"container/heap"
)

// nodeHeap is a priority queue from which any machine can be removed in logarithmic time.
type nodeHeap struct {
	nodes    []*node
	less     func(a, b *node) bool
	position func(*node) *int
}

func newTimers() nodeHeap {
	return nodeHeap{
		less:     func(a, b *node) bool { return a.due.Before(b.due) },
		position: func(n *node) *int { return &n.timerAt },
	}
}

func newQueue() nodeHeap {
	return nodeHeap{
		less:     func(a, b *node) bool { return a.ticket().compare(b.ticket()) < 0 },
		position: func(n *node) *int { return &n.queueAt },
	}
}

// ticket is a machine's place in the line for slots.
type ticket struct {
	rank int
	uuid string
}

func (n *node) ticket() ticket { return ticket{n.verdict.rank, n.UUID} }

func (t ticket) compare(other ticket) int {
	if t.rank != other.rank {
		return t.rank - other.rank
	}
	return cmp.Compare(t.uuid, other.uuid)
}

// first is nil when the heap is empty.
func (h *nodeHeap) first() *node {
	if len(h.nodes) == 0 {
		return nil
	}
	return h.nodes[0]
}

func (h *nodeHeap) remove(n *node) {
	if at := *h.position(n); at > 0 {
		heap.Remove(h, at-1)
	}
}

func (h *nodeHeap) Len() int           { return len(h.nodes) }
func (h *nodeHeap) Less(i, j int) bool { return h.less(h.nodes[i], h.nodes[j]) }

func (h *nodeHeap) Swap(i, j int) {
	h.nodes[i], h.nodes[j] = h.nodes[j], h.nodes[i]
	*h.position(h.nodes[i]), *h.position(h.nodes[j]) = i+1, j+1
}

func (h *nodeHeap) Push(x any) {
	n := x.(*node)
	h.nodes = append(h.nodes, n)
	*h.position(n) = len(h.nodes)
}

func (h *nodeHeap) Pop() any {
	last := len(h.nodes) - 1
	n := h.nodes[last]
	h.nodes[last], h.nodes = nil, h.nodes[:last]
	*h.position(n) = 0
	return n
}
