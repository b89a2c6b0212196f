//go:build system

// Drills makes bad changes to fleets of booted machines with default settings, and prints the harm as a
// Markdown table. Run it as root: go run -tags system ./bench/drills
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"kedge/internal/drill"
	"kedge/internal/testbed"
)

func main() {
	log.SetFlags(0)
	pattern := flag.String("run", "", "run only the drills whose name matches this `regexp`")
	down := flag.Duration("outage", 5*time.Minute, "how long the server is down in the drill named outage")
	flag.Parse()
	chosen, err := regexp.Compile(*pattern)
	if err != nil || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	fmt.Println("| drill | bad change | machines reached | seconds to recover | of which after detection | requests lost |\n|---|---|---|--:|--:|--:|")
	for _, change := range drill.BadChanges {
		if chosen.MatchString(change.Name) {
			o := onNewFleet(change.Layout, func(f *drill.Fleet) drill.Outcome { return f.Run(change) })
			fmt.Printf("| `%s` | %s | %s | %s | %d of %d |\n", change.Name, change.Description, reached(o, change), recovery(o), o.Lost, o.Sent)
		}
	}
	fmt.Printf("\nOne run each on %d cores, with %d requests a second to each machine.\n", runtime.NumCPU(), drill.RequestsPerSecond)

	if chosen.MatchString("outage") {
		o := onNewFleet(drill.Pair, func(f *drill.Fleet) drill.Outage { return f.RunOutage(*down) })
		fmt.Println("\n| server down for | failed passes | seconds from its return to completion | machines on the new release | requests lost |\n|---|--:|--:|--:|--:|")
		fmt.Printf("| %s | %d | %.0f | %d of 2 | %d of %d |\n", *down, o.Failures, o.Completion.Seconds(), o.Serving, o.Lost, o.Sent)
	}
}

func onNewFleet[T any](layout drill.Layout, run func(*drill.Fleet) T) T {
	var session testbed.Session
	defer session.Close()
	return run(drill.Start(&session, drill.Settings{}, layout))
}

// reached is bold unless the change reached just the machines that it was meant to.
func reached(o drill.Outcome, change drill.BadChange) string {
	text := fmt.Sprintf("%d of %d", len(o.Reached), len(change.Layout))
	if !slices.Equal(o.Reached, change.Canaries) {
		return "**" + text + "**"
	}
	return text
}

// recovery is two cells.
func recovery(o drill.Outcome) string {
	if o.Damage != "" || o.Unsettled != "" {
		return "**never** | "
	}
	if o.Spells == 0 {
		return "between two requests | "
	}
	return fmt.Sprintf("%.1f | %.1f", o.Longest.Seconds(), o.AfterDetection().Seconds())
}
