package fleet_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

func execOf(t *testing.T, desired string, target fleet.Target) *manifest.Resource {
	t.Helper()
	return find(t, resolve(t, tree("values: {own: 'a; b', over: x}\n@Exec e\ndesired: {creates: /x, "+desired+"}"), target), "Exec[e]")
}

// The real shells judge: whatever is let through must come out of printf as it went in.
func TestOutsideTextIsRefusedOrReachesTheProgramAsItIs(t *testing.T) {
	texts := []string{
		"plain-1.0", "1.0~rc1", "né", "two words", "a;echo b", "$(echo b)", "`echo b`", "$HOME", "a$", "it's", `say "b"`, `back\slash`, `end\`, `a\"`,
		"a\necho b", "a\nEOF\necho b", "*", "~", "#a", "a#b", "a&&echo b", "a|cat", "{a,b}", "a' 'b", `a" "b`, "a\\\nb", "(a)", " a",
	}
	// Each script has the texts that it must let through.
	scripts := map[string][]string{
		`printf '%s|' {{ values.v }}`:                           {"plain-1.0", "1.0~rc1", "né", "a#b"},
		`printf '%s|' '{{ values.v }}'`:                         {"two words", "$(echo b)", `back\slash`, "a\necho b"},
		`printf '%s|' "{{ values.v }}"`:                         {"two words", "it's", "*", "a;echo b"},
		`printf '%s|' {{ shellQuote values.v }}`:                texts,
		`{{ printf "printf '%%s|' %s" (shellQuote values.v) }}`: texts,
		`printf '%s|' {{ print "'" values.v "'" }}`:             {"two words"},
		`printf '%s|' {{ quote values.v }}`:                     {"two words"},
		`printf '%s|' {{ printf "%.99s" values.v }}`:            {"plain-1.0"},
		`printf '%s|' "${unset:-{{ values.v }}}"`:               {"plain-1.0"},
		"printf '%s|' \"`printf %s '{{ values.v }}'`\"":         {"two words"},
		`printf '%s|' "$(printf %s {{ shellQuote values.v }})"`: texts,
		"printf '%s|' \"$(cat <<EOF\n{{ values.v }}\nEOF\n)\"":  {"two words", `say "b"`},
		"cat <<'EOF' | sed '$s/$/|/'\n{{ values.v }}\nEOF\n":    {"$HOME", "a\necho b", `back\slash`},
	}
	dir := t.TempDir()
	for script, allowed := range scripts {
		for _, text := range texts {
			r := execOf(t, fmt.Sprintf("command: %q", script), fleet.Target{Values: map[string]any{"v": text}})
			args := r.Desired.(*manifest.Exec).Command
			if r.Err != nil {
				if failsWith(t, r.Err, "the shell would interpret values.v in command"); args != nil || strings.Contains("\x00"+strings.Join(allowed, "\x00")+"\x00", "\x00"+text+"\x00") {
					t.Errorf("%s with %q is refused, and has the command %q", script, text, args)
				}
				continue
			}
			for _, shell := range []string{"sh", "bash"} {
				command := exec.CommandContext(t.Context(), shell, args[1:]...)
				command.Dir = dir
				if out, err := command.CombinedOutput(); err != nil || strings.TrimSuffix(string(out), "\n") != text+"|" {
					t.Errorf("%s made %q of %q in %s (%v)", shell, out, text, script, err)
				}
			}
		}
	}
}

func TestWhereTextComesFromDecidesWhetherItMayBeCode(t *testing.T) {
	const code = "$(a); b"
	target := fleet.Target{
		Labels: map[string]string{"l": code}, Facts: map[string]any{"f": code}, Secret: secretsOf(map[string]string{"s": code}),
		Values: map[string]any{"over": code, "list": []any{"a", code}, "map": map[string]any{code: "x"}},
	}
	for desired, source := range map[string]string{
		`command: "{{ values.own }}"`:                                     "",
		`command: "{{ shellCode values.over }}"`:                          "",
		`command: [echo, "{{ values.over }}"]`:                            "",
		`command: [sh, -c, 'echo "$0"', "{{ values.over }}"]`:             "",
		`command: 'echo "$V"', env: {V: "{{ values.over }}"}`:             "",
		`command: "{{ if values.over }}a; b{{ end }}"`:                    "",
		`command: "{{ values.over }}"`:                                    "values.over in command",
		`command: 'echo "{{ shellQuote values.over }}"'`:                  "values.over in command",
		`command: "echo '{{ shellQuote values.over }}'"`:                  "values.over in command",
		`command: [sudo, /bin/bash, -ec, "echo {{ values.over }}"]`:       "values.over in command",
		`command: x, unless: "echo {{ labels.l }}"`:                       "labels.l in unless",
		`command: [sudo, bash, -es], input: "echo {{ values.over }}"`:     "values.over in input",
		`command: "sh -e", input: "echo {{ values.over }}"`:               "values.over in input",
		`command: [sh, /read.sh], input: "{{ values.over }}"`:             "",
		`command: x, onlyIf: "echo {{ facts.f }}"`:                        "facts.f in onlyIf",
		`command: x, undo: "echo {{ secrets.s }}"`:                        "secrets.s in undo",
		`command: 'echo {{ join " " values.list }}'`:                      "values.list.1",
		`command: 'echo {{ toJson values.map }}'`:                         "a key of values.map",
		`command: '{{ range $k, $v := values.map }}{{ $k }}{{ end }}'`:    "a key of values.map",
		`command: '{{ range $k, $v := values.map }}{{ $v }}; x{{ end }}'`: "",
	} {
		if err := execOf(t, desired, target).Err; source != "" {
			failsWith(t, err, "the shell would interpret "+source)
		} else if err != nil {
			t.Errorf("%s: %v", desired, err)
		}
	}
}

func TestValidateJudgesCommands(t *testing.T) {
	report := fleet.Validate(tree(`
@Exec seen
desired: {command: [login, "{{ secrets.s }}"], creates: /x}
@Exec unseen
desired: {command: [login], input: "{{ secrets.s }}", env: {S: "{{ secrets.s }}"}, creates: /x}
@Check "c{{ item.key }}"
forEach: values.list
desired: {command: "test -e {{ item.value }}"}
`), fleet.Target{Values: map[string]any{"list": []any{"fine", "not fine"}}})
	same(t, []int{len(report.Warnings), len(report.Errors)}, []int{1, 1})
	failsWith(t, report.Warnings, "command of Exec[seen] holds a secret, which every user can see")
	failsWith(t, report.Errors, "the shell would interpret values.list.1 in command")
}
