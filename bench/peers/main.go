//go:build system

// Peers times `kedge apply` beside CFEngine and Puppet on the same work, in containers, and prints
// Markdown tables. Run it as root: go run -tags system ./bench/peers
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"

	"kedge/internal/testbed"
)

func main() {
	log.SetFlags(0)
	workloadNames := flag.String("workloads", "small,medium,large,files-only,shop", "the workloads to run")
	peerNames := flag.String("peers", "cfengine,puppet", "the tools to run beside Kedge; may be empty")
	runs := flag.Int("runs", 5, "how often to time each tool on each row")
	seed := flag.Uint64("seed", uint64(rand.Uint32()), "the seed of the workloads; fresh by default")
	flag.Parse()
	if *runs < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	chosen := choose("workload", *workloadNames, append(sizes, shopSize), func(s size) string { return s.name })
	tools := append([]tool{kedge}, choose("peer", *peerNames, peers, func(t tool) string { return t.name })...)

	if generated := slices.DeleteFunc(slices.Clone(chosen), func(s size) bool { return s == shopSize }); len(generated) > 0 {
		compareGenerated(generated, tools, *runs, *seed)
	}
	if slices.Contains(chosen, shopSize) {
		compareShop(*runs)
	}
	fmt.Printf("Medians of %d whole-process runs on %d cores, with seed %d. In brackets: the ratio to Kedge.\n", *runs, runtime.NumCPU(), *seed)
}

func compareGenerated(chosen []size, tools []tool, runs int, seed uint64) {
	var t testbed.Session
	defer t.Close()
	log.Print("starting the machine; the first run builds its image")
	machine := testbed.Start(&t, image)
	machine.Install("./bench/peers/stopwatch")

	var rows []string
	for _, size := range chosen {
		b := bench{t: &t, machine: machine, tools: tools, workload: generate(size, seed)}
		b.write()
		label := fmt.Sprintf("%s (%d resources)", size.name, b.resources())
		log.Print("first apply, ", label)
		if size.name == "files-only" {
			rows = append(rows, row("first apply, "+label, b.firstApplies(runs), milliseconds, "ms"))
		} else {
			b.firstApplies(1) // only as proof that each tool does the work
		}
		log.Print("quiet pass, ", label)
		quiet := b.quietPasses(runs)
		rows = append(rows, row("quiet pass, "+label, quiet, milliseconds, "ms"))
		if size.name == "medium" {
			rows = append(rows, row("peak memory, quiet pass, "+size.name, quiet, mebibytes, "MiB"))
		}
	}
	printTable(machine, tools, rows)
}

func printTable(machine *testbed.Machine, tools []tool, rows []string) {
	header := []string{"", kedge.name}
	for _, peer := range tools[1:] {
		header = append(header, peer.name+" "+machine.Run(peer.version))
	}
	fmt.Printf("%s\n|---|%s\n%s\n\n", tableLine(header), strings.Repeat("--:|", len(tools)), strings.Join(rows, "\n"))
}

// choose picks options by a comma-separated list of their names.
func choose[T any](what, list string, options []T, name func(T) string) (chosen []T) {
	for wanted := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		i := slices.IndexFunc(options, func(option T) bool { return strings.EqualFold(name(option), wanted) })
		if i < 0 {
			log.Fatalf("there is no %s %q: see -help", what, wanted)
		}
		chosen = append(chosen, options[i])
	}
	return chosen
}

func milliseconds(s sample) float64 { return s.wall.Seconds() * 1000 }

func mebibytes(s sample) float64 { return float64(s.peakKiB) / 1024 }

// row has one cell for each tool's samples. Kedge's come first.
func row(label string, samples [][]sample, measure func(sample) float64, unit string) string {
	own := median(samples[0], measure)
	cells := []string{label, fmt.Sprintf("%.1f %s", own, unit)}
	for _, peer := range samples[1:] {
		value := median(peer, measure)
		cells = append(cells, fmt.Sprintf("%.0f %s (%.1f×)", value, unit, value/own))
	}
	return tableLine(cells)
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

func median(samples []sample, measure func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = measure(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
