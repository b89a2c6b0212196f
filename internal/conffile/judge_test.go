//go:build system

package conffile_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"kedge/internal/conffile"
	"kedge/internal/testbed"
)

// reading is what a program makes of a file.
type reading = map[string]any

// judged has a program read drawn files before and after their edits, all in one batch. want changes a
// reading as an entry should.
func judged(t *testing.T, s conffile.Syntax, seeds uint64, read func(texts []string) []reading, want func(reading, conffile.Entry)) {
	var (
		all   []*drawn
		texts []string
	)
	for seed := range seeds {
		d := draw(s, seed)
		all, texts = append(all, d), append(texts, d.text, apply(t, s, d.text, d.entries))
	}
	readings := read(texts)
	for i, d := range all {
		before, after := readings[2*i], readings[2*i+1]
		for _, e := range d.entries {
			want(before, e)
		}
		for _, e := range d.entries {
			dropEmpty(before, e.Key)
			dropEmpty(after, e.Key)
		}
		if diff := cmp.Diff(before, after); diff != "" {
			t.Fatalf("%+v made of:\n%s\nthis:\n%s\nwhich reads otherwise than declared:\n%s", d.entries, d.text, texts[2*i+1], diff)
		}
	}
}

// dropEmpty removes the containers on the way to a key that hold nothing: TOML's dotted keys leave none behind.
func dropEmpty(r reading, key conffile.Key) {
	if len(key) == 1 {
		return
	}
	inner, _ := r[key[0]].(reading)
	if dropEmpty(inner, key[1:]); len(inner) == 0 {
		delete(r, key[0])
	}
}

func put(r reading, e conffile.Entry, value any) {
	for _, name := range e.Key[:len(e.Key)-1] {
		if r[name] == nil {
			r[name] = reading{}
		}
		r = r[name].(reading)
	}
	if r[e.Key[len(e.Key)-1]] = value; e.Unset {
		delete(r, e.Key[len(e.Key)-1])
	}
}

func textsOf(value any) (texts []any) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

// pythonReaders has no usual parser for flat, and so reads its words as a shell would.
const pythonReaders = `
import configparser, json, re, shlex, sys, tomllib, yaml
def ini(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}
def flat(text):
    found = {}
    for line in re.sub("(?m)^#.*", "", text).replace("\\\n", "").splitlines():
        words = [word for word in shlex.split(line, comments=True, posix=False) if word != "="]
        if words:
            found.setdefault(words[0], []).append(" ".join(words[1:]))
    return found
read = {"ini": ini, "flat": flat, "json": lambda text: json.loads(text or "{}"), "yaml": yaml.safe_load, "toml": tomllib.loads}[sys.argv[1]]
json.dump([read(text) or {} for text in json.load(sys.stdin)], sys.stdout, default=repr)
`

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestPythonReadsTheDeclaredValuesAndNoOtherChange(t *testing.T) {
	t.Parallel()
	for _, s := range syntaxes {
		if s.Format == conffile.Env || s.Format == conffile.SSHD {
			continue
		}
		t.Run(string(s.Format), func(t *testing.T) {
			read := func(texts []string) []reading {
				var stderr bytes.Buffer
				input, _ := json.Marshal(texts)
				python := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", pythonReaders, string(s.Format))
				python.Stdin, python.Stderr = bytes.NewReader(input), &stderr
				output, err := python.Output()
				if err != nil {
					t.Fatal(err, stderr.String())
				}
				return decode[[]reading](t, output)
			}
			judged(t, s, 200, read, func(r reading, e conffile.Entry) {
				value, _ := json.Marshal(e.Value)
				if s.Format == conffile.Flat {
					value, _ = json.Marshal(textsOf(e.Value))
				}
				put(r, e, decode[any](t, bytes.ReplaceAll(value, []byte("1e3"), []byte("1000.0"))))
			})
		})
	}
}

// readEach runs a script on each text, whose file is $f, and returns what it printed.
func readEach(m *testbed.Machine, texts []string, script string) []string {
	files := fstest.MapFS{}
	for i, text := range texts {
		files[fmt.Sprintf("%04d", i)] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	m.Run("rm -rf /srv/drawn")
	m.Copy("/srv/drawn", files)
	return strings.Split(m.Run(`for f in /srv/drawn/*; do `+script+`; printf '\001'; done`), "\x01")[:len(texts)]
}

func TestProgramsReadTheDeclaredValuesAndNoOtherChange(t *testing.T) {
	t.Parallel()
	machine := testbed.Debian(t)
	for name, script := range map[string]string{
		"sh":      `env -i /bin/sh -aec '. "$0"; /usr/bin/env -0' $f`,
		"systemd": `systemd-run --quiet --wait --pipe -p EnvironmentFile=$f env -0`,
	} {
		t.Run(name, func(t *testing.T) {
			read := func(texts []string) (readings []reading) {
				for _, output := range readEach(machine.For(t), texts, script) {
					r := reading{}
					for variable := range strings.SplitSeq(output, "\x00") {
						if name, value, _ := strings.Cut(variable, "="); slices.Contains(envNames, name) {
							r[name] = value
						}
					}
					readings = append(readings, r)
				}
				return readings
			}
			judged(t, conffile.Syntax{Format: conffile.Env}, 40, read, func(r reading, e conffile.Entry) { put(r, e, e.Value) })
		})
	}

	machine.Run("apt-get -qq -y install openssh-server >/dev/null && mkdir -p /run/sshd")
	for block, connection := range map[string]string{"": "user=x,addr=10.0.0.1", sshdBlocks[0]: "user=git,addr=10.0.0.1", sshdBlocks[1]: "user=x,addr=192.0.2.1"} {
		t.Run("sshd "+connection, func(t *testing.T) { judgeSSHD(t, machine.For(t), block, connection) })
	}
}

// judgeSSHD asks about a connection that only one block matches, or none.
func judgeSSHD(t *testing.T, m *testbed.Machine, block, connection string) {
	s, texts := conffile.Syntax{Format: conffile.SSHD}, []string{}
	var all []*drawn
	for seed := range uint64(25) {
		d := draw(s, seed)
		all, texts = append(all, d), append(texts, d.text, apply(t, s, d.text, d.entries))
	}
	var readings []map[string][]any
	for _, output := range readEach(m, texts, `sshd -T -f $f -C host=h,`+connection) {
		r := map[string][]any{}
		for line := range strings.Lines(output) {
			if words := strings.Fields(line); words[0] != "listenaddress" { // which repeats the ports
				r[words[0]] = append(r[words[0]], words[1])
			}
		}
		readings = append(readings, r)
	}
	for i, d := range all {
		want, got := maps.Clone(readings[2*i]), readings[2*i+1]
		// A block's keys come last, as they override the global ones.
		slices.SortStableFunc(d.entries, func(a, b conffile.Entry) int { return len(a.Key) - len(b.Key) })
		for _, e := range d.entries {
			keyword, own := strings.ToLower(e.Key[len(e.Key)-1]), strings.Join(e.Key[:len(e.Key)-1], "")
			switch {
			case own == block && !e.Unset:
				want[keyword] = textsOf(e.Value)
				if yes, is := e.Value.(bool); is {
					want[keyword] = textsOf(map[bool]string{true: "yes", false: "no"}[yes])
				}
			case own == block || own == "":
				// What shows through is a default, or the business of another connection's run.
				delete(want, keyword)
				if !slices.ContainsFunc(d.entries, func(o conffile.Entry) bool {
					return !o.Unset && slices.Equal(o.Key, conffile.Key{block, e.Key[len(e.Key)-1]})
				}) {
					delete(got, keyword)
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%+v made of:\n%s\nthis:\n%s\nwhich reads otherwise than declared:\n%s", d.entries, d.text, texts[2*i+1], diff)
		}
	}
}
