package api

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/server/limit"
)

// A machine that is woken with news has a turn in which to pull and report, which ends when it waits again.
const (
	wakeTurnsPerCore = 375
	wakeTurn         = 750 * time.Millisecond
)

// polls serves long polls.
type polls struct {
	plane   *control.Plane
	parking *Parking
	log     *slog.Logger
	turns   *limit.Turns
	// woken maps each control.Agent that has had a turn since it last waited to the func() that ends it.
	woken sync.Map
}

func newPolls(plane *control.Plane, parking *Parking, log *slog.Logger) *polls {
	return &polls{plane: plane, parking: parking, log: log, turns: limit.NewTurns(wakeTurnsPerCore*runtime.GOMAXPROCS(0), wakeTurn)}
}

func (p *polls) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	ctx := request.Context()
	agent, wait, err := p.begin(w, request)
	var assignment *protocol.Assignment
	if err == nil {
		assignment, err = wait.Check(ctx)
	}
	if assignment == nil && err == nil {
		if endTurn, had := p.woken.LoadAndDelete(agent); had {
			endTurn.(func())()
		}
		err = p.parking.park(w, request, func(ctx context.Context, w http.ResponseWriter) {
			assignment, err := p.await(ctx, agent, wait)
			p.answer(ctx, w, assignment, err)
		})
		if err == nil {
			return
		}
	}
	p.answer(ctx, w, assignment, err)
}

func (p *polls) begin(w http.ResponseWriter, request *http.Request) (control.Agent, *control.Wait, error) {
	agent, poll, err := fromMachine[protocol.Poll](p.plane, w, request, maxAgentBodyBytes)
	if err != nil {
		return agent, nil, err
	}
	wait, err := agent.BeginPoll(request.Context(), poll)
	return agent, wait, err
}

func (p *polls) await(ctx context.Context, agent control.Agent, wait *control.Wait) (*protocol.Assignment, error) {
	for {
		if woken, err := wait.Sleep(ctx); !woken {
			return nil, err
		}
		endTurn, err := p.turns.Take(ctx)
		if err != nil {
			continue // Sleep knows what a hang-up means
		}
		assignment, err := wait.Check(ctx)
		if assignment != nil {
			p.woken.Store(agent, endTurn)
			return assignment, err
		}
		if endTurn(); err != nil {
			return nil, err
		}
	}
}

func (p *polls) answer(ctx context.Context, w http.ResponseWriter, assignment *protocol.Assignment, err error) {
	var body any
	if assignment != nil {
		body = assignment
	}
	answerAgent(ctx, w, p.log, body, err)
}
