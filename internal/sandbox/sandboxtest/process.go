package sandboxtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"kedge/internal/childtest"
	"kedge/internal/client"
	"kedge/internal/server"
	"kedge/internal/server/pki"
)

// BuildServer compiles kedge-server into dir, and returns its path.
func BuildServer(dir string) (string, error) {
	program := filepath.Join(dir, "kedge-server")
	if output, err := exec.Command("go", "build", "-o", program, "kedge/cmd/kedge-server").CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build kedge-server: %w: %s", err, output)
	}
	return program, nil
}

// Process is the real kedge-server on loopback.
type Process struct {
	Program, DataDir, Repo string
	// Database is empty for SQLite.
	Database string
	Log      io.Writer
	// Address is that of HTTPS. The first Start picks it.
	Address string

	plain string
	cmd   *exec.Cmd
	ended chan struct{}
}

// Start returns once the server answers.
func (p *Process) Start() (err error) {
	if p.Address == "" {
		if p.Address, p.plain, err = freeAddresses(); err != nil {
			return err
		}
	}
	cmd := exec.Command(p.Program, "serve", "--data", p.DataDir, "--listen", p.Address, "--http", p.plain, "--repo", p.Repo)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KEDGE_DATABASE="+p.Database), p.Log
	if err := childtest.Start(cmd, syscall.SIGKILL); err != nil {
		return err
	}
	ended := make(chan struct{})
	p.cmd, p.ended = cmd, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait() // it is meant to end by a signal
	}()
	probe := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if response, err := probe.Get("http://" + p.plain + "/healthz"); err == nil {
			return response.Body.Close()
		}
		select {
		case <-ended:
			return fmt.Errorf("the server did not start: %v", cmd.ProcessState)
		case <-time.After(10 * time.Millisecond):
		}
	}
	p.Kill()
	return errors.New("the server does not answer")
}

// freeAddresses is OwnAddress for replicas, which must share one host name. No connection starts from it.
func freeAddresses() (string, string, error) {
	var addresses [2]string
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.2:0")
		if err != nil {
			return "", "", err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses[0], addresses[1], nil
}

// Kill is kill -9. It waits for the process to end.
func (p *Process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // it may have ended already
		<-p.ended
	}
}

// PID is that of the running server.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Login has the default account's write token.
func (p *Process) Login() (client.Login, error) {
	token, tokenErr := os.ReadFile(filepath.Join(p.DataDir, server.AdminTokenFile))
	ca, caErr := os.ReadFile(filepath.Join(p.DataDir, pki.CAFile))
	return client.Login{Server: "https://" + p.Address, Token: strings.TrimSpace(string(token)), CA: string(ca)}, errors.Join(tokenErr, caErr)
}
