package plain_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"kedge/internal/boundary"
	"kedge/internal/boundary/plain"
	"kedge/internal/boundary/recordtest"
)

// saved lists the ways in which editors store one text.
func saved(text string) map[string]string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	return map[string]string{
		"clean": text, "BOM": "\ufeff" + text, "CRLF": windows, "CR": strings.ReplaceAll(text, "\n", "\r"), "UTF-16": utf16,
		"no final newline": strings.TrimSuffix(text, "\n"), "trailing spaces": strings.ReplaceAll(text, "\n", " \t\n"),
	}
}

func TestBlocks(t *testing.T) {
	const text = `# a comment
resource machine "web" { size = "a } # b"  url = https://a.example/x  empty = "" }

/* resource queue "off" {
   a = 1 } */
resource "queue" "jobs"
{
  resource = 6, retention=72 // hours
  package.g++ = 4:12.2 # pinned
} resource network lan {}
`
	for name, data := range saved(text) {
		t.Run(name, func(t *testing.T) {
			record, err := plain.Blocks("f", data)
			if err != nil {
				t.Fatal(err)
			}
			recordtest.Expect(t, record, "f", `
				2 machine.web.size = a } # b
				2 machine.web.url = https://a.example/x
				2 machine.web.empty =
				8 queue.jobs.resource = 6
				8 queue.jobs.retention = 72
				9 queue.jobs.package.g++ = 4:12.2`)
		})
	}
}

func TestLines(t *testing.T) {
	const text = `# a comment

machine/web	package.nginx = 1.10  # pinned
machine/web colour=#fff
queue/jobs  file./etc/motd.mode = "two words"
`
	for name, data := range saved(text) {
		t.Run(name, func(t *testing.T) {
			record, err := plain.Lines("f", data)
			if err != nil {
				t.Fatal(err)
			}
			recordtest.Expect(t, record, "f", `
				3 machine.web.package.nginx = 1.10
				4 machine.web.colour = #fff
				5 queue.jobs.file./etc/motd.mode = two words`)
		})
	}
}

func TestInventoryAndChanges(t *testing.T) {
	for name, data := range saved("# items\na.b.c  Resource\n\nx.y[\"k\"].z\tcontent # why\na.b.c resource\n") {
		items, err := plain.Inventory("f", data)
		want := []boundary.Item{{Name: "a.b.c", Layer: boundary.Resource}, {Name: `x.y["k"].z`, Layer: boundary.Content}}
		if err != nil || !cmp.Equal(items, want) {
			t.Errorf("%s: got %v, %v", name, items, err)
		}
	}
	for name, data := range saved("a.b.c # twice\n\na.b.c\n") {
		changes, err := plain.Changes("f", data)
		if err != nil || len(changes) != 2 || changes[1] != (boundary.Change{Item: "a.b.c", At: boundary.Position{File: "f", Line: 3}}) {
			t.Errorf("%s: got %v, %v", name, changes, err)
		}
	}
}

func TestRedefinitionIsRemarkedOn(t *testing.T) {
	record, _ := plain.Lines("f", "a/b c = 1\na/b c = 1\na/b c = 2\n")
	if len(record.Remarks) != 1 || record.Remarks[0].Text != "a.b.c has another value on line 2; this later one counts" {
		t.Errorf("got %v", record.Remarks)
	}
}

func TestEmptyRecordIsFlagged(t *testing.T) {
	for _, read := range []func(file, data string) (boundary.Record, error){plain.Blocks, plain.Lines} {
		record, _ := read("f", "")
		recordtest.Expect(t, record, "f", "0 ! the record defines nothing")
	}
}

func failure[T any](read func(file, data string) (T, error)) func(string) error {
	return func(data string) error {
		_, err := read("f", data)
		return err
	}
}

var (
	blocks, lines      = failure(plain.Blocks), failure(plain.Lines)
	inventory, changes = failure(plain.Inventory), failure(plain.Changes)
)

func TestErrorsNameTheLine(t *testing.T) {
	for _, test := range []struct {
		read       func(string) error
		data, want string
	}{
		{blocks, "\nblock a \"b\" {}", "f:2: expected resource TYPE"},
		{blocks, "resource a \"b\" {\n c = 1\n", "f:1: the block is never closed"},
		{blocks, "resource a \"b\" { c = 1\nresource a \"d\" {}", "f:1: the block is never closed"},
		{blocks, "resource a \"b\" {\n c 1 }", "f:2: expected KEY = VALUE"},
		{blocks, "resource a \"b\" {\n c =\n d = 1 }", "f:2: the value of c is missing"},
		{blocks, "resource a \"b\" { c = \"1 }\n", "f:1: the quotes around the value of c are never closed"},
		{blocks, "resource a \"b\" { c = [1, 2] }", "f:1: "},
		{blocks, "resource a \"b\" { c = 'x' }", "f:1: "},
		{blocks, "resource a \"b\" { c = 1 }\n}", "f:2: "},
		{blocks, "resource a \"b\" {\n/* c = 1 }", "f:2: the comment is never closed"},
		{lines, "\n\nmachine.web a = 1", "f:3: expected TYPE/NAME KEY = VALUE"},
		{lines, "machine/web a =", "f:1: the value of a is missing"},
		{lines, "machine/web a = 1 b = 2", "f:1: more follows the value of a"},
		{lines, "machine/web a = 'x'", "f:1: "},
		{lines, "machine/web a = “x”", "f:1: "},
		{inventory, "a.b.c content\na.b.d", "f:2: expected an item and its layer"},
		{inventory, "a.b.c contents", "f:1: expected an item and its layer"},
		{inventory, "a.b.c content\na.b.c resource", "f:2: a.b.c is already listed as content"},
		{changes, "a.b.c\na.b.c a.b.d", "f:2: expected one item"},
	} {
		t.Run(test.data, func(t *testing.T) { recordtest.ExpectError(t, test.read(test.data), test.want) })
	}
}

// FuzzReaders checks that no input hangs or panics, that every error has a position, and that no line of a
// configuration record is dropped.
func FuzzReaders(f *testing.F) {
	f.Add("resource a \"b\" { c = 1 /* d */ e = \"f\" }\n")
	f.Add("machine/web a = \"1\" # b\n")
	f.Add("a.b.c content\n")
	f.Fuzz(func(t *testing.T, data string) {
		for _, read := range []func(string) error{blocks, lines, inventory, changes} {
			if err := read(data); err != nil && !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("no position in %v", err)
			}
		}
		record, err := plain.Lines("f", data)
		if err != nil || !utf8.ValidString(data) || strings.ContainsAny(data, "#\r") || strings.Contains(data, "//") || strings.Contains(data, "/*") {
			return
		}
		written := 0
		for line := range strings.Lines(strings.TrimPrefix(data, "\ufeff")) {
			if strings.TrimSpace(line) != "" {
				written++
			}
		}
		if len(record.Definitions) != written {
			t.Errorf("read %d of %d lines", len(record.Definitions), written)
		}
	})
}
