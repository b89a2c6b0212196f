//go:build system

package shop_test

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
	"kedge/internal/testbed/shop"
)

// apply makes a pass on the machines at once, and wants each to end with the outcome.
func apply(t *testing.T, s *shop.Shop, machines map[string]*testbed.Machine, want protocol.Outcome) {
	t.Helper()
	var passes sync.WaitGroup
	for host, m := range machines {
		cmd := m.Command("kedge", "apply", "--json", "--diff", "--repo", shop.Repo)
		passes.Go(func() {
			output, err := cmd.CombinedOutput()
			var pass protocol.Pass
			if err != nil || json.Unmarshal(output, &pass) != nil || pass.Outcome != want || pass.HostState != protocol.HostConverged {
				t.Errorf("%s: want a pass that has %s, got %v:\n%s", host, want, err, output)
			}
			for name, secret := range s.Secrets {
				if strings.Contains(string(output), strings.Fields(secret)[0]) {
					t.Errorf("%s shows the secret %s:\n%s", host, name, output)
				}
			}
		})
	}
	if passes.Wait(); t.Failed() {
		t.FailNow()
	}
}

func TestAnOrderGoesFromTheBalancerToTheDatabase(t *testing.T) {
	s := shop.New(t)
	machines := map[string]*testbed.Machine{}
	for _, host := range s.Repository().Hosts() {
		machines[host] = s.Boot(shop.Image, host)
	}
	defer func() {
		for _, host := range []string{"web1", "web2"} {
			if t.Failed() {
				t.Log(machines[host].Run("journalctl -u shop | grep -v /healthz | tail -30"))
			}
		}
	}()
	apply(t, s, machines, protocol.OutcomeChanged)
	apply(t, s, machines, protocol.OutcomeConverged)

	// A quiet pass needs no other program, except for the database's roles, which no file shows.
	// Kedge is static, and all others need the libraries.
	for _, host := range []string{"lb1", "web1", "cache1", "db1"} {
		result := machines[host].Try(`systemd-run -q --pipe --wait -p NoExecPaths=/usr/lib kedge apply --json --repo "$1"`, shop.Repo)
		if strings.Contains(result.Stdout, `"host_state": "converged"`) == (host == "db1") {
			t.Errorf("%s, where only Kedge may run: %s", host, result)
		}
	}

	customer, db := machines["cache1"], machines["db1"]
	for _, scheme := range []string{"http", "https"} {
		for _, web := range []string{"web1", "web2"} {
			customer.Await(`curl -fsS --cacert "$1" --connect-to "::$2:" "$3" | tee -a /tmp/receipts | grep "by $4"`,
				shop.SecretsDir+"/shop_tls", s.Address("lb1"), scheme+"://"+shop.Domain, web)
		}
	}
	stored := db.Run(`runuser -u postgres -- psql -At shop -c "SELECT format('order %s by %s, visit %1\$s', id, web) FROM orders ORDER BY id"`)
	if told := customer.Run("cat /tmp/receipts"); told != stored {
		t.Errorf("customers were told:\n%s\nand the database has:\n%s", told, stored)
	}

	// Only the balancer reaches nginx, and only the web machines may log in to the database.
	if result := customer.Try(`curl -s --connect-timeout 1 "$1"`, s.Address("web1")); result.Code == 0 {
		t.Errorf("web1 answered past the balancer: %s", result)
	}
	if result := db.Try(`PGPASSWORD=$(cat "$1") psql -h "$2" -U shop -c ''`, shop.SecretsDir+"/db_password", s.Address("db1")); !strings.Contains(result.Stderr, "no pg_hba.conf entry") {
		t.Errorf("db1 let another address try a password: %s", result)
	}

	// A new password locks the web machines out until they have it too.
	s.Secrets["db_password"] = rand.Text()
	rotate := func(hosts ...string) {
		t.Helper()
		some := map[string]*testbed.Machine{}
		for _, host := range hosts {
			some[host] = machines[host]
			some[host].Write(shop.SecretsDir+"/db_password", s.Secrets["db_password"])
		}
		apply(t, s, some, protocol.OutcomeChanged)
	}
	rotate("db1")
	if result := machines["web1"].Try("curl -f 127.0.0.1"); !strings.Contains(result.Stderr, "502") {
		t.Errorf("the old password still works: %s", result)
	}
	rotate("web1", "web2")
	customer.Await(`curl -fs "$1" | grep '^order'`, s.Address("lb1"))
}
