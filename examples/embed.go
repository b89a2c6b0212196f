// Package examples carries the demo's fleet, so that an installed kedge-server has it too.
package examples

import "embed"

// Demo holds the directory demo.
//
//go:embed demo
var Demo embed.FS
