package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"kedge/internal/fleet"
)

// chain is a use of the first of some modules, each of which has what body gives for the name of the next.
func chain(length int, header string, body func(next string) string) string {
	return "@M0 top\n" + repeated(length, func(i int) string {
		text := fmt.Sprintf("-- m%d/module.yaml --\n@Module M%d\n%s\n", i, i, header)
		if i < length-1 {
			text += body(fmt.Sprint("M", i+1)) + "\n"
		}
		return text
	})
}

func TestLimitsOfModules(t *testing.T) {
	once := func(next string) string { return "@" + next + " x" }
	hundred := "[" + strings.Repeat("1, ", 100) + "]"
	doubling := "@M top\n-- m/module.yaml --\n@Module M\nlocals:\n  l0: " + strings.Repeat("x", 100) + "\n"
	for name, c := range map[string]struct{ fleet, want string }{
		"a module that uses itself": {"@M top\n-- m/module.yaml --\n@Module M\n@M again\nwhen: false", "a module cannot use itself: M uses M[again] at m/module.yaml:"},
		"two that use each other":   {chain(2, "", once) + "@M0 back", "a module cannot use itself: M0 uses M1[x] at m0/module.yaml:9:7, M1 uses M0[back] at m1/module.yaml:"},
		"depth":                     {chain(17, "", once), "M0 is past the nesting limit of 16 modules"},
		"fan-out": {chain(16, "locals: {list: "+hundred+"}", func(next string) string {
			return "@" + next + " '{{ item.key }}'\nforEach: locals.list"
		}), "the host is past the limit of 10000 uses of modules"},
		"a list that doubles": {doubling + repeated(50, func(i int) string {
			return fmt.Sprintf("  l%d: ['{{ locals.l%d }}', '{{ locals.l%[2]d }}']\n", i+1, i)
		}), "the template is past the output limit"},
		"a text that doubles": {doubling + repeated(50, func(i int) string {
			return fmt.Sprintf("  l%d: '{{ locals.l%d }}{{ locals.l%[2]d }}'\n", i+1, i)
		}), "the template is past the output limit"},
		"text in all": {chain(3, "locals: {list: "+hundred+`, text: '{{ len (printf "%s%[1]s%[1]s%[1]s" locals.base) }}', base: `+strings.Repeat("x", 1<<18)+`}`, func(next string) string {
			return "@" + next + " '{{ item.key }}'\nforEach: locals.list"
		}), "the host is past the limit of 256 MiB of text in modules"},
	} {
		t.Run(name, func(t *testing.T) { failsWith(t, fleet.Validate(tree(c.fleet), fleet.Target{}).Err(), c.want) })
	}
	same(t, fleet.Validate(tree(chain(16, "", once)), fleet.Target{}).Err(), nil)
}
