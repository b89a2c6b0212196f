package release

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/semver"
)

// IsVersion reports whether name is SemVer (1.2.3, v1.2.3-rc.1) or padded CalVer (2026.08.18, 2026.08.18.104500).
// A name that begins with four digits must be such a date, so 2026.8.25 is no version.
func IsVersion(name string) bool {
	key, _ := orderKey(name)
	return key != ""
}

// CompareVersions orders two names as cmp.Compare does. A date counts as the SemVer with the same three
// numbers. Names that are not versions equal each other and come before all versions.
func CompareVersions(a, b string) int {
	keyA, clockA := orderKey(a)
	keyB, clockB := orderKey(b)
	return cmp.Or(semver.Compare(keyA, keyB), cmp.Compare(clockA, clockB))
}

// orderKey returns the canonical SemVer for name, or nothing, and a CalVer's time of day.
func orderKey(name string) (key, clock string) {
	bare := strings.TrimPrefix(name, "v")
	for _, layout := range []string{"2006.01.02", "2006.01.02.150405"} {
		if date, err := time.Parse(layout, bare); err == nil && len(bare) == len(layout) {
			return fmt.Sprintf("v%d.%d.%d", date.Year(), date.Month(), date.Day()), date.Format("150405")
		}
	}
	withoutBuild, _, _ := strings.Cut("v"+bare, "+")
	if bare == name && strings.Index(name, ".") == len("2006") || semver.Canonical("v"+bare) != withoutBuild {
		return "", ""
	}
	return withoutBuild, "000000"
}
