// Package operator holds the commands that speak to a control plane. Each is a verb: a row of data and a
// function, from which one path makes the flags, the checks, the help and the completions.
package operator

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/client"
	"kedge/internal/terminal"
)

const completionTimeout = 3 * time.Second

// Commands builds the operator's commands.
func Commands() []*cobra.Command {
	return commands([]verb{
		loginVerb(), logoutVerb(), deployVerb(), fleetVerb(), releaseVerb(), rolloutVerb(), changeVerb(), machineVerb(),
		environmentVerb(), ringVerb(), roleVerb(), secretVerb(), variableVerb(),
		tokenVerb(), webhookVerb(), accountVerb(), eventVerb(),
	})
}

// verb is one command.
type verb struct {
	// use is its name and its arguments, the optional ones in brackets: "set NAME [VALUE]".
	use         string
	aliases     []string
	short, long string
	// example has one command a line, each without the leading "kedge".
	example string
	options []option
	// names completes the first argument.
	names completer
	// run is nil for a command that only holds verbs.
	run func(*call) error
	// offline means that it runs without a login.
	offline bool
	verbs   []verb
}

func commands(verbs []verb) []*cobra.Command {
	built := make([]*cobra.Command, len(verbs))
	for i := range verbs {
		built[i] = verbs[i].command()
	}
	return built
}

func (v *verb) command() *cobra.Command {
	cmd := terminal.Group(v.use, v.short, commands(v.verbs)...)
	cmd.Aliases, cmd.Long = v.aliases, v.long
	cmd.Example = "  kedge " + strings.ReplaceAll(v.example, "\n", "\n  kedge ")
	if v.run == nil {
		return cmd
	}
	if v.verbs == nil {
		cmd.Args = v.checkArgs
	}
	cmd.RunE = v.execute
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || v.names == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return v.names.complete(cmd, args, typed)
	}
	cmd.Flags().SortFlags = false
	for _, o := range v.options {
		o.register(cmd)
	}
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

// checkArgs never quotes an argument, which may be a secret in the wrong place.
func (v *verb) checkArgs(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(v.use)[1:]
	var fault string
	switch {
	case len(args) > len(wanted):
		fault = "too many arguments"
	case len(args) < len(wanted)-strings.Count(v.use, "["):
		fault = wanted[len(args)] + " is missing"
	case len(args) > 0 && args[0] == "":
		// An unset variable in a script must not pass for the default.
		fault = strings.Trim(wanted[0], "[]") + " is empty"
	default:
		return nil
	}
	return fmt.Errorf("%s\nUsage: %s\n%s", fault, cmd.UseLine(), cmd.Example)
}

func (v *verb) execute(cmd *cobra.Command, args []string) error {
	// Most commands are over before collecting garbage could pay.
	debug.SetGCPercent(400)
	c := newCall(cmd, args, v.options)
	if !v.offline {
		var err error
		if c.api, err = Connect(); err != nil {
			return err
		}
	}
	err := v.run(c)
	if _, explained := errors.AsType[terminal.Exit](err); err != nil && !explained && c.ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return c.explain(err)
}

// completer lists the words that may stand somewhere. It connects only if it needs to.
type completer func(ctx context.Context, connect func() (*client.API, error)) ([]string, error)

func (list completer) complete(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	words, _ := list(ctx, Connect) // a shell has no place for an error
	var fitting []string
	for _, word := range words {
		if strings.HasPrefix(word, typed) {
			fitting = append(fitting, terminal.Line(word))
		}
	}
	return fitting, cobra.ShellCompDirectiveNoFileComp
}

func oneOf[T ~string](choices ...T) completer {
	return func(context.Context, func() (*client.API, error)) (words []string, _ error) {
		for _, choice := range choices {
			words = append(words, string(choice))
		}
		return words, nil
	}
}

// namesAt completes from a list of the API.
func namesAt[T any](path string, name func(T) string) completer {
	return func(ctx context.Context, connect func() (*client.API, error)) (words []string, _ error) {
		api, err := connect()
		if err != nil {
			return nil, err
		}
		objects, err := client.Get[[]T](ctx, api, path)
		for _, object := range objects {
			words = append(words, name(object))
		}
		return words, err
	}
}
