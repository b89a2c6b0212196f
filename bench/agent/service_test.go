//go:build system

package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kedge/internal/sandbox/sandboxtest"
	"kedge/internal/testbed"
)

const services = 10

// BenchmarkCrashedService times from SIGKILL to the start of the next process, by that process's own clock.
// Each service crashes once, since repeated crashes are damped.
func BenchmarkCrashedService(b *testing.B) {
	m := testbed.Debian(b)
	m.Write("/etc/systemd/system/app@.service", "[Service]\nExecStart=/bin/sh -c 'date +%%s%%N >/run/app-%i; exec sleep infinity'\n")
	var documents []string
	for i := range services {
		documents = append(documents, fmt.Sprintf("type: Service\nname: app@%d\ndesired: {state: running}", i))
	}
	m.Write("/srv/fleet/datum.yaml", sandboxtest.Native(documents...)["datum.yaml"])
	m.Run(`cd /srv/fleet; git init -q; git add .; git -c user.name=Test -c user.email=test@example.com commit -qm fleet
		systemd-run -q kedge agent --git /srv/fleet`)
	m.Await("kedge status | grep -q 'State *converged'")
	for b.Loop() {
		var samples []time.Duration
		for i := range services {
			time.Sleep(2 * time.Second)
			took, err := time.ParseDuration(strings.TrimSpace(m.Run(`pid=$(systemctl show -P MainPID app@$1); rm /run/app-$1
				killed=$(date +%s%N); kill -KILL $pid
				timeout 60 sh -c "until [ -s /run/app-$1 ]; do sleep 0.1; done"
				echo $(($(cat /run/app-$1) - killed))ns`, fmt.Sprint(i))))
			if err != nil {
				b.Fatal(err)
			}
			samples = append(samples, took)
		}
		b.ReportMetric(milliseconds(quantile(samples, 0.5)), "back-p50-ms")
		b.ReportMetric(milliseconds(quantile(samples, 0.99)), "back-max-ms")
	}
	b.ReportMetric(0, "ns/op")
}
