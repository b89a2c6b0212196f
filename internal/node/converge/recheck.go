package converge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// recheckServices follows a step that changed some, since the init system may have stopped or started others
// with them. Those have one more turn. Whatever that upsets again cannot hold beside the rest.
func (p *pass) recheckServices(ctx context.Context, steps [][]int) {
	units := p.unitIndexes()
	upset, _ := p.upsetServices(ctx, steps, units)
	if upset == nil {
		return
	}
	p.repeat(ctx, units, upset)
	again, reasons := p.upsetServices(ctx, steps, units)
	others := make([]string, len(upset))
	for k, i := range upset {
		others[k] = p.nodes[i].Ref.String()
	}
	for k, i := range again {
		unit := &p.units[units[p.nodes[i].Ref.String()]]
		cause := fmt.Sprintf("it does not stay as declared beside %s: %s", strings.Join(others, ", "), reasons[k])
		if slices.Contains(upset, i) {
			cause = "it does not stay as declared: " + reasons[k]
		}
		unit.State, unit.Reason, p.reached[i] = protocol.UnitFailed, join(unit.Reason, cause), true
	}
}

// upsetServices lists those that had converged and now differ, each with how.
func (p *pass) upsetServices(ctx context.Context, steps [][]int, units map[string]int) (upset []int, reasons []string) {
	provider, err := p.provider(ctx, manifest.TypeService)
	for _, step := range steps {
		if err != nil || ctx.Err() != nil || p.nodes[step[0]].Ref.Type != manifest.TypeService {
			continue
		}
		for _, i := range step {
			if p.units[units[p.nodes[i].Ref.String()]].State != protocol.UnitConverged {
				continue
			}
			if now, err := provider.Look(ctx, resource.Request{Resource: p.nodes[i].Resource, Verify: true}); err == nil && needsWork(now) {
				upset, reasons = append(upset, i), append(reasons, now.Reason)
			}
		}
	}
	return upset, reasons
}
