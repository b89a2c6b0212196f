package trial

import (
	"fmt"
	"slices"
	"strings"

	"kedge/internal/protocol"
)

// Waiting is work that was not begun, since it changes paused resources. Were it to apply without them, it would
// pass its gates untried, and the end of the pause would bring the rest with no probation and no undo.
type Waiting struct {
	Work      protocol.WorkID   `json:"work"`
	Release   protocol.Artifact `json:"release"`
	Resources []string          `json:"resources"`
}

func (w Waiting) String() string {
	return fmt.Sprintf("new work of %s waits for the pause of %s to end", w.Release.Version, strings.Join(w.Resources, ", "))
}

// ResourceUnpaused means that the pause of one resource has ended.
type ResourceUnpaused struct{}

func (ResourceUnpaused) apply(t *transition) { t.Waiting = nil }

func (t *transition) waitFor(resources []string) {
	work := t.Trial.Work
	t.endAttempt()
	t.Waiting = &Waiting{Work: work.WorkID, Release: work.Artifact, Resources: resources}
	t.emit(Warn{"this work waits, since it changes a paused resource", work})
}

func (s State) trialWaits() bool { return s.Waiting != nil && s.Waiting.Work == s.Trial.Work.WorkID }

// forgetYankedWait ends a wait for work that will not be offered again.
func (t *transition) forgetYankedWait() {
	if t.Waiting != nil && slices.Contains(t.offer.Yanked, t.Waiting.Work.ReleaseUUID) {
		t.Waiting = nil
	}
}
