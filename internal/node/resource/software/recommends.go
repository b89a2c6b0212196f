package software

import (
	"context"
	"errors"
	"slices"
	"strconv"
)

// moveAll makes a transaction for each setting of recommends, which a manager takes only for all of its
// packages. Those that want the least go first, or another could bring them with more. Removals go with
// the last, unless an earlier one cannot do without them.
func (p *packages) moveAll(ctx context.Context, jobs []*job) {
	var groups [3][]*job
	var removals []*job
	for _, j := range jobs {
		switch recommends := j.want.Recommends; {
		case j.want.Absent:
			removals = append(removals, j)
		case recommends == nil:
			groups[2] = append(groups[2], j)
		case *recommends:
			groups[1] = append(groups[1], j)
		default:
			groups[0] = append(groups[0], j)
		}
	}
	filled := slices.DeleteFunc(groups[:], func(group []*job) bool { return group == nil })
	if len(filled) <= 1 {
		p.move(ctx, jobs)
		return
	}
	for i, group := range filled {
		if i == len(filled)-1 || removals == nil || !p.installsAlone(ctx, group) {
			p.move(ctx, p.pick(ctx, append(group, removals...), p.pending))
		}
	}
}

func (p *packages) installsAlone(ctx context.Context, jobs []*job) bool {
	if jobs = p.pick(ctx, jobs, p.pending); jobs == nil {
		return true
	}
	err := p.transact(ctx, jobs)
	return err == nil || errors.Is(err, errLookAgain) && p.installsAlone(ctx, jobs)
}

// recommendsOption is the manager's option for what these packages recommend, if they have a say in that.
func recommendsOption(install []*job, option string) []string {
	if len(install) == 0 || install[0].want.Recommends == nil {
		return nil
	}
	return []string{option + strconv.FormatBool(*install[0].want.Recommends)}
}
