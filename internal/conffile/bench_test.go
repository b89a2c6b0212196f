package conffile_test

import (
	"fmt"
	"strings"
	"testing"

	"kedge/internal/conffile"
)

// BenchmarkApply sets 40 new keys in files of two sizes. Ten times the keys should take ten times as long.
func BenchmarkApply(b *testing.B) {
	var entries []conffile.Entry
	for i := range 40 {
		entries = append(entries, conffile.Entry{Key: conffile.Key{fmt.Sprint("new", i)}, Value: "x"})
	}
	for _, file := range []struct {
		format           conffile.Format
		head, line, foot string
	}{
		{conffile.INI, "", "key%d = 1\n", ""},
		{conffile.Env, "", "key%d=1\n", ""},
		{conffile.JSON, "{\n", "  \"key%d\": 1,\n", "  \"last\": 1\n}\n"},
		{conffile.YAML, "", "key%d: 1\n", ""},
		{conffile.TOML, "", "key%d = 1\n", ""},
	} {
		for _, keys := range []int{2_000, 20_000} {
			b.Run(fmt.Sprintf("%s/%d", file.format, keys), func(b *testing.B) {
				var lines strings.Builder
				for i := range keys {
					fmt.Fprintf(&lines, file.line, i)
				}
				text := file.head + lines.String() + file.foot
				for b.Loop() {
					if _, changed, err := (conffile.Syntax{Format: file.format}).Apply(text, entries); err != nil || len(changed) != len(entries) {
						b.Fatal(changed, err)
					}
				}
			})
		}
	}
}
