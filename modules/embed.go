// Package modules is the standard library: a folder for each module, in the format that any fleet can write.
package modules

import "embed"

// Library holds the folders.
//
//go:embed */*
var Library embed.FS
