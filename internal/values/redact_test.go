package values_test

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kedge/internal/protocol"
	"kedge/internal/values"
)

// masked spells the mask as #.
func masked(text string) string { return strings.ReplaceAll(text, "#", values.Mask) }

func TestRedact(t *testing.T) {
	const awkward = `p@ss "w/ö'rd<`
	for _, test := range []struct {
		secrets    []string
		text, want string
	}{
		{nil, "plain", "plain"},
		{[]string{"", " \n"}, "a \n b", "a \n b"},
		{[]string{"hunter22\n"}, "a hunter22 b hunter22", "a # b #"},
		{[]string{"abcdefg", "efghijk"}, "-abcdefghijk-", "-#-"},
		{[]string{"abababab"}, "ababababab!", "#!"},
		{[]string{"1234"}, "pin 1234, 12\n34", "pin #, 12\n34"},
		{[]string{"RED"}, masked("RED #"), "# #"},
		{[]string{awkward}, `"p@ss \"w/ö'rd<" "p@ss \"w/ö'rd\u003c" "p@ss \"w/\u00f6'rd<" "p@ss \\\"w/ö'rd<"`, `"#" "#" "#" "#"`},
		{[]string{awkward}, `'p@ss "w/ö\'rd<' 'p@ss "w/ö''rd<' 'p@ss "w/ö'"'"'rd<'`, `'#' '#' '#'`},
		{[]string{awkward}, "p%40ss+%22w%2F%C3%B6%27rd%3C p%40ss%20%22w/%C3%B6%27rd%3C", "# #"},
		{[]string{"hunter22"}, "aHVudGVyMjI= aHVudGVyMjI", "# #"},
		{[]string{"first line\r\n  second line\r\n}\r\n"}, "+first line\n+second line\n+}\n", "+#\n+#\n+}\n"},
		{[]string{`{"user": "me", "key": "k-123456"}`}, "user: me\nkey: k-123456", "user: me\nkey: #"},
	} {
		if got := values.NewRedactor(test.secrets...).String(test.text); got != masked(test.want) {
			t.Errorf("%q without %q is %q", test.text, test.secrets, got)
		}
	}
}

func TestRedactsBase64AtAnyOffsetAndWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[!-~]{12,200}`).Draw(t, "secret")
		before, after := rapid.StringN(0, 9, 9).Draw(t, "before"), rapid.StringN(0, 9, 9).Draw(t, "after")
		encoding := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding}).Draw(t, "encoding")
		margin := rapid.SampledFrom([]string{"", "  ", "+", "-  "}).Draw(t, "margin")
		var text strings.Builder
		for line := range slices.Chunk([]byte(encoding.EncodeToString([]byte(before+secret+after))), rapid.IntRange(4, 300).Draw(t, "width")) {
			fmt.Fprintf(&text, "%s%s\r\n", margin, line)
		}
		redactor := values.NewRedactor(secret)
		got := redactor.String(text.String())
		left := strings.Join(strings.Fields(strings.NewReplacer(values.Mask, "", "\n"+margin, "").Replace("\n"+got)), "")
		if len(left) > (len(before)+len(after))*4/3+6 || redactor.String(got) != got {
			t.Fatalf("%q became %q", &text, got)
		}
	})
}

func TestRedactUnits(t *testing.T) {
	triggers := []string{"Exec[failed]"}
	units := []protocol.Unit{
		{Ref: "failed", State: protocol.UnitFailed, Reason: "it failed", Diff: "-a\n+failed\n", Triggers: triggers},
		{Diff: `{"z": "\u0066ailed <", "failed":[1.50, 9123456, true], "q":"a\"b"}`},
	}
	values.NewRedactor("failed", "123456", `"`).Units(units)
	want := []protocol.Unit{
		{Ref: values.Mask, State: protocol.UnitFailed, Reason: masked("it #"), Diff: masked("-a\n+#\n"), Triggers: []string{masked("Exec[#]")}},
		{Diff: masked(`{"z": "# <", "#":[1.50, "9#", true], "q":"a#b"}`)},
	}
	if !reflect.DeepEqual(units, want) || triggers[0] != "Exec[failed]" {
		t.Errorf("got %+v", units)
	}
}

func TestRedactError(t *testing.T) {
	redactor := values.NewRedactor("hunter22")
	if redactor.Error(nil) != nil || !errors.Is(redactor.Error(io.EOF), io.EOF) {
		t.Error("a harmless error changed")
	}
	if err := redactor.Error(fmt.Errorf("hunter22: %w", io.EOF)); err.Error() != masked("#: EOF") || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkRedact(b *testing.B) {
	text := strings.Repeat("+listen_addresses = 'localhost'  # what IP address(es) to listen on\n", 1<<14)
	for _, count := range []int{1, 10, 1000} {
		secrets := make([]string, count)
		for i := range secrets {
			secrets[i] = rand.Text() + "/+"
		}
		b.Run(fmt.Sprintf("build/%d", count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				values.NewRedactor(secrets...).String("File[motd]")
			}
		})
		b.Run(fmt.Sprintf("scan/%d", count), func(b *testing.B) {
			redactor := values.NewRedactor(secrets...)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				redactor.String(text)
			}
		})
	}
}
