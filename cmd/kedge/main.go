// Command kedge converges a machine, and is the operator's command line.
package main

import (
	"os"

	"kedge/internal/cli"
)

func main() { os.Exit(cli.Main()) }
