package conffile_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"kedge/internal/conffile"
)

// edit is one case. It sets the keys of a JSON object, or unsets the key after a "-". want is the new text,
// or the error if it starts with "line".
type edit struct{ name, text, change, want string }

func entriesOf(t *testing.T, s conffile.Syntax, change string) []conffile.Entry {
	t.Helper()
	if text, unsets := strings.CutPrefix(change, "-"); unsets {
		key, err := s.ParseKey(text)
		if err != nil {
			t.Fatal(err)
		}
		return []conffile.Entry{{Key: key, Unset: true}}
	}
	var set map[string]any
	decoder := json.NewDecoder(bytes.NewBufferString(change))
	if decoder.UseNumber(); decoder.Decode(&set) != nil {
		t.Fatalf("%s is not JSON", change)
	}
	return conffile.Entries(set)
}

func checkEdits(t *testing.T, s conffile.Syntax, edits []edit) {
	for _, e := range edits {
		t.Run(e.name, func(t *testing.T) {
			got, _, err := s.Apply(e.text, entriesOf(t, s, e.change))
			if err != nil {
				got = err.Error()
			}
			if got != e.want && (err == nil || !strings.HasPrefix(e.want, "line") || !strings.HasPrefix(got, e.want)) {
				t.Errorf("got  %q\nwant %q", got, e.want)
			}
		})
	}
}

func TestINI(t *testing.T) {
	const set = `{"s": {"a": 2}}`
	checkEdits(t, conffile.Syntax{Format: conffile.INI}, []edit{
		{"an empty file", "", set, "[s]\na=2\n"},
		{"a new section follows the file's separator", "[t]\nb : 1\n", set, "[t]\nb : 1\n\n[s]\na : 2\n"},
		{"below its default", "[s]\n#a=1\n#b=1\n[t]\n#a=1\n", set, "[s]\n#a=1\na=2\n#b=1\n[t]\n#a=1\n"},
		{"above the next section's comment", "[s]\nb=1\n\n; about t\n[t]\n", set, "[s]\nb=1\na=2\n\n; about t\n[t]\n"},
		{"at the top", "; file\n\n; about s\n[s]\n", `{"a": 2}`, "; file\na=2\n\n; about s\n[s]\n"},
		{"twice", "[s]\na=0\nb=0\na=1\n", set, "[s]\na=2\nb=0\n"},
		{"in one of two sections", "[s]\na=0\n[s]\nb=1\n", set, "[s]\na=2\n[s]\nb=1\n"},
		{"in both of two sections", "[s]\na=0\n[s]\na=1\n", set, "line 4: s.a stands here and on line 2, in two sections"},
		{"in neither of two sections", "[s]\nb=0\n[s]\nb=1\n", set, "line 3: s.a could go into this section or that of line 1"},
		{"gone from two sections", "[s]\n[s]\n", "-s.a", "[s]\n[s]\n"},
		{"a list", "[s]\na=x\nb=1\n", `{"s": {"a": ["", "y"]}}`, "[s]\na=\na=y\nb=1\n"},
		{"an empty list", "[s]\na=x\nb=1\n", `{"s": {"a": []}}`, "[s]\nb=1\n"},
		{"a comment after the value", "[s]\n  a = 1 ; why\n", set, "[s]\n  ; why\n  a = 2\n"},
		{"a comment in place of the value", "[s]\na = ; why\n", set, "[s]\n; why\na = 2\n"},
		{"a value that starts with a mark", "[s]\na = #fff\n", set, "[s]\na = 2\n"},
		{"a key with no value", "[s]\na\n!includedir /x\n", set, "[s]\na=2\n!includedir /x\n"},
		{"colons in a key", "[s]\nidmap config * : backend = x\nf:m = x\n", `{"s": {"f:m": 2, "idmap config * : backend": 2}}`, "[s]\nidmap config * : backend = 2\nf:m = 2\n"},
		{"a header inside a value", "[s]\nb = x\n  [t]\n  a=1\n", set, "[s]\nb = x\n  [t]\n  a=1\na = 2\n"},
		{"a dotted key goes", "[s]\nb.c=1\n", "-s.b.c", "[s]\n"},
		{"beside a block", "[s]\n# BEGIN x\nb=1\n# END x\n", set, "[s]\n# BEGIN x\nb=1\n# END x\na=2\n"},
		{"bytes that are not UTF-8", "[s]\nb=\xe9\n", set, "[s]\nb=\xe9\na=2\n"},
		{"a key or more of the value", "[s]\na = 1\n  b = 1\n", set, "line 2: s.a may or may not go on below"},
		{"a key or more of a path", "[s]\nb = c:\\\na = 1\n", set, "line 3: s.a may be a key or the rest of the value above"},
		{"after a backslash", "[s]\nb = c:\\\n", set, "line 3: an edit of s.a here would change another key too"},
		{"a key in another case", "[s]\nA=1\n", set, "line 2: s.a is spelt here in another case"},
		{"a section in another case", "\n[S]\n", set, "line 2: s.a is spelt here in another case"},
		{"an open header", "[t]\n[s\n", set, "line 2: invalid INI: a header must be"},
		{"another format", "{\n}\n", set, "line 1: invalid INI: the line is no header, key or comment"},
		{"a no-break space", "[s]\na\u00a0= 1\n", set, "line 2: s.a has a no-break space"},
		{"no key", "[s]\n= 1\n", set, "line 2: invalid INI: a value has no key"},
	})
}

func TestFlat(t *testing.T) {
	checkEdits(t, conffile.Syntax{Format: conffile.Flat, Separator: " = "}, []edit{
		{"the comment stays", "a=1\t\t# why\n", `{"a": "'x # y'"}`, "a='x # y'\t\t# why\n"},
		{"an empty value before a comment", "a = # why\n", `{"a": 2}`, "a =2 # why\n"},
		{"below its default", "# a is a key\n#a = 1 # why\n\t# more\nb = 1\n", `{"a": 2}`, "# a is a key\n#a = 1 # why\na = 2\n\t# more\nb = 1\n"},
		{"a value on deeper lines", "a = x,\n# why\n  y\n", `{"a": 2}`, "line 1: a may or may not go on below"},
		{"inside such a value", "b = x,\n  y,\n  a=1\n", `{"a": 2}`, "line 3: a may be a key or the rest of the value above"},
		{"beside such a value", "b = x,\n  y\na = 1\n", `{"a": 2, "c": 3}`, "b = x,\n  y\na = 2\nc = 3\n"},
		{"in two sections", "[s]\na = 0\n[t]\na = 1\n", `{"a": 2}`, "line 4: a stands here and on line 2, in different sections"},
		{"no separator", "\na 1\n", `{"a": 2}`, `line 2: a is not followed by the separator " = " here`},
	})
	checkEdits(t, conffile.Syntax{Format: conffile.Flat, Separator: " "}, []edit{
		{"a shorter list", "save 1 1\nb 1\nsave 2 2\nsave 3 3\n", `{"save": ["9 9", "2 2"]}`, "save 9 9\nb 1\nsave 2 2\n"},
		{"a sentence is no default", "# a is a key\nb 1", `{"a": 2}`, "# a is a key\nb 1\na 2"},
		{"below two hosts", "Host x\n  a 0\nHost y\n  a 1\n", `{"a": 2}`, "line 2: a may be a key or the rest"},
		{"between braces", "x {\na 0\n}\ny {\na 1\n}\n", `{"a": 2}`, "line 5: a stands here and on line 2"},
		{"another separator", "a=1\n", `{"a": 2}`, `line 1: a is not followed by the separator " " here`},
	})
}

func TestEnv(t *testing.T) {
	checkEdits(t, conffile.Syntax{Format: conffile.Env}, []edit{
		{"export, quotes and a comment stay", "export A='1' # why\n", `{"A": 2}`, "# why\nexport A='2'\n"},
		{"systemd would read the comment too", "A=1 # why\nB= # none\n", `{"A": 1, "B": ""}`, "# why\nA=1\n# none\nB=\"\"\n"},
		{"exported later", "A=1\nexport A=2\n", `{"A": 2}`, "line 2: A stands here and on line 1, and only one of them exports it"},
		{"other quotes say the same", "A=\"x\"\nB='$y'\n", `{"A": "x", "B": "$y"}`, "A=\"x\"\nB='$y'\n"},
		{"an expansion is not the text", "A=\"$y\"\nB=~\n", `{"A": "$y", "B": "~"}`, "A=\"\\$y\"\nB=\"~\"\n"},
		{"after other statements", "if x; then\n  #A=1\n  y\nfi\ncat <<E\nA=1\nE\n", `{"A": 2}`, "if x; then\n  #A=1\n  y\nfi\ncat <<E\nA=1\nE\nA=2\n"},
		{"inside an if", "A=1\nif x; then\n  A=3\nfi\n", `{"A": 1}`, "line 3: A is not alone"},
		{"unset later", "A=1\nunset A\n", `{"A": 1}`, "line 2: A is not alone"},
		{"two on a line", "B=1; A=1\n", "-A", "line 1: A is not alone"},
		{"spaces without quotes", "A=-x -y\n", `{"A": 2}`, "line 1: A is not alone"},
		{"an open quote", "A=1\nB=\"x\n", `{"A": 2}`, "line 2: invalid shell syntax"},
	})
}

func TestSSHD(t *testing.T) {
	const block = "\n# backups\nMatch User git\n  X11Forwarding yes\n"
	checkEdits(t, conffile.Syntax{Format: conffile.SSHD}, []edit{
		{"before the first block", "Port 22\n" + block, `{"X11Forwarding": false}`, "Port 22\nX11Forwarding no\n" + block},
		{"in a block", block, `{"match user git": {"x11forwarding": false, "Banner": "none"}}`, strings.Replace(block, "yes", "no", 1) + "  Banner none\n"},
		{"another user's block", block, `{"Match User Git": {"Banner": "none"}}`, block + "\nMatch User Git\n\tBanner none\n"},
		{"from a block", "Match Address 10.0.0.0/8\nBanner none\n", "-Match Address 10.0.0.0/8.Banner", "Match Address 10.0.0.0/8\n"},
		{"after Match all", "Banner a\nMatch User b\nMatch all\nBanner c\n", `{"Banner": "d"}`, "Banner d\nMatch User b\nMatch all\n"},
		{"an older name", "ChallengeResponseAuthentication yes\n", `{"KbdInteractiveAuthentication": false}`, "ChallengeResponseAuthentication no\n"},
		{"lists", "", `{"AllowUsers": ["a", "b"], "Ciphers": ["c", "d"], "Port": [1, 2]}`, "AllowUsers a b\nCiphers c,d\nPort 1\nPort 2\n"},
		{"no argument", "\nPort\n", `{"Banner": "d"}`, "line 2: invalid sshd_config: the keyword has no argument"},
	})
}

func TestJSON(t *testing.T) {
	const set = `{"s": {"a": [2]}}`
	checkEdits(t, conffile.Syntax{Format: conffile.JSON}, []edit{
		{"an empty file", "", set, "{\n  \"s\": {\n    \"a\": [\n      2\n    ]\n  }\n}\n"},
		{"tabs", "{\n\t\"s\": null\n}", set, "{\n\t\"s\": {\n\t\t\"a\": [\n\t\t\t2\n\t\t]\n\t}\n}"},
		{"one line", `{"b": 1}`, set, `{"b": 1, "s": {"a": [2]}}`},
		{"another spelling", `{"\u0061": 1.50, "b": "\u0078"}`, `{"a": 1.5, "b": "x"}`, `{"\u0061": 1.50, "b": "\u0078"}`},
		{"another type", `{"a": "1", "b": 1.0}`, `{"a": 1, "b": 1}`, `{"a": 1, "b": 1}`},
		{"the first goes", "{\n \"a.b\": 1,\n \"c\": 2\n}", `-"a.b"`, "{\n \"c\": 2\n}"},
		{"another key twice", `{"//": 1, "//": 2}`, `{"a": 2}`, `{"//": 1, "//": 2, "a": 2}`},
		{"its key twice", "{\"s\": {},\n\"s\": {}}", set, "line 2: s stands twice, here and on line 1"},
		{"a comment", "{\"b\": 1,\n/* why */ \"c\": 2}", set, "line 2: invalid JSON: it has a comment"},
		{"a trailing comma", "{\n\"b\": 1,}", set, "line 2: invalid JSON: a comma follows the last item"},
		{"cut short", "{\n\"b\": [1,\n", set, "line 2: invalid JSON: unexpected EOF"},
		{"two values", "{}\n{}", set, "line 2: invalid JSON: a second value"},
		{"an array", "\n[]", set, "line 2: the file holds no JSON object"},
		{"too deep", strings.Repeat("[", 1<<20), set, "line 1: invalid JSON: exceeded max depth"},
	})
}

func TestYAML(t *testing.T) {
	const (
		set    = `{"s": {"a": 2}}`
		shared = "base: &b\n  a: 1\n  t: {c: 1}\ns:\n  <<: *b\nu: *b\n"
	)
	checkEdits(t, conffile.Syntax{Format: conffile.YAML}, []edit{
		{"only comments", "# file\n---\n", set, "# file\n---\ns:\n  a: 2\n"},
		{"below null", "t:\n    b: 1\ns: ~ # why\n", set, "t:\n    b: 1\ns: # why\n    a: 2\n"},
		{"flow style", "{s: {b: 1}}", set, "{s: {b: 1, a: 2}}"},
		{"a block list stays one", "a:\n- x\nb: 1\n", `{"a": ["y", {"k": 1}]}`, "a:\n- \"y\"\n- {k: 1}\nb: 1\n"},
		{"what YAML 1.1 reads otherwise", "a: no\nb: 12:30\nc: 0755\nd: 10.0.0.1\n", `{"a": "no", "b": "12:30", "c": 755, "d": "10.0.0.1"}`, "a: \"no\"\nb: \"12:30\"\nc: 755\nd: 10.0.0.1\n"},
		{"the last key of a mapping goes", "s: # why\n  # more\n  a: 1\nb: 1\n", "-s.a", "s: {} # why\n  # more\nb: 1\n"},
		{"the last line goes, after a block scalar", "b: |\n  x\na: 1", "-a", "b: |\n  x\n"},
		{"a block scalar with no last newline", "b: |\n  x", `{"a": 2}`, "a: 2\nb: |\n  x"},
		{"an override of a merge", shared, set, strings.Replace(shared, "*b\n", "*b\n  a: 2\n", 1)},
		{"an alias is replaced", shared, `{"u": 2}`, strings.Replace(shared, "u: *b", "u: 2", 1)},
		{"an anchor that others use", shared, `{"base": {"a": 2}}`, "line 1: a change of base.a would reach line 6 too"},
		{"behind an alias", shared, `{"u": {"a": 2}}`, "line 6: u.a lies behind the alias *b"},
		{"inside what is merged", shared, `{"s": {"t": {"d": 2}}}`, "line 5: s.t comes from this merge key"},
		{"a merged key cannot go", shared, "-s.a", "line 5: s.a comes from this merge key"},
		{"a value that holds an anchor", "a: [&x 1]\nb: *x\n", `{"a": 2}`, "line 1: an edit of a here would break the file"},
		{"a comment between braces", "s: {b: 1, # why\n  a: 1}\n", "-s.a", "line 2: a cannot be taken from between its braces"},
		{"two documents", "a: 1\n---\nb: 1\n", set, "line 2: a second YAML document"},
		{"its key twice", "s: {}\ns: {}\n", set, "line 2: s stands twice"},
		{"a tab", "s:\n\ta: 1\n", set, "line 2: invalid YAML: a tab indents this line"},
		{"a no-break space", "s:\u00a0x\nt: 1\n", set, "line 2: invalid YAML: mapping values are not allowed in this context; line 1 has a no-break space"},
		{"a list", "\n- a\n", set, "line 2: the file holds no YAML mapping"},
		{"not UTF-8", "a: 1\nb: \xe9\n", set, "line 2: invalid YAML"},
	})
}

func TestTOML(t *testing.T) {
	const set = `{"s": {"a": 2}}`
	checkEdits(t, conffile.Syntax{Format: conffile.TOML}, []edit{
		{"dotted keys", "s.b = 1\n[t]\n", set, "s.b = 1\ns.a = 2\n[t]\n"},
		{"an inline table", "s = { b = 1 }\n", `{"s": {"t": {"a": 2}}}`, "s = { b = 1, t.a = 2 }\n"},
		{"a table that only has tables", "[s.t]\nb = 1\n", set, "[s.t]\nb = 1\n\n[s]\na = 2\n"},
		{"names in quotes", "", `{"io.x": {"a b": "\u007f"}}`, "[\"io.x\"]\n\"a b\" = \"\\u007f\"\n"},
		{"another spelling", "[s]\na = 0x2 # why\n", set, "[s]\na = 0x2 # why\n"},
		{"an array of tables", "\n[[s]]\n", set, "line 2: s is an array of tables"},
		{"a whole table", "\n[s]\n", "-s", "line 2: s is a table"},
		{"not a table", "\ns = 1\n", set, "line 2: s holds no keys"},
		{"a key twice", "b = 1\nb = 2\n", set, "line 2: invalid TOML"},
		{"no quotes", "\nb = x\n", set, "line 2: invalid TOML"},
	})
}

func TestWhatAFormatCannotHoldIsRefused(t *testing.T) {
	for _, test := range []struct {
		format    conffile.Format
		set, want string
	}{
		{conffile.INI, `{"a": "1\nb=2"}`, "a must be one line"},
		{conffile.INI, `{"a": "1\rb=2"}`, "a must be one line"},
		{conffile.INI, `{"a": "1\\"}`, "a ends in a backslash"},
		{conffile.INI, `{"a": " 1"}`, "a starts or ends with a space"},
		{conffile.INI, `{"a": "x ;y"}`, "a has a # or ; that some programs take for a comment"},
		{conffile.INI, `{"a=b": 1}`, "a=b has a separator in its name"},
		{conffile.INI, `{"[s]": 1}`, "[s] has a name that starts with"},
		{conffile.INI, `{"s]": {"a": 1}}`, "s].a must name its section without brackets"},
		{conffile.INI, `{"s": {"t": {"a": 1}}}`, "s.t.a lies too deep"},
		{conffile.INI, `{"a": [[1]]}`, "a must be a single value"},
		{conffile.Flat, `{"a b": 1}`, "a b has the separator in its name"},
		{conffile.Flat, `{"a": "x # y"}`, "a has a # that would start a comment"},
		{conffile.Env, `{"A;b": 1}`, "A;b is not the name of a variable"},
		{conffile.Env, `{"A": [1]}`, "A must be a single value"},
		{conffile.Env, `{"A": "\u0000"}`, "A must be UTF-8"},
		{conffile.SSHD, `{"Match": "all"}`, "Match is not a keyword"},
		{conffile.SSHD, `{"Include": "x"}`, "Include means something else"},
		{conffile.SSHD, `{"Host x": {"Port": 1}}`, "Host x.Port can lie only in a block"},
		{conffile.SSHD, `{"Banner": ""}`, "Banner is empty"},
		{conffile.TOML, `{"a": [null]}`, "a is null"},
		{conffile.JSON, `{"a\nb": 1}`, `"a\nb" is no key`},
	} {
		s := conffile.Syntax{Format: test.format}
		if _, _, err := s.Apply("", entriesOf(t, s, test.set)); err == nil || !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%s in %s: got %v, want %s", test.set, test.format, err, test.want)
		}
	}
}
