package trial

import (
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// Previous is the work from which the machine comes to work, or nil. It is the same for every attempt.
func (l Ledger) Previous(work *protocol.Work) *protocol.Work {
	switch {
	case !sameRelease(work, l.Current):
		return l.Current
	case l.Origin != nil:
		return l.Origin
	case l.Observing:
		return l.Current
	}
	return l.Good
}

// Pruning says what a trial or a preview of work takes away. Only another release prunes, or an operator.
func (l Ledger) Pruning(work *protocol.Work) engine.Pruning {
	switch previous := l.Previous(work); {
	case work.Prune && (l.Good == nil || !l.Good.Prune || work.Generation != l.Good.Generation):
		return engine.PruneLeftovers
	case previous != nil && !sameRelease(work, previous):
		return engine.PruneDropped
	}
	return engine.PruneNothing
}
