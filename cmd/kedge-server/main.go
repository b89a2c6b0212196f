// Command kedge-server is the control plane.
package main

import (
	"os"

	"kedge/internal/server/cli"
)

func main() { os.Exit(cli.Main()) }
