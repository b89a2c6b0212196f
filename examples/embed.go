// Package examples carries the demo's fleet, so that an installed kedge-server has it too.
package examples

import "embed"

//go:generate go run ../cmd/kedge module update --repo shop

// Demo holds the directory demo.
//
//go:embed demo
var Demo embed.FS
