package native_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

const manyFiles = 2000

// manyFilesRepository has 20 files of a few kilobytes in each directory.
func manyFilesRepository(b *testing.B) string {
	files := map[string]string{}
	var documents strings.Builder
	for i := range manyFiles {
		if i%20 == 0 {
			fmt.Fprintf(&documents, "---\ndatum: v1alpha1\ntype: Directory\nname: d%d\ndesired:\n  path: /srv/d%[1]d\n  mode: \"0755\"\n", i/20)
		}
		fmt.Fprintf(&documents, "---\ndatum: v1alpha1\ntype: File\nname: f%d\ndesired:\n  path: /srv/d%d/f%[1]d\n  source: files/f%[1]d\n  owner: root\n  group: root\n  mode: \"0640\"\n", i, i/20)
		files[fmt.Sprint("files/f", i)] = strings.Repeat(fmt.Sprintf("key = %030d\n", i), 10+i%110)
	}
	files["resources.yaml"] = documents.String()
	return writeRepository(b, files)
}

func mustEnd(b *testing.B, program engine.Program, options engine.Options, want protocol.Outcome) {
	if pass, err := program.Run(b.Context(), options); err != nil || pass.Outcome != want {
		b.Fatalf("the pass is %s, not %s: %v", pass.Outcome, want, err)
	}
}

func BenchmarkLoad(b *testing.B) {
	m, repository := newMachine(b), manyFilesRepository(b)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	var program engine.Program
	for b.Loop() {
		program = m.load(repository)
	}
	b.ReportMetric((heap()-before)/1e6, "MB-held")
	runtime.KeepAlive(program)
}

func BenchmarkFirstApply(b *testing.B) {
	repository := manyFilesRepository(b)
	for b.Loop() {
		b.StopTimer()
		m := newMachine(b)
		program := m.load(repository)
		b.StartTimer()
		mustEnd(b, program, engine.Options{}, protocol.OutcomeChanged)
	}
}

func BenchmarkQuietPass(b *testing.B) {
	m := newMachine(b)
	program := m.load(manyFilesRepository(b))
	mustEnd(b, program, engine.Options{}, protocol.OutcomeChanged)
	for b.Loop() {
		mustEnd(b, program, engine.Options{}, protocol.OutcomeConverged)
	}
}

func BenchmarkRepairOneFile(b *testing.B) {
	m := newMachine(b)
	program := m.load(manyFilesRepository(b))
	mustEnd(b, program, engine.Options{}, protocol.OutcomeChanged)
	for b.Loop() {
		must(b, os.WriteFile(filepath.Join(m.root, "srv/d50/f1000"), []byte("edited\n"), 0o640))
		mustEnd(b, program, engine.Options{Only: []string{"File[f1000]"}}, protocol.OutcomeChanged)
	}
}
