package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"kedge/internal/client"
	"kedge/internal/node/agent"
	"kedge/internal/protocol"
	"kedge/internal/sandbox"
)

var (
	environments = []struct {
		slug, prefix string
		perRing      int
		workers      int
	}{{"staging", "stg-", 2, 2}, {"prod", "", 6, 16}}
	rings  = []string{"web", "db", "edge"}
	ladder = []protocol.WaveStep{{AfterSeconds: 0, Pct: 25}, {AfterSeconds: 2, Pct: 60}, {AfterSeconds: 4, Pct: 100}}
)

type machine struct {
	*sandbox.Machine
	tier, ring string
	workers    int
}

func (d *demo) buildFleet(ctx context.Context) error {
	d.heading("A control plane and its fleet, in " + d.Dir)
	d.password = rand.Text()
	if err := d.post(ctx, protocol.PathSecrets, protocol.ValueChange{Name: new("DB_PASSWORD"), Value: &d.password}); err != nil {
		return err
	}
	for _, ring := range rings {
		if err := d.post(ctx, protocol.PathRings, protocol.RingChange{Slug: &ring, WaveLadder: &ladder}); err != nil {
			return err
		}
	}
	for _, env := range environments {
		values := protocol.Values{"tier": env.slug, "workers": env.workers}
		if err := d.post(ctx, protocol.PathEnvironments, protocol.EnvironmentChange{Slug: &env.slug, ConfigValues: &values}); err != nil {
			return err
		}
		for i := range env.perRing * len(rings) {
			ring := rings[i/env.perRing]
			hostname := fmt.Sprintf("%s%s-%02d", env.prefix, ring, i%env.perRing+1)
			added, err := d.AddMachine(ctx, hostname, protocol.EnrollmentRequest{EnvironmentSlug: env.slug, RingSlug: ring},
				agent.Config{Log: d.log.With("host", hostname)})
			if err != nil {
				return fmt.Errorf("cannot start %s: %w", hostname, err)
			}
			d.machines = append(d.machines, machine{Machine: added, tier: env.slug, ring: ring, workers: env.workers})
		}
	}
	d.say("  %d agents have enrolled over mutual TLS, each with a root of its own.", len(d.machines))
	return nil
}

func (d *demo) post(ctx context.Context, path string, body any) error {
	_, err := client.Post[any](ctx, d.API, path, body)
	return err
}

// verify looks at the machines' disks, and takes nobody's word for them.
func (d *demo) verify() error {
	for _, m := range d.machines {
		want := map[string]string{"/etc/motd": m.motd()}
		switch m.ring {
		case "web":
			want["/etc/shop/sites-enabled/shop.conf"] = fmt.Sprintf("workers %d;", m.workers)
		case "db":
			want["/etc/shop-db/credentials"] = "password=" + d.password
		case "edge":
			want["/etc/shop-edge/upstreams.conf"] = "upstream web-02.shop.example;"
		}
		for path, text := range want {
			if !m.holds(path, text) {
				return fmt.Errorf("%s on %s is missing or wrong", path, m.Hostname)
			}
		}
	}
	d.say("  All %d machines have their files.", len(d.machines))
	return nil
}

func (m machine) motd() string { return fmt.Sprintf("%s is a %s machine.", m.Hostname, m.tier) }

func (m machine) holds(path, text string) bool {
	content, err := os.ReadFile(m.Path(path))
	return err == nil && strings.Contains(string(content), text)
}
