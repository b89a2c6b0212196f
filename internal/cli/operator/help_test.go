package operator_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"kedge/internal/cli"
)

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, below := range cmd.Commands() {
		all = append(all, everyCommand(below)...)
	}
	return all
}

var (
	invocation = regexp.MustCompile(`(?m)(?:^[ \t]*(?:\$ )?|sudo |\| |&& |\$\()kedge ((?:'[^'\n]*'|"[^"\n]*"|[^|<>#;&)\n])*)`)
	word       = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	shellBlock = regexp.MustCompile("(?s)```(?:sh|bash|console)\n.*?```")
	inlineCode = regexp.MustCompile("`(kedge [^`\n]+)`")
)

// checkCommands requires that each kedge command of a text exists and has its flags. Prose may leave
// arguments and the values of flags out, so only whole commands must have the right ones.
func checkCommands(t *testing.T, where, text string, whole bool) (found int) {
	t.Helper()
	for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
		found++
		root := cli.Root()
		root.InitDefaultHelpCmd()
		root.InitDefaultCompletionCmd()
		cmd, args, err := root.Find(word.FindAllString(match[1], -1))
		if err == nil {
			cmd.InitDefaultHelpFlag()
			cmd.InitDefaultVersionFlag()
			if !whole {
				args = append(args, "1s")
			}
			err = cmd.ParseFlags(args)
		}
		if rest := cmd.Flags().Args(); err == nil && whole {
			err = cmd.ValidateArgs(rest)
		} else if err == nil && cmd.HasSubCommands() && len(rest) > 1 {
			err = cmd.ValidateArgs(rest)
		}
		if err != nil {
			t.Errorf("%s: kedge %s: %v", where, match[1], err)
		}
	}
	return found
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	for _, cmd := range everyCommand(cli.Root()) {
		if checkCommands(t, cmd.CommandPath(), cmd.Example, true) == 0 || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	}
}

func TestTheManualsNameRealCommands(t *testing.T) {
	const top = "../../.."
	found := 0
	err := filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		name := strings.TrimPrefix(path, top+"/")
		for _, block := range shellBlock.FindAll(text, -1) {
			found += checkCommands(t, name, string(block), true)
		}
		for _, code := range inlineCode.FindAllSubmatch(text, -1) {
			found += checkCommands(t, name, string(code[1]), false)
		}
		return err
	})
	if err != nil || found < 50 {
		t.Fatalf("found only %d commands: %v", found, err)
	}
}
