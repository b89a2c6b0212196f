//go:build system

// Package shop boots the hosts of examples/shop, for tests and benchmarks.
package shop

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"

	"kedge/internal/fleet"
	"kedge/internal/testbed"
)

const (
	// Domain is the name in the shop's certificate.
	Domain = "shop.example.com"
	// Repo is where each machine has the fleet.
	Repo = "/srv/fleet"
	// SecretsDir is where each machine has the secrets.
	SecretsDir = "/etc/kedge/secrets"
)

// Image has the packages that every host needs, which saves installing them on each. None of their services runs.
var Image = &testbed.Image{Name: "shop", Parent: testbed.LibraryImage, Systemd: true, Recipe: `
offer python3-psycopg2 python3-redis
add sudo openssh-server chrony nftables logrotate cron locales prometheus-node-exporter
systemctl disable ssh chrony cron prometheus-node-exporter
`}

// inContainers is what differs from real machines. A container shares its host's clock.
const inContainers = `type: Layer
name: containers
precedence: 100
values:
  admins:
    ops: {keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHUPSFUW0zFNF21qfijEkz1eqyLWpL8mxAXvv40s99Xe ops@example.com]}
---
type: Chrony
name: main
desired: {setClock: false}
`

// Shop is the example, and a network for its hosts.
type Shop struct {
	// Fleet is the example with one more layer, which fits it to containers.
	Fleet fs.FS
	// Secrets are those that the fleet names, made afresh.
	Secrets map[string]string

	t          testbed.T
	repository *fleet.Repository
	lan        *testbed.LAN
}

// New prepares a shop, and boots nothing.
func New(t testbed.T) *Shop {
	t.Helper()
	s := &Shop{t: t, lan: testbed.NewLAN(t), Secrets: map[string]string{
		"db_password": rand.Text() + ` '"$\`, "cache_password": rand.Text(), "shop_tls": testbed.Certificate(t, Domain),
	}}
	dir, err := os.MkdirTemp("", "kedge-shop-")
	s.check(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s.check(os.CopyFS(dir, testbed.Source(t, "examples/shop")))
	s.check(os.Mkdir(filepath.Join(dir, "containers"), 0o700))
	s.check(os.WriteFile(filepath.Join(dir, "containers/layer.yaml"), []byte(inContainers), 0o600))
	s.Fleet = os.DirFS(dir)
	s.repository, err = fleet.Load(s.Fleet)
	s.check(err)
	return s
}

// Repository is Fleet, loaded.
func (s *Shop) Repository() *fleet.Repository { return s.repository }

// Address is the one that a host has in the example.
func (s *Shop) Address(host string) string {
	labels, _ := s.repository.Labels(host)
	return labels["address"]
}

// Boot starts a host from Image or a child of it, with its name, its address, the fleet and the secrets. It applies nothing.
func (s *Shop) Boot(image *testbed.Image, host string) *testbed.Machine {
	s.t.Helper()
	m := testbed.Start(s.t, image)
	s.lan.Join(m, s.Address(host)+"/24")
	m.Run(`hostname "$1"; echo "127.0.1.1 $1" >>/etc/hosts; mkdir -pm 700 "$2"`, host, SecretsDir)
	m.Copy(Repo, s.Fleet)
	for name, secret := range s.Secrets {
		m.Write(SecretsDir+"/"+name, secret)
	}
	return m
}

func (s *Shop) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("cannot prepare the shop: %v", err)
	}
}
