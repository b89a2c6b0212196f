package manifest

import "strings"

// SysctlName returns the dotted spelling of a kernel parameter. As in sysctl.d, if the first separator
// is a slash, dots and slashes change places.
func SysctlName(name string) string {
	if first := strings.IndexAny(name, "./"); first < 0 || name[first] == '.' {
		return name
	}
	return swapSeparators(name)
}

// SysctlPath is the file of a kernel parameter.
func SysctlPath(name string) string { return "/proc/sys/" + swapSeparators(SysctlName(name)) }

func swapSeparators(name string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(name) }
