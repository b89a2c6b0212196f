//go:build system

package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"kedge/internal/testbed"
)

// sample is one whole process.
type sample struct {
	wall    time.Duration
	peakKiB int
	output  string
}

// bench is one workload on the machine, for some tools.
type bench struct {
	t       testbed.T
	machine *testbed.Machine
	tools   []tool
	workload
}

// write puts the workload on the machine in each tool's language.
func (b bench) write() {
	b.machine.Run(`rm -rf "$1"`, sourceDir)
	for _, tool := range b.tools {
		var policy bytes.Buffer
		tool.write(&policy, b.workload)
		tree := fstest.MapFS{tool.policy: {Data: policy.Bytes()}}
		for _, f := range b.files {
			tree["files/"+f.name] = &fstest.MapFile{Data: []byte(f.content)}
		}
		b.machine.Copy(sourceDir+"/"+tool.name, tree)
	}
}

// firstApplies has each tool converge a machine from which all but the packages was taken, and checks its work.
func (b bench) firstApplies(runs int) [][]sample {
	return interleave(b.tools, runs, func(tool tool) sample {
		b.machine.Run(`rm -rf "$1" "$2/state"; shift 2
			systemctl disable --now "$@"; systemctl reset-failed
			for user in $(getent passwd | grep -o '^bench[0-9]*'); do userdel $user; done
			for group in $(getent group | grep -o '^bench[0-9]*'); do groupdel $group; done
			sync -f `+testbed.DiskDir, append([]string{target, testbed.DiskDir}, baseServices...)...)
		sample := b.time(tool)
		if err := b.verify(); err != nil {
			b.t.Fatalf("%s did not converge: %v\n%s", tool.name, err, sample.output)
		}
		return sample
	})
}

// quietPasses times passes over a converged machine, after one round that warms the caches.
func (b bench) quietPasses(runs int) [][]sample {
	fingerprint := `find ` + target + ` /etc/passwd /etc/group /var/lib/dpkg/status -printf '%p %i %C@\n' | sort
		systemctl show --property=InvocationID ` + strings.Join(baseServices, " ")
	interleave(b.tools, 1, b.time)
	return interleave(b.tools, runs, func(tool tool) sample { return b.quietPass(tool, fingerprint) })
}

// quietPass times a pass, and checks that a script prints the same after it as before.
func (b bench) quietPass(tool tool, fingerprint string) sample {
	before := b.machine.Run(fingerprint)
	sample := b.time(tool)
	if b.machine.Run(fingerprint) != before {
		b.t.Fatalf("%s changed a machine that had converged\n%s", tool.name, sample.output)
	}
	return sample
}

// interleave takes the tools in turn, starting each round with the next, so that noise hits them alike.
func interleave(tools []tool, runs int, run func(tool) sample) [][]sample {
	samples := make([][]sample, len(tools))
	for round := range runs {
		for turn := range tools {
			i := (round + turn) % len(tools)
			samples[i] = append(samples[i], run(tools[i]))
		}
	}
	return samples
}

func (b bench) time(tool tool) (s sample) {
	result := b.machine.Try(`stopwatch "$@"`, tool.command...)
	if _, err := fmt.Sscan(result.Stdout, &s.wall, &s.peakKiB); err != nil {
		b.t.Fatalf("%s failed: %s", tool.name, result)
	}
	s.output = result.Stderr
	log.Printf("  %-8s %s", tool.name, s.wall.Round(100*time.Microsecond))
	return s
}

// verify compares the machine with the workload, using none of the tools.
func (b bench) verify() error {
	var want []string
	for _, path := range b.directories {
		want = append(want, path+" d 0755 root root")
	}
	for _, f := range b.files {
		want = append(want, f.path+" f "+f.mode+" root root", fmt.Sprintf("%x  %s", sha256.Sum256([]byte(f.content)), f.path))
	}
	for _, name := range b.packages {
		want = append(want, name+" installed")
	}
	for _, name := range b.services {
		want = append(want, name+" active enabled")
	}
	for _, name := range b.users {
		want = append(want, name+" "+name+" /bin/sh")
	}
	got := strings.Split(b.machine.Try(`set +e
		find "$1" -printf '%p %y %#m %u %g\n'; find "$1" -type f -exec sha256sum {} +
		for name in $2; do dpkg-query -W -f '${Package} ${db:Status-Status}\n' $name; done
		for name in $3; do echo $name $(systemctl is-active $name) $(systemctl is-enabled $name); done
		for name in $4; do echo $name $(id -gn $name) $(getent passwd $name | cut -d: -f7); done`,
		target, strings.Join(b.packages, " "), strings.Join(b.services, " "), strings.Join(b.users, " ")).Stdout, "\n")
	got = got[:len(got)-1]
	slices.Sort(got)
	for _, fact := range want {
		if _, found := slices.BinarySearch(got, fact); !found {
			return fmt.Errorf("the machine lacks %q", fact)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("%s holds more than the workload asks for", target)
	}
	return nil
}
