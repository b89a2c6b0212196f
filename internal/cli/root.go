// Package cli holds the commands of kedge. Each one parses, calls and prints.
package cli

import (
	"os"

	"github.com/spf13/cobra"

	"kedge/internal/cli/operator"
	"kedge/internal/terminal"
	"kedge/internal/version"
)

// Main runs kedge and returns its exit code.
func Main() int {
	// Most of the tree is the operator's, and a pass on a machine should not pay for building it.
	root := localRoot()
	if found, _, _ := root.Find(os.Args[1:]); found == root {
		addOperatorCommands(root)
	}
	return terminal.Run(root)
}

// Root builds the whole command tree.
func Root() *cobra.Command {
	root := localRoot()
	addOperatorCommands(root)
	return root
}

func addOperatorCommands(root *cobra.Command) {
	addGroup(root, "With a control plane:", operator.Commands()...)
}

func localRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "kedge",
		Short: "Keep Linux machines in the state that a git repository describes",
		Example: `  kedge init fleet                  # start a repository
  sudo kedge apply --repo fleet     # converge this machine
  kedge deploy v1.30.0 --preview    # roll a release out to a fleet`,
		Version: version.Get().String(),
	}
	root.AddCommand(terminal.VersionCommand(root.Name()), guardCommand())
	addGroup(root, "In a fleet repository:", repositoryCommands()...)
	addGroup(root, "On a machine:", machineCommands()...)
	return root
}

func repositoryCommands() []*cobra.Command {
	return []*cobra.Command{initCommand(), validateCommand(), renderCommand(), explainCommand(), affectedCommand(), schemaCommand(),
		moduleCommand(), boundaryCommand(),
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
