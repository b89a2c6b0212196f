// Package cli holds the commands of kedge. Each one parses, calls and prints.
package cli

import (
	"github.com/spf13/cobra"

	"kedge/internal/terminal"
	"kedge/internal/version"
)

// Main runs kedge and returns its exit code.
func Main() int { return terminal.Run(Root()) }

// Root builds the command tree.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:     "kedge",
		Short:   "Keep Linux machines in the state that a git repository describes",
		Version: version.Get().String(),
	}
	root.AddCommand(terminal.VersionCommand(root.Name()))
	addGroup(root, "In a fleet repository:", repositoryCommands()...)
	addGroup(root, "On a machine:", machineCommands()...)
	return root
}

func repositoryCommands() []*cobra.Command {
	return []*cobra.Command{initCommand(), validateCommand(), renderCommand(), explainCommand(), affectedCommand(), schemaCommand(),
		boundaryCommand(),
	}
}

func machineCommands() []*cobra.Command {
	return []*cobra.Command{
		planCommand(),
		applyCommand(),
		enrollCommand(),
		agentCommand(),
		statusCommand(),
		driftCommand(),
		pauseCommand(),
		unpauseCommand(),
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
