package conffile

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// Few names make most of the drawn files define something twice, in each of the ways that TOML allows or forbids.
func TestTOMLIsReadAsItsLibraryReadsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	valid := 0
	const files = 20_000
	for range files {
		var text strings.Builder
		for range random.IntN(7) {
			key := pick("a", "b", `"a"`, "a.a", "a.b", "b . a", "a.b.c", `''`)
			value := pick("1", "-0.5e3", "true", `"x\u00e9"`, "'''\nx'''", "[]", "[1, # c\n[2]]", "{}", "{b.c = 1}", "[{a = 1}, {a = 2}]",
				"1979-05-27 07:32:00", "07:32:00", "0x1F", "{a = 1, a = 2}", "1979-13-01", "9223372036854775808", "1 2")
			text.WriteString(pick("["+key+"]", "[["+key+"]]", key+" = "+value, key+"="+value) + pick("\n", "\r\n", " # c\n"))
		}
		want := map[string]any{}
		wantErr := toml.Unmarshal([]byte(text.String()), &want)
		got, err := parseTOML(text.String())
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("%q: got the error %v, want %v", &text, err, wantErr)
		}
		if err != nil {
			continue
		}
		if valid++; !reflect.DeepEqual(map[string]any(got.(*tomlFile).data), meaning(want)) {
			t.Fatalf("%q: got %v, want %v", &text, got.(*tomlFile).data, want)
		}
	}
	if valid < files/10 || valid > files*9/10 {
		t.Errorf("%d of %d files are valid, so one side is hardly tested", valid, files)
	}
}
