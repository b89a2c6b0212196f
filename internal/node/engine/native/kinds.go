// Package native is Kedge's own engine: it resolves a fleet repository for one host and converges it.
package native

import (
	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/software"
)

// Kinds is the implementation of each type of resource.
func Kinds() map[manifest.Type]resource.Kind {
	return map[manifest.Type]resource.Kind{
		// Software.
		manifest.TypePackage:    software.Packages(),
		manifest.TypeRepository: software.Repositories(),

		// Files.

		// The system.

		// Commands.
	}
}
