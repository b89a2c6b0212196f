//go:build system

package server_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"kedge/internal/childtest"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

// releasedCommit is the last release. What it stored must open, and its agents must go on working.
const releasedCommit = "599e297"

// programs is a directory that holds kedge and kedge-server.
type programs string

func (p programs) path(name string) string { return filepath.Join(string(p), name) }

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func buildPrograms(t *testing.T, source string) programs {
	t.Helper()
	dir := t.TempDir()
	output(t, exec.CommandContext(t.Context(), "go", "build", "-C", source, "-buildvcs=false", "-o", dir, "./cmd/kedge", "./cmd/kedge-server"))
	return programs(dir)
}

// buildReleased builds from the history of this checkout.
func buildReleased(t *testing.T) programs {
	t.Helper()
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	if exec.Command("git", "cat-file", "-e", releasedCommit).Run() != nil {
		t.Skipf("this copy of the source lacks the released commit %s; use a full clone", releasedCommit)
	}
	output(t, exec.Command("git", "-C", "../..", "archive", "--output", archive, releasedCommit))
	output(t, exec.Command("tar", "-xf", archive, "-C", source))
	return buildPrograms(t, source)
}

// installation is a server, an operator and agents, all of them real processes.
type installation struct {
	*fleet
	t      *testing.T
	server *sandboxtest.Process
	// operator has the kedge that commands are run with.
	operator programs
}

func install(t *testing.T, with programs, database string) *installation {
	t.Helper()
	dir := t.TempDir()
	f := &fleet{T: t, Sandbox: &sandbox.Sandbox{Dir: dir}}
	var err error
	f.Repo, err = sandbox.NewRepo(t.Context(), filepath.Join(dir, "repo"))
	f.Check(err)
	server := &sandboxtest.Process{
		Program: with.path("kedge-server"), DataDir: filepath.Join(dir, "server"), Repo: f.Repo.Dir, Database: database, Log: t.Output(),
	}
	f.Check(server.Start())
	t.Cleanup(server.Kill)
	f.Config.DataDir = server.DataDir
	f.Login, err = server.Login()
	f.Check(err)
	return &installation{fleet: f.As(f.Login.Token), t: t, server: server, operator: with}
}

// command prepares a shell script that has the operator's kedge, logged in.
func (in *installation) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(in.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = in.Dir, []string{
		"PATH=" + string(in.operator) + ":" + os.Getenv("PATH"), "HOME=" + in.Dir,
		"KEDGE_SERVER=" + in.Login.Server, "KEDGE_TOKEN=" + in.Login.Token, "KEDGE_CA=" + in.CAFile(),
	}
	return cmd
}

func (in *installation) run(script string) string {
	in.t.Helper()
	return output(in.t, in.command(script))
}

// agent enrols a machine whose root is a directory, and runs its agent until the test ends.
func (in *installation) agent(with programs, hostname, environment, ring string) *sandbox.Machine {
	in.t.Helper()
	m := &sandbox.Machine{Hostname: hostname}
	m.Config.Root = in.t.TempDir()
	token, err := in.EnrollmentToken(in.t.Context(), protocol.EnrollmentRequest{EnvironmentSlug: environment, RingSlug: ring})
	in.Check(err)
	kedge := func(args ...string) *exec.Cmd {
		return exec.CommandContext(in.t.Context(), with.path("kedge"), append(args, "--root", m.Config.Root)...)
	}
	output(in.t, kedge("enroll", "--server", in.Login.Server, "--token", token, "--hostname", hostname))
	agent := kedge("agent", "--metrics-listen", "none")
	agent.Stderr = in.t.Output()
	in.Check(childtest.Start(agent, syscall.SIGKILL))
	in.t.Cleanup(func() { _ = agent.Wait() }) // the test's context kills it
	return m
}
