package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"kedge/internal/protocol"
	"kedge/internal/server/control"
	"kedge/internal/terminal"
)

func releaseCommand() *cobra.Command {
	var f accountFlags
	var request protocol.BuildRequest
	build := &cobra.Command{
		Use:     "build [REF]",
		Short:   "Build a release from the account's repository",
		Example: "  kedge-server release build v1.29.1 --data /var/lib/kedge-server --fixes v1.29.0 --mark-latest",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && request.GitRef != "" {
				return errors.New("name the ref once: as REF or with --git-ref")
			} else if len(args) > 0 {
				request.GitRef = args[0]
			}
			return f.asOperator(cmd, func(operator *control.Session) error { return buildRelease(cmd, operator, request, f.json) })
		},
	}
	f.register(build)
	flags := build.Flags()
	flags.StringVar(&request.GitRef, "git-ref", "", "the tag, branch or commit, in place of REF")
	flags.BoolVar(&request.MarkLatest, "mark-latest", false, "mark it latest")
	flags.BoolVar(&request.MarkCanary, "mark-canary", false, "mark it canary")
	flags.StringVar(&request.FixesVersion, "fixes", "", "make it a hotfix for this `version`")
	flags.StringVar(&request.Notes, "notes", "", "a note to keep with it")
	flags.StringVar((*string)(&request.Engine), "engine", "", "native, saltstack or ansible, if the tree suits several")
	return terminal.Group("release", "Manage releases without an API token", build)
}

func buildRelease(cmd *cobra.Command, operator *control.Session, request protocol.BuildRequest, asJSON bool) error {
	build, err := operator.Build(cmd.Context(), request)
	if err != nil {
		return err
	}
	if build, err = operator.AwaitBuild(cmd.Context(), build.UUID); err != nil {
		return err
	}
	if build.Status == protocol.BuildFailed {
		return errors.New(build.Error)
	}
	for _, warning := range build.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", terminal.Line(warning))
	}
	release, err := operator.Release(cmd.Context(), build.ReleaseUUID)
	if err != nil {
		return err
	}
	if asJSON {
		return terminal.JSON(cmd.OutOrStdout(), release)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Built %s from commit %.12s: release %s, engine %s, sha256 %s\n",
		release.Version, release.GitSHA, release.UUID, release.Engine, release.TarballSHA256)
	return err
}
