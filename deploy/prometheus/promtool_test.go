//go:build system

package prometheus_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kedge/internal/node/agent/metrics"
	"kedge/internal/sandbox/sandboxtest"
)

func TestPromtoolAcceptsTheMetricsAndTheAlertRules(t *testing.T) {
	dir := t.TempDir()
	// Installing the package would start a server.
	unpack := exec.Command("sh", "-ec", `apt-get -q download promtool || apt-get -q download prometheus
		dpkg-deb --fsys-tarfile prom*.deb | tar -x ./usr/bin/promtool`)
	unpack.Dir = dir
	if out, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("cannot get promtool: %v: %s", err, out)
	}
	promtool := filepath.Join(dir, "usr/bin/promtool")

	for _, program := range []struct {
		name    string
		metrics []byte
		// excused matches the complaints of style that are accepted.
		excused string
	}{
		// The name is kept for Datum's dashboards.
		{"kedge-agent", agentMetrics(), `^datum_resources_total non-counter metrics should not have "_total" suffix`},
		// The metrics library writes these, and describes none.
		{"kedge-server", serverMetrics(t), `^(go_|process_|kedge_server_request)`},
	} {
		rules := program.name + ".rules.yml"
		for _, args := range [][]string{{"check", "rules", rules}, {"test", "rules", program.name + ".test.yml"}} {
			if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
				t.Errorf("promtool %v: %v: %s", args, err, out)
			}
		}

		lint := exec.Command(promtool, "check", "metrics")
		lint.Stdin = bytes.NewReader(program.metrics)
		out, _ := lint.CombinedOutput()
		if complaints := slices.DeleteFunc(slices.Collect(strings.Lines(string(out))), regexp.MustCompile(program.excused).MatchString); len(complaints) > 0 {
			t.Errorf("promtool check metrics of %s: %s", program.name, complaints)
		}

		text, err := os.ReadFile(rules)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`(datum|kedge)_\w+`).FindAllString(string(text), -1) {
			if !bytes.Contains(program.metrics, []byte("# TYPE "+name+" ")) {
				t.Errorf("the rules use %s, which %s does not export", name, program.name)
			}
		}
	}
}

func agentMetrics() []byte {
	var registry metrics.Registry
	registry.Update(func(v *metrics.Values) { v.Applied.GitSHA, v.Manifest = "abc", "sha256:def" })
	return registry.Text()
}

func serverMetrics(t *testing.T) []byte {
	f := sandboxtest.Standard(t)
	machine := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("hello"))
	machine.Apply()
	request, err := http.NewRequest(http.MethodGet, f.Server.HTTPURL+"/metrics", nil)
	f.Check(err)
	request.Header.Set("Authorization", "Bearer "+f.Login.Token)
	response, err := http.DefaultClient.Do(request)
	f.Check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	f.Check(err)
	return text
}
