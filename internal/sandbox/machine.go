package sandbox

import (
	"context"
	"os"
	"path/filepath"

	"kedge/internal/client"
	"kedge/internal/node/agent"
	"kedge/internal/protocol"
)

// Machine is a real agent on a root of its own.
type Machine struct {
	UUID, Hostname string
	Config         agent.Config
	running        *process
}

// EnrollmentToken makes a token for machines to join with.
func (s *Sandbox) EnrollmentToken(ctx context.Context, request protocol.EnrollmentRequest) (string, error) {
	token, err := client.Post[protocol.EnrollmentToken](ctx, s.API, protocol.PathEnrollmentTokens, request)
	return token.Token, err
}

// AddMachine enrols a machine and starts its agent. It fills in the root and the state directory of config.
func (s *Sandbox) AddMachine(ctx context.Context, hostname string, placement protocol.EnrollmentRequest, config agent.Config) (*Machine, error) {
	config.Root, config.StateDir = filepath.Join(s.Dir, "machines", hostname), filepath.Join(s.Dir, "state", hostname)
	if err := os.MkdirAll(config.Root, 0o755); err != nil {
		return nil, err
	}
	token, err := s.EnrollmentToken(ctx, placement)
	if err != nil {
		return nil, err
	}
	identity, err := agent.Enroll(ctx, config, agent.Enrollment{Server: s.Server.URL, Token: token, Hostname: hostname})
	if err != nil {
		return nil, err
	}
	machine := &Machine{UUID: identity.MachineUUID, Hostname: hostname, Config: config}
	machine.Start()
	s.machines = append(s.machines, machine)
	return machine, nil
}

// Start starts the agent after Stop.
func (m *Machine) Start() {
	m.running = spawn(func(ctx context.Context) error { return agent.Run(ctx, m.Config) })
}

// Stop stops the agent and waits for it.
func (m *Machine) Stop() error { return m.running.stop() }

// Path is where a path of the machine really is.
func (m *Machine) Path(path string) string { return filepath.Join(m.Config.Root, path) }
