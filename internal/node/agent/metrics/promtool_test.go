//go:build system

package metrics_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kedge/internal/node/agent/metrics"
)

const rules = "../../../../deploy/prometheus/"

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
	for _, args := range [][]string{{"check", "rules", rules + "kedge-agent.rules.yml"}, {"test", "rules", rules + "kedge-agent.test.yml"}} {
		if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v: %s", args, err, out)
		}
	}

	var registry metrics.Registry
	registry.Update(func(v *metrics.Values) { v.Applied.GitSHA, v.Manifest = "abc", "sha256:def" })
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = bytes.NewReader(registry.Text())
	// Its one complaint is of a name that is kept for Datum's dashboards.
	if out, _ := lint.CombinedOutput(); strings.TrimSpace(string(out)) != `datum_resources_total non-counter metrics should not have "_total" suffix` {
		t.Errorf("promtool check metrics: %s", out)
	}

	text, err := os.ReadFile(rules + "kedge-agent.rules.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`(datum|kedge)_\w+`).FindAllString(string(text), -1) {
		if !bytes.Contains(registry.Text(), []byte("# TYPE "+name+" ")) {
			t.Errorf("the rules use %s, which the agent does not export", name)
		}
	}
}
