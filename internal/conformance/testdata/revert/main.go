// Revert applies the fleet that its last argument names, as the agent does when it returns to an earlier
// release, and prints the pass.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/native"
	"kedge/internal/node/host"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	machine := native.New(must(host.Open("/")), must(host.OpenState(host.SystemStateDir)))
	program := must(machine.Load(ctx, engine.Input{Dir: os.Args[len(os.Args)-1], Host: "testbed"}))
	must(os.Stdout.Write(must(json.Marshal(must(program.Run(ctx, engine.Options{Revert: true}))))))
}
