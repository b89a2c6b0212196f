package converge

import (
	"slices"

	"kedge/internal/manifest"
)

// selection is what is left of a pass over only some resources. Its cost does not depend on the others.
type selection struct {
	pending []int
	// asked holds every node that was ever pending: true if it was asked for or triggered, and
	// false if it only contains one that was.
	asked map[int]bool
}

func (p *Program) selection(refs []string) *selection {
	s := &selection{asked: map[int]bool{}}
	for _, text := range refs {
		if i, ok := p.find(text); ok {
			s.add(p, i)
		}
	}
	return s
}

func (p *Program) find(text string) (int, bool) {
	ref, err := manifest.ParseRef(text)
	i, ok := p.index[ref]
	return i, ok && err == nil
}

// add brings in a node's containers too. A file must not come back in a directory that has the
// wrong mode, or where a file system should be mounted.
func (s *selection) add(p *Program, i int) {
	for asked := true; i >= 0; i, asked = p.nodes[i].container, false {
		before, known := s.asked[i]
		if s.asked[i] = before || asked; known {
			return
		}
		s.pending = append(s.pending, i)
	}
}

// next takes the pending nodes of the earliest step.
func (s *selection) next(p *Program) (step []int) {
	if len(s.pending) == 0 {
		return nil
	}
	earliest := len(p.steps)
	for _, i := range s.pending {
		earliest = min(earliest, p.nodes[i].step)
	}
	s.pending = slices.DeleteFunc(s.pending, func(i int) bool {
		if p.nodes[i].step == earliest {
			step = append(step, i)
		}
		return p.nodes[i].step == earliest
	})
	slices.Sort(step)
	return step
}
