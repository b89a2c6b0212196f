package agent_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/agent/watch"
)

// passEnds signals each time that the agent closes its pass lock, by when that pass's changes are durable.
func (m *machine) passEnds() (ends <-chan time.Time, stop func()) {
	times := make(chan time.Time, 10_000)
	watcher, err := watch.New(func(watch.Hints) { times <- time.Now() })
	m.Check(err)
	m.Check(watcher.Set([]watch.Target{{Key: "lock", Root: m.state, Path: "/lock"}}))
	return times, watcher.Close
}

// untilRight times from start to the end of the first pass after which path is right.
func (m *machine) untilRight(ends <-chan time.Time, start time.Time, path string) time.Duration {
	for {
		select {
		case end := <-ends:
			if got, _ := os.ReadFile(path); end.After(start) && string(got) == m.files[path] {
				return end.Sub(start)
			}
		case <-time.After(time.Minute):
			m.T.Fatalf("%s was not repaired", path)
		}
	}
}

// repairs edits or deletes files, a little more than gap apart, and none often enough to make a fight.
func (m *machine) repairs(count int, gap time.Duration) (samples []time.Duration) {
	ends, stop := m.passEnds()
	defer stop()
	paths := slices.Collect(maps.Keys(m.files))
	for i := range count {
		time.Sleep(gap + rand.N(20*time.Millisecond))
		path, start := paths[i%len(paths)], time.Now()
		if rand.N(2) == 0 {
			m.Check(os.WriteFile(path, []byte(m.files[path]+"edited = true\n"), 0o644))
		} else {
			m.Check(os.Remove(path))
		}
		samples = append(samples, m.untilRight(ends, start, path))
	}
	return samples
}

// bareWrites times the least that an atomic, durable write costs on this disk.
func (m *machine) bareWrites() (samples []time.Duration) {
	dir, err := os.Open(m.T.TempDir())
	m.Check(err)
	defer dir.Close()
	for range damages {
		start := time.Now()
		file, err := os.Create(filepath.Join(dir.Name(), "next"))
		m.Check(err)
		_, err = file.Write(make([]byte, 1024))
		m.Check(errors.Join(err, file.Sync(), file.Close(), os.Rename(file.Name(), filepath.Join(dir.Name(), "file")), dir.Sync()))
		samples = append(samples, time.Since(start))
	}
	return samples
}

func (m *machine) idle(b *testing.B) {
	time.Sleep(3 * time.Second)
	before := m.cpuTime()
	time.Sleep(idleSpell)
	b.ReportMetric(100*float64(m.cpuTime()-before)/float64(idleSpell), "idle-cpu-%")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.agent.Process.Pid))
	m.Check(err)
	for field, unit := range map[string]string{"VmRSS:": "idle-rss-MB", "RssAnon:": "idle-anon-MB"} {
		var kibibytes float64
		_, rest, _ := strings.Cut(string(status), field)
		_, err := fmt.Sscan(rest, &kibibytes)
		m.Check(err)
		b.ReportMetric(kibibytes*1024/1e6, unit)
	}
}

func (m *machine) cpuTime() time.Duration {
	const schedulerClock = 2 // as clock_getcpuclockid(3) builds the id of a process's clock
	var used unix.Timespec
	m.Check(unix.ClockGettime(int32(^m.agent.Process.Pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

// startsAfterWipes times from the start of the process until every file is back and durable.
func (m *machine) startsAfterWipes() (samples []time.Duration) {
	paths := slices.Collect(maps.Keys(m.files))
	for range starts {
		m.stop()
		m.Check(os.RemoveAll(filepath.Join(m.root, "etc")))
		ends, stop := m.passEnds()
		start := time.Now()
		m.start()
		samples = append(samples, m.untilRight(ends, start, paths[0]))
		stop()
		for _, path := range paths {
			m.verify(path)
		}
	}
	return samples
}
