package rollout_test

import (
	"fmt"
	"testing"
	"time"
)

// pruneWeb has the ring web reapply and prune.
func (w *world) pruneWeb() {
	for _, m := range w.fleet.ReapplyRing("web") {
		w.fleet.Prune(m.UUID)
	}
	w.commit()
}

// wantPruning has each machine poll, and checks which are told to prune.
func (w *world) wantPruning(want string) {
	w.tb.Helper()
	w.each("told to prune", want, func(a *agent) string { return fmt.Sprint(w.ask(a).Prune) })
}

func TestARequestToPruneWaitsForItsMachinesAndReachesNoOther(t *testing.T) {
	w := fleetOf(t, "prod-web-1 prod-web-2 prod-db-1 prod-db-2")
	w.deploy("v1")
	w.pruneWeb()
	w.move("prod-db-1", "prod", "web")
	w.move("prod-web-2", "prod", "db")
	w.add("prod-web-3")
	w.restart(time.Hour)
	w.wantPruning("true false false false false")

	// The answers are lost, and the values change and change back.
	for _, values := range []int{1, 0} {
		w.editValues("prod-web-1", func(a *agent) { a.values = values })
		w.wantPruning("true false false false false")
	}
}

func TestARequestToPruneIsUsedOnce(t *testing.T) {
	for name, later := range map[string]func(*world){
		"nothing":   func(*world) {},
		"values":    (*world).rotateSecret,
		"a release": func(w *world) { w.start("v2") },
		"a reapply": func(w *world) { w.fleet.ReapplyRing("web"); w.commit() },
	} {
		t.Run(name, func(t *testing.T) {
			w := fleetOf(t, "prod-web-1")
			w.deploy("v1")
			w.pruneWeb()
			w.wantPruning("true")
			w.converge()
			later(w)
			w.wantPruning("false")
		})
	}
}

func TestValuesThatChangeWhileAMachinePrunesDoNotPruneAgain(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	a := w.agents[0]
	w.deploy("v1")
	w.pruneWeb()
	w.poll(a)
	w.run(a)
	w.rotateSecret()
	w.ask(a)
	w.report(a)
	w.wantPruning("false")
}

func TestPruningThatFailedIsRetriedButDoesNotPassToOtherWork(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.deploy("v1")
	w.agents[0].sick = true
	w.pruneWeb()
	w.converge()
	w.wantPruning("true")
	w.rotateSecret()
	w.wantPruning("false")
}
