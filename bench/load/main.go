//go:build system

// Load runs the real kedge-server on loopback against simulated machines, each with its own certificate
// and connection, and prints what it measures. It takes no address: it speaks only to the server that it starts.
//
//	go run -tags system ./bench/load change|connected|fleet|history|preview|waits
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
)

const timeLimit = 15 * time.Minute

type scenario struct {
	run           func(b *bench, machines int)
	usually, most int
}

// A process may often open only 20,000 files, which bounds the scenarios in which every machine connects.
var scenarios = map[string]scenario{
	"change":    {change, 1000, 19_000},
	"waits":     {waits, 100_000, 300_000},
	"connected": {connected, 15_000, 19_000},
	"fleet":     {largeFleet, 100_000, 300_000},
	"history":   {history, 1000, 10_000},
	"preview":   {preview, 1000, 19_000},
}

func main() {
	log.SetFlags(0)
	machines := flag.Int("machines", 0, "the size of the fleet, if not the scenario's usual one")
	postgres := flag.Bool("postgres", false, "use a throwaway PostgreSQL cluster, on the same cores")
	flag.Parse()
	chosen, known := scenarios[flag.Arg(0)]
	if !known || flag.NArg() != 1 {
		log.Fatal("usage: load [-machines N] [-postgres] change|connected|fleet|history|preview|waits")
	}
	size := cmp.Or(*machines, chosen.usually)
	if size < 100 || size > chosen.most {
		log.Fatalf("-machines must be from 100 to %d", chosen.most)
	}
	debug.SetGCPercent(400) // spend memory, and leave the cores to the server
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	b := start(ctx, *postgres)
	defer b.close()
	show("fleet", "%d machines, on %d cores", size, runtime.NumCPU())
	showLoad("load average before")
	chosen.run(b, size)
	showLoad("load average after")
}

func show(what, format string, args ...any) {
	fmt.Printf("%-52s %s\n", what, fmt.Sprintf(format, args...))
}

func showLoad(what string) {
	load, _ := os.ReadFile("/proc/loadavg") // only a remark
	average, _, _ := strings.Cut(string(load), " ")
	show(what, "%s", average)
}
