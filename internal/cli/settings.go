package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/suggest"
	"kedge/internal/fleet/yamldoc"
	"kedge/internal/node/host"
)

const settingsFile = host.SettingsFile

// useSettings makes a command fill in the named flags, where they are not given, from KEDGE_* variables
// and then from the agent's settings file. No names mean all flags, and then the file may hold no others.
func useSettings(cmd *cobra.Command, names ...string) {
	config := cmd.Flags().String("config", "", "the agent's settings `file` (default "+settingsFile+" in the root)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		flags := map[string]*pflag.Flag{}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name == "config" || slices.Contains(names, flag.Name) || names == nil && flag.Name != "help" {
				flags[flag.Name] = flag
			}
		})
		if err := setFromEnvironment(flags); err != nil {
			return err
		}
		delete(flags, "config")
		path := cmp.Or(*config, filepath.Join(cmd.Flag("root").Value.String(), settingsFile))
		data, err := os.ReadFile(path)
		switch {
		// A file that only root can read holds the settings of root's agent.
		case *config == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the settings: %w", err)
		}
		if problem := setFromFile(flags, data, names == nil); problem != nil {
			return fmt.Errorf("%s:%d:%d: %s", path, problem.Line, problem.Column, problem.Message)
		}
		return nil
	}
}

// checkSettings says why an agent would refuse to start with this text as its settings file.
// It does not open the files that the settings name, which the same pass may be about to write.
func checkSettings(text []byte) error { return checkSettingsUnder(nil, text) }

// checkSettingsUnder is checkSettings for an agent that is also given these flags, which win over the file.
func checkSettingsUnder(given map[string]string, text []byte) error {
	var f agentFlags
	var cmd cobra.Command
	f.register(&cmd)
	flags := map[string]*pflag.Flag{}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flags[flag.Name] = flag })
	for name, value := range given {
		if err := cmd.Flags().Set(name, value); err != nil {
			return err
		}
	}
	if problem := setFromFile(flags, text, true); problem != nil {
		return fmt.Errorf("line %d, column %d: %s", problem.Line, problem.Column, problem.Message)
	}
	return f.check(&cmd)
}

func setFromEnvironment(flags map[string]*pflag.Flag) error {
	for name, flag := range flags {
		variable := "KEDGE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		value := os.Getenv(variable)
		if value == "" || flag.Changed {
			continue
		}
		values := []string{value}
		if repeatable(flag) {
			values = strings.Split(value, ",")
		}
		if err := setFlag(flag, values); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

func setFromFile(flags map[string]*pflag.Flag, data []byte, strict bool) *yamldoc.Error {
	at := func(node *yaml.Node, format string, args ...any) *yamldoc.Error {
		return &yamldoc.Error{Line: node.Line, Column: node.Column, Message: fmt.Sprintf(format, args...)}
	}
	documents, problems := yamldoc.Parse(data)
	switch {
	case len(problems) > 0:
		return &problems[0]
	case len(documents) == 0:
		return nil
	case len(documents) > 1:
		return at(documents[1], "the settings must be one document")
	case documents[0].Kind != yaml.MappingNode:
		return at(documents[0], "the settings must be lines of the form name: value")
	}
	seen := map[string]bool{}
	for key, value := range yamldoc.Pairs(documents[0]) {
		name := strings.ToLower(strings.ReplaceAll(key.Value, "_", "-"))
		flag := flags[name]
		switch {
		case seen[name]:
			return at(key, "%s is set twice", name)
		case flag == nil && strict:
			return at(key, "unknown setting %q%s", key.Value, suggest.Hint(name, maps.Keys(flags)))
		case flag == nil || flag.Changed || yamldoc.IsNull(value):
		case value.Kind != yaml.ScalarNode && !repeatable(flag):
			return at(value, "%s takes one value", name)
		default:
			if err := setFlag(flag, textsOf(value)); err != nil {
				return at(value, "%s: %v", name, err)
			}
		}
		seen[name] = true
	}
	return nil
}

// textsOf spells a value as repeated flags would: a list item by item, and a map as key=value.
func textsOf(node *yaml.Node) []string {
	var texts []string
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range yamldoc.Pairs(node) {
			texts = append(texts, key.Value+"="+value.Value)
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			texts = append(texts, item.Value)
		}
	default:
		texts = []string{node.Value}
	}
	return texts
}

func repeatable(flag *pflag.Flag) bool {
	_, ok := flag.Value.(pflag.SliceValue)
	return ok
}

func setFlag(flag *pflag.Flag, texts []string) error {
	for _, text := range texts {
		if flag.Value.Type() == "bool" {
			text = cmp.Or(map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[strings.ToLower(text)], text)
		}
		if err := flag.Value.Set(text); err != nil {
			return err
		}
	}
	flag.Changed = true
	return nil
}
