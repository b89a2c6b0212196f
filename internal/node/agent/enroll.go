package agent

import (
	"context"
	"errors"
	"fmt"

	"kedge/internal/client"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/inventory"
)

// Enrollment is a request to join a control plane.
type Enrollment struct {
	Server, Token, Hostname string
	// Replace allows giving up an identity that the machine already has.
	Replace bool
}

// Enroll gets the machine an identity and stores it. Of config it uses Root, StateDir and Dial.
// A running agent switches to the new identity by itself, and keeps its work.
func Enroll(ctx context.Context, config Config, enrollment Enrollment) (state.Enrollment, error) {
	machine, dir, err := openMachine(config)
	if err != nil {
		return state.Enrollment{}, err
	}
	defer machine.Close()
	store := state.In(dir)
	switch old, err := store.Credentials(); {
	// No other agent runs without an identity. It would go on following git, and refuse to start the next time.
	case errors.Is(err, state.ErrNotEnrolled) && store.Claimed():
		return state.Enrollment{}, errors.New("cannot enrol: an agent that follows git is running; stop it, and take git out of its settings")
	case enrollment.Replace, errors.Is(err, state.ErrNotEnrolled):
	case err != nil:
		return state.Enrollment{}, err
	default:
		return state.Enrollment{}, fmt.Errorf("this machine is already enrolled with %s as %s; --force replaces that identity", old.Server, old.Hostname)
	}
	// A token may be good only once, so find out first whether its result can be kept.
	if err := store.CheckWritable(); err != nil {
		return state.Enrollment{}, err
	}
	credentials, err := client.Enroll(ctx, enrollment.Server, enrollment.Token, enrollment.Hostname, config.Dial)
	if err != nil {
		return state.Enrollment{}, fmt.Errorf("cannot enrol: %w", err)
	}
	return state.EnrollmentOf(credentials), store.SaveCredentials(credentials)
}

// Reset erases the machine's identity, its secrets and the agent's work. What is on the machine becomes final, so that
// no later failure undoes it. It fails with state.ErrClaimed while an agent runs. Of config it uses Root and StateDir.
func Reset(config Config) error {
	a, err := newAgent(config)
	if err != nil {
		return err
	}
	defer a.machine.Close()
	release, err := a.store.Claim()
	if err != nil {
		return err
	}
	defer release()
	unlock, err := a.dir.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := a.store.Forget(); err != nil {
		return err
	}
	if undoer := a.undoer(); undoer != nil {
		err = errors.Join(undoer.Commit(engine.AgentJournal), undoer.Commit(engine.ApplyJournal))
	}
	return errors.Join(err, inventory.ForgetSecrets(a.machine, a.dir))
}
