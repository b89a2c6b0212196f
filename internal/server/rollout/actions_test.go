package rollout_test

import (
	"slices"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// action is something that can happen, to the given machine if it takes one.
type action struct {
	name   string
	weight int
	do     func(s *simulation, a *agent)
}

func online(do func(*simulation, *agent)) func(*simulation, *agent) {
	return func(s *simulation, a *agent) {
		if !a.offline {
			do(s, a)
		}
	}
}

var actions = []action{
	{"converge", 14, func(s *simulation, _ *agent) { s.converge() }},
	{"step", 14, func(s *simulation, a *agent) { s.step(a) }},
	{"poll", 8, online(func(s *simulation, a *agent) { s.poll(a) })},
	{"lose an answer", 2, online(func(s *simulation, a *agent) { s.ask(a) })},
	{"run", 5, func(s *simulation, a *agent) { s.run(a) }},
	{"report", 3, online(func(s *simulation, a *agent) { s.report(a) })},
	{"drift", 4, func(s *simulation, a *agent) { s.drift(a) }},
	{"flap", 3, func(s *simulation, a *agent) { s.flap(a) }},
	{"wait", 16, func(s *simulation, _ *agent) { s.wait(pick(s, waits...)) }},
	{"toggle offline", 4, func(_ *simulation, a *agent) { a.offline = !a.offline }},
	{"toggle sick", 2, func(_ *simulation, a *agent) { a.sick = !a.sick }},
	{"toggle observing", 1, func(_ *simulation, a *agent) { a.observing, a.todo = !a.observing, a.told != a.enforced }},
	{"toggle local pause", 1, func(_ *simulation, a *agent) { a.localPause = !a.localPause }},
	{"toggle pause", 2, func(s *simulation, a *agent) { s.pause(a.name, !a.paused) }},
	{"change values", 2, func(s *simulation, a *agent) { s.editValues(a.name, func(a *agent) { a.values = 1 - a.values }) }},
	{"toggle secret", 1, func(s *simulation, a *agent) {
		s.editValues(a.name, func(a *agent) { a.missingSecret = !a.missingSecret })
	}},
	{"rotate", 2, func(s *simulation, _ *agent) { s.rotateSecret() }},
	{"reapply", 2, (*simulation).reapply},
	{"join", 3, func(s *simulation, _ *agent) { s.joinAt(pick(s, s.envs...).Slug) }},
	{"leave", 1, func(s *simulation, a *agent) {
		if len(s.agents) > 1 {
			s.leave(a.name)
		}
	}},
	{"move", 2, func(s *simulation, a *agent) {
		s.move(a.name, pick(s, "", a.env, pick(s, s.envs...).Slug, pick(s, s.envs...).Slug), pick(s, s.rings...).Slug)
	}},
	{"ship", 6, func(s *simulation, _ *agent) { s.ship() }},
	{"build", 2, func(s *simulation, _ *agent) { s.build() }},
	{"post again", 3, func(s *simulation, _ *agent) { s.post(pick(s, s.current, pick(s, s.releases...).UUID)) }},
	{"yank", 2, func(s *simulation, _ *agent) { s.yank(pick(s, s.current, pick(s, s.releases...).UUID)) }},
	{"halt or cancel", 2, func(s *simulation, _ *agent) {
		if pick(s, s.fleet.Halt, s.fleet.Cancel)(s.rollouts[s.current].UUID, "", s.now) == nil {
			s.commit()
		}
	}},
	{"approve", 6, func(s *simulation, _ *agent) { s.approve() }},
	{"set the policy", 2, func(s *simulation, _ *agent) {
		s.setPolicy(rollout.Policy{AutoDeploy: s.chance(70), TrackTags: s.chance(50), PinnedRelease: pick(s, "", "", "", pick(s, s.releases...).UUID)})
	}},
	{"edit a ring", 3, func(s *simulation, _ *agent) { s.editRing(pick(s, ringSlugs...), s.randomRing) }},
	{"edit an environment", 2, func(s *simulation, _ *agent) { s.editEnv(pick(s, s.envs...).Slug, s.randomEnv) }},
	{"reorder or add an environment", 1, func(s *simulation, _ *agent) {
		s.editEnv(pick(s, envSlugs...), func(env *protocol.Environment) { env.PromotionOrder = pick(s, 5, 10, 20, 40) })
	}},
	{"delete an environment", 1, func(s *simulation, _ *agent) {
		if len(s.envs) > 1 && s.chance(40) {
			s.removeEnv(pick(s, s.envs...).Slug)
		}
	}},
	{"pause a ring or environment", 2, func(s *simulation, _ *agent) {
		if s.chance(50) {
			s.editRing(pick(s, s.rings...).Slug, func(ring *protocol.Ring) { ring.ConfigPaused = s.chance(50) })
		} else {
			s.editEnv(pick(s, s.envs...).Slug, func(env *protocol.Environment) { env.ConfigPaused = s.chance(50) })
		}
	}},
	{"restart", 2, func(s *simulation, _ *agent) { s.restart(pick(s, 0, pick(s, waits...))) }},
	{"reload", 1, func(s *simulation, _ *agent) { s.checkReload() }},
	{"fail over", 2, func(s *simulation, _ *agent) { s.failOver() }},
	{"come to rest", 1, func(s *simulation, _ *agent) { s.checkStall() }},
}

// deck has each action as often as its weight.
var deck = sync.OnceValue(func() (deck []*action) {
	for i := range actions {
		deck = append(deck, slices.Repeat([]*action{&actions[i]}, actions[i].weight)...)
	}
	return deck
})

func (s *simulation) act() {
	action, a := pick(s, deck()...), pick(s, s.agents...)
	s.note(action.name, a.name)
	action.do(s, a)
}

func (s *simulation) reapply(a *agent) {
	inScope := func(other *agent) bool { return other == a }
	switch scope := s.random.IntN(3); {
	case scope == 0 && a.env != "":
		s.fleet.ReapplyEnvironment(a.env)
		inScope = func(other *agent) bool { return other.env == a.env }
	case scope == 1:
		s.fleet.ReapplyRing(a.ring)
		inScope = func(other *agent) bool { return other.ring == a.ring }
	default:
		s.fleet.ReapplyMachine(a.name)
	}
	for _, other := range s.agents {
		if inScope(other) {
			s.ledgerOf(other).retry = true
		}
	}
	s.commit()
}
