package manifest

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"kedge/internal/schema"
)

// Policy is what a fleet says about trying and pruning its resources.
type Policy struct {
	// Fleet is the name of the Fleet.
	Fleet string
	// Probation is how long the services that new work started must stay up.
	Probation time.Duration
	// Prune is the Fleet's setting, or nil. LayerPrune has that of each Layer which has one, by name.
	Prune      *bool
	LayerPrune map[string]bool
	MaxPrune   Limit
}

// DefaultPolicy is that of a Fleet which sets nothing.
var DefaultPolicy = Policy{Probation: 10 * time.Second, MaxPrune: Limit{Number: 50, Percent: true}}

// maxProbation leaves room for the pass within the agent's usual time limit.
const maxProbation = 30 * time.Minute

// ReadProbation reads a time, which may be zero.
func ReadProbation(text string) (time.Duration, error) {
	if zero, err := time.ParseDuration(text); err == nil && zero == 0 {
		return 0, nil
	}
	value, err := schema.Duration.Read(text)
	probation, _ := value.(time.Duration)
	if err != nil || probation > maxProbation {
		return 0, schema.MustBe("0, or a time such as 10s, up to 30m", text)
	}
	return probation, nil
}

// Limit is a number of resources, or a share of them.
type Limit struct {
	Number  int
	Percent bool
}

// ReadLimit reads a limit such as 50% or 200.
func ReadLimit(text string) (Limit, error) {
	digits, percent := strings.CutSuffix(text, "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	if err != nil || number < 0 || percent && number > 100 {
		return Limit{}, schema.MustBe("a share such as 50%, or a number of resources", text)
	}
	return Limit{Number: number, Percent: percent}, nil
}

// Allows reports whether some of all the resources are within the limit.
func (l Limit) Allows(some, all int) bool {
	if l.Percent {
		return some*100 <= all*l.Number
	}
	return some <= l.Number
}

func (l Limit) String() string {
	if l.Percent {
		return strconv.Itoa(l.Number) + "%"
	}
	return strconv.Itoa(l.Number)
}

// Pruning is what a resource and its layer said about pruning it. Machines store it.
type Pruning struct {
	Own *bool `json:"own,omitempty"`
	// OfUse is the setting of the nearest use of a module around it that has one.
	OfUse *bool `json:"of_use,omitempty"`
	// Layer is the highest of the resource's layers that has a setting, or else the highest.
	Layer   string `json:"layer,omitempty"`
	OfLayer *bool  `json:"of_layer,omitempty"`
}

// Prunes returns the narrowest setting for a resource, each as it was last declared, or nil if there is none.
func (p Policy) Prunes(of Pruning) *bool {
	if setting, declared := p.LayerPrune[of.Layer]; declared {
		of.OfLayer = &setting
	}
	return cmp.Or(of.Own, of.OfUse, of.OfLayer, p.Prune)
}
