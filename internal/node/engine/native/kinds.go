package native

import (
	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/resource/account"
	"kedge/internal/node/resource/archive"
	"kedge/internal/node/resource/check"
	"kedge/internal/node/resource/directory"
	"kedge/internal/node/resource/exec"
	"kedge/internal/node/resource/file"
	"kedge/internal/node/resource/line"
	"kedge/internal/node/resource/mount"
	"kedge/internal/node/resource/service"
	"kedge/internal/node/resource/setting"
	"kedge/internal/node/resource/software"
	"kedge/internal/node/resource/symlink"
	"kedge/internal/node/resource/sysctl"
)

// Kinds is the implementation of each type of resource.
func Kinds() map[manifest.Type]resource.Kind {
	return map[manifest.Type]resource.Kind{
		// Software.
		manifest.TypePackage:    software.Packages(),
		manifest.TypeRepository: software.Repositories(),

		// Files.
		manifest.TypeFile:      file.Kind(),
		manifest.TypeDirectory: directory.Kind(),
		manifest.TypeSymlink:   symlink.Kind(),
		manifest.TypeArchive:   archive.Kind(),
		manifest.TypeCheckout:  archive.CheckoutKind(),
		manifest.TypeSetting:   setting.Kind(),
		manifest.TypeLine:      line.Kind(),
		manifest.TypeBlock:     line.BlockKind(),

		// The system.
		manifest.TypeService: service.Kind(),
		manifest.TypeSysctl:  sysctl.Kind(),
		manifest.TypeUser:    account.UserKind(),
		manifest.TypeGroup:   account.GroupKind(),
		manifest.TypeMount:   mount.Kind(),

		// Commands.
		manifest.TypeExec:   exec.Kind(),
		manifest.TypeScript: exec.ScriptKind(),
		manifest.TypeCheck:  check.Kind(),
	}
}
