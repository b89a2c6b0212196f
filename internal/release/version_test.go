package release_test

import (
	"cmp"
	"testing"

	"kedge/internal/release"
)

func TestVersions(t *testing.T) {
	// In ascending order; the names within a row are equal.
	ladder := [][]string{
		{"", "main", "0123456789ab", "v1", "1.2", "1.2.3.4", "01.2.3", "V1.2.3", "vv1.2.3", "1.2.3-01", "1.2.3+", "2026.8.25", "2026.10.5",
			"2026.13.01", "2026.02.30", "2026.08.18.1045", "2026.08.18.94500", "2026.08.18.250000", "2026.08.18.104500.5", "2026.08.18-rc1"},
		{"0.0.0"}, {"v1.2.3-alpha"}, {"1.2.3-rc.2"}, {"v1.2.3-rc.10"}, {"v1.2.3", "1.2.3", "v1.2.3+build.7"}, {"1.10.0"},
		{"2026.08.18", "v2026.08.18", "v2026.8.18", "2026.08.18.000000"}, {"2026.08.18.094500"}, {"2026.08.18.104500"}, {"2026.10.25"}, {"2027.01.01"},
		{"99999999999999999999.0.0"},
	}
	for i, row := range ladder {
		for _, a := range row {
			if release.IsVersion(a) != (i > 0) {
				t.Errorf("IsVersion(%q) is wrong", a)
			}
			for j, others := range ladder {
				for _, b := range others {
					if got := release.CompareVersions(a, b); got != cmp.Compare(i, j) {
						t.Errorf("CompareVersions(%q, %q) = %d", a, b, got)
					}
				}
			}
		}
	}
}
