//go:build system

package conformance_test

import (
	"bufio"
	"testing"
	"time"

	"kedge/internal/testbed"
)

// Each step ends with an event, so one that should not have come would be found in its place.
func TestWatchTellsACrashFromAStop(t *testing.T) {
	t.Parallel()
	type step struct{ script, event string }
	for name, c := range map[string]struct {
		machine func(testbed.T) *testbed.Machine
		setup   string
		steps   []step
	}{
		"systemd": {
			testbed.Debian,
			unitFunction + `unit real 'ExecStart=/bin/sleep 1001'; ln -s real.service /etc/systemd/system/app.service
			unit dead ExecStart=/bin/false
			unit stubborn 'ExecStart=/bin/sleep 1002' ExecStop=/bin/false
			unit healing 'ExecStart=/bin/sleep 1003' Restart=on-failure
			systemctl start app stubborn healing dead; until systemctl is-failed dead; do sleep 0.02; done`,
			[]step{
				{"true", "dead died"},
				{"systemctl stop app", "app handled"},
				{"systemctl start app", "app handled"},
				{"systemctl kill -s KILL healing", "healing respawned"},
				{"systemctl restart healing app; systemctl daemon-reload; systemctl stop stubborn", "stubborn handled"},
				{"systemctl kill -s KILL app", "app died"},
				{"systemctl daemon-reexec; systemctl start app", "app handled"},
				{"systemctl kill -s TERM app", "app handled"},
			},
		},
		"openrc": {
			testbed.OpenRC,
			scriptFunction + `for name in app dead; do script $name command=/bin/sleep command_args=1001 command_background=true; rc-service $name start; done
			script healing command=/bin/sleep command_args=1003 supervisor=supervise-daemon; rc-service healing start
			kill -KILL $(cat /run/dead.pid)`,
			[]step{
				{"true", "dead died"},
				{"rc-service app stop", "app handled"},
				{"rc-service app start", "app handled"},
				{"kill -KILL $(cat /run/openrc/options/healing/child_pid)", "healing respawned"},
				{"kill -KILL $(cat /run/app.pid)", "app died"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, c.machine)
			n.Install("./internal/conformance/testdata/watch")
			n.sh(c.setup)
			watch := n.Command("/usr/local/bin/watch", "app", "stubborn", "healing", "missing", "dead")
			output, err := watch.StdoutPipe()
			if err == nil {
				err = watch.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			events := make(chan string, 100)
			go func() {
				for lines := bufio.NewScanner(output); lines.Scan(); {
					events <- lines.Text()
				}
				events <- "the end"
				_ = watch.Wait()
			}()
			for _, s := range c.steps {
				n.sh(s.script)
				select {
				case event := <-events:
					if event != s.event {
						t.Fatalf("after %s: got %q, want %q", s.script, event, s.event)
					}
				case <-time.After(time.Minute):
					t.Fatalf("after %s: got nothing, want %q", s.script, s.event)
				}
			}
		})
	}
}
