//go:build system

package testbed

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// programs maps a main package to a func() ([]byte, error) that builds it once for this process.
var programs sync.Map

// Install puts a static build of a main package, such as ./cmd/kedge-server, on the machine's PATH.
// The path is relative to the root of the module.
func (m *Machine) Install(pkg string) {
	m.t.Helper()
	once, _ := programs.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) { return build(pkg) }))
	program, err := once.(func() ([]byte, error))()
	m.check(err)
	m.installProgram(filepath.Base(pkg), program)
}

func (m *Machine) installProgram(name string, program []byte) {
	m.t.Helper()
	m.mustPipe(bytes.NewReader(program), `cat >"$1"; chmod 755 "$1"`, "/usr/local/bin/"+name)
}

// InstallAgentUnit installs the shipped kedge-agent.service, and does not start it.
func (m *Machine) InstallAgentUnit() {
	m.t.Helper()
	module, err := moduleRoot()
	m.check(err)
	unit, err := os.ReadFile(filepath.Join(module, "deploy/systemd/kedge-agent.service"))
	m.check(err)
	m.Write("/etc/systemd/system/kedge-agent.service", string(unit))
	m.Run(`[ -e /usr/bin/kedge ] || ln -s "$(command -v kedge)" /usr/bin/kedge`)
}

func moduleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// build keeps its output in the cache, where `go build` sees that it is up to date and does not link again.
func build(pkg string) (program []byte, err error) {
	module, err := moduleRoot()
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256([]byte(filepath.Join(module, pkg)))
	err = withCache(fmt.Sprintf("%s-%x", filepath.Base(pkg), key[:6]), func(path string) error {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, pkg)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build %s: %w\n%s", pkg, err, output)
		}
		program, err = os.ReadFile(path)
		return err
	})
	return program, err
}

// Source is a directory of the module's source, such as examples/shop.
func Source(t T, dir string) fs.FS {
	t.Helper()
	module, err := moduleRoot()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return os.DirFS(filepath.Join(module, dir))
}
