// Grow adds Host documents to a copy of examples/fleet until it has as many as are wanted.
//
//	go run ./examples/grow -hosts 500 DIR
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"kedge/internal/fleet"
)

const hostDocument = `datum: v1alpha1
type: Host
name: %s
labels:
  environment: %s
  site: %s
  role: %s
  architecture: %s
  os: %s
`

type role struct{ prefix, name, architecture, os string }

func main() {
	hosts := flag.Int("hosts", 500, "how many hosts the fleet should have")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: grow [-hosts N] DIR")
		os.Exit(1)
	}
	if err := grow(flag.Arg(0), *hosts); err != nil {
		fmt.Fprintln(os.Stderr, "cannot grow the fleet:", err)
		os.Exit(1)
	}
}

// grow adds seven web hosts to every two database hosts and one edge host. A tenth are in staging.
func grow(dir string, wanted int) error {
	repository, err := fleet.Load(os.DirFS(dir))
	if err != nil {
		return err
	}
	web, database, edge := role{"web", "web", "amd64", "ubuntu"}, role{"db", "database", "amd64", "rhel"}, role{"edge", "edge", "arm64", "alpine"}
	mix := []role{web, web, database, web, web, edge, web, web, database, web}
	numbers := map[role]int{}
	for turn, count := 0, len(repository.Hosts()); count < wanted; turn++ {
		r := mix[turn%len(mix)]
		numbers[r]++
		name := fmt.Sprintf("%s-%03d", r.prefix, numbers[r])
		if _, exists := repository.Labels(name); exists {
			continue
		}
		environment, site := "production", []string{"frankfurt", "london"}[numbers[r]%2]
		if numbers[r]%20 < 2 {
			environment = "staging"
		}
		document := fmt.Appendf(nil, hostDocument, name, environment, site, r.name, r.architecture, r.os)
		if err := os.WriteFile(filepath.Join(dir, "hosts", name+".yaml"), document, 0o644); err != nil {
			return err
		}
		count++
	}
	return nil
}
