// Package demo rolls an example out to real agents through a real server, all in one temporary directory.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"kedge/internal/sandbox"
	"kedge/internal/server"
	"kedge/internal/terminal"
)

// Options shape a demo.
type Options struct {
	// Exit stops after the first rollout, rather than going on to a bad release and staying up.
	Exit bool
	Out  io.Writer
}

type demo struct {
	*sandbox.Sandbox
	out      io.Writer
	painter  terminal.Painter
	log      *slog.Logger
	password string
	machines []machine
}

// Run plays the demo, and removes its directory when it ends.
func Run(ctx context.Context, options Options) (err error) {
	dir, err := os.MkdirTemp("", "kedge-demo-")
	if err != nil {
		return fmt.Errorf("cannot make the demo's directory: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	logFile, err := os.Create(filepath.Join(dir, "demo.log"))
	if err != nil {
		return err
	}
	defer logFile.Close()

	d := &demo{out: options.Out, painter: terminal.PainterFor(options.Out), log: slog.New(slog.NewTextHandler(logFile, nil))}
	if d.Sandbox, err = sandbox.Start(ctx, dir, server.Config{Log: d.log}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()

	acts := []func(context.Context) error{d.buildFleet, d.firstRelease}
	if !options.Exit {
		acts = append(acts, d.badRelease, d.hotfix, d.handEdit, d.stayUp)
		d.heading("Watch it in the dashboard; this link is already signed in")
		d.say("  %s", d.dashboardLink())
	}
	for _, act := range acts {
		if err := act(ctx); ctx.Err() != nil && !options.Exit {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) dashboardLink() string {
	return d.Server.HTTPURL + d.Server.Dashboard.SignInLink(d.Login.Token)
}

func (d *demo) heading(text string) { d.say("\n%s", d.painter.Paint(terminal.Bold, text)) }

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }
