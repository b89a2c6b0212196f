package server_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

type (
	fleet = sandboxtest.Fleet
	body  = sandboxtest.JSON
)

func machinePath(key string) string { return client.Item(protocol.PathMachines, key) }
func rolloutPath(key string) string { return client.Item(protocol.PathRollouts, key) }
func releasePath(key string) string { return client.Item(protocol.PathReleases, key) }
func ringPath(key string) string    { return client.Item(protocol.PathRings, key) }
func envPath(key string) string     { return client.Item(protocol.PathEnvironments, key) }

func post(f *fleet, path string, with any) {
	f.T.Helper()
	sandboxtest.Post[any](f, path, with)
}

func machine(f *fleet, key string) protocol.Machine {
	f.T.Helper()
	return sandboxtest.Get[protocol.Machine](f, machinePath(key))
}

func results(f *fleet, key string) []protocol.ApplyResult {
	f.T.Helper()
	return sandboxtest.Get[[]protocol.ApplyResult](f, machinePath(key)+"/apply-results")
}

func events(f *fleet, filters string) []protocol.Event {
	f.T.Helper()
	return sandboxtest.Get[[]protocol.Event](f, protocol.PathEvents+"?"+filters)
}

// states maps each hostname to its state in the rollout of a version.
func states(f *fleet, version string) map[string]protocol.MachineState {
	f.T.Helper()
	byHostname := map[string]protocol.MachineState{}
	for _, row := range f.Status(version).Machines {
		byHostname[row.Hostname] = row.State
	}
	return byHostname
}

func awaitState(f *fleet, version, hostname string, state protocol.MachineState) {
	f.T.Helper()
	f.Await(hostname+" to be "+string(state), func() bool { return states(f, version)[hostname] == state })
}

func changePath(number any) string { return client.Item(protocol.PathChanges, fmt.Sprint(number)) }

func latestChange(f *fleet) protocol.Change {
	f.T.Helper()
	return sandboxtest.Get[protocol.Change](f, changePath(protocol.LatestChange))
}

func awaitChange(f *fleet, status protocol.ChangeState) {
	f.T.Helper()
	f.Await("the latest change to be "+string(status), func() bool { return latestChange(f).Status == status })
}

// motd is empty when the machine has none.
func motd(m *sandbox.Machine) string {
	content, _ := os.ReadFile(m.Path("/etc/motd"))
	return string(content)
}

func awaitMotd(f *fleet, m *sandbox.Machine, want string) {
	f.T.Helper()
	f.Await(m.Hostname+" to have the motd "+want, func() bool { return motd(m) == want })
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want it to hold %q", what, got, want)
	}
}
